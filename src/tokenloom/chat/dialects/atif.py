"""ATIF, Harbor's trajectories: an agent's step holds its calls, and their results too."""

from tokenloom.chat.parts import objects, text_of
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import Row
from tokenloom.records import fields

KEYS = "steps", "agent", "schema_version"


def matches(row: Row) -> bool:
    if not (steps := row.get("steps")):
        return False
    has_sources = isinstance(steps, list) and isinstance(steps[0], dict) and "source" in steps[0]
    return has_sources or str(row.get("schema_version")).startswith("ATIF")


def lists_in(row: Row) -> list[str]:
    """The keys of the row's lists of turns, once it has been brought to OpenAI's shape."""
    row.pop("schema_version", None)
    if stated := row.pop("agent", None):
        agent = dict(fields.expect(fields.embedded(stated, "'agent'"), dict, "'agent'"))
        row["tools"] = agent.pop("tool_definitions", None) or row.get("tools")
        fields.leave(agent, row, "agent")
    turns = []
    for number, step in enumerate(objects(row["steps"], "'steps'"), 1):
        try:
            turns += _as_openai(step)
        except BadRecord as reason:
            raise BadRecord(reason.code, f"step {number}: {reason.message}") from None
    row["steps"] = turns
    return ["steps"]


def _as_openai(step: Row) -> list[Row]:
    step.pop("step_id", None)
    source, results = step.pop("source", None), _observed(step)
    step["role"] = "assistant" if str(source).lower() == "agent" else source
    step["content"] = step.pop("message", None)
    if step.get("tool_calls"):
        step["tool_calls"] = list(map(_call, objects(step["tool_calls"], "'tool_calls'")))
    # The one was trained where it first stood, and no model wrote the other.
    is_copied, model_calls = step.pop("is_copied_context", None), step.pop("llm_call_count", None)
    if fields.verdict(is_copied) or model_calls in (0, "0"):
        step["weight"] = 0
    return [step, *results]


def _call(call: Row) -> Row:
    ours = {"id": call.pop("tool_call_id", None), "name": call.pop("function_name", None)}
    return call | ours


def _observed(step: Row) -> list[Row]:
    """What answers no call is the user's turn, as it is when Harbor exports a trajectory."""
    observation = fields.expect(step.pop("observation", None) or {}, dict, "'observation'")
    answers, others = [], []
    for result in objects(observation.get("results") or [], "its results"):
        call_id, content = result.pop("source_call_id", None), result.pop("content", None)
        if call_id:
            answers.append({"role": "tool", "tool_call_id": call_id, "content": content})
        elif content is not None:
            others.append(text_of(content, step, "a result"))
        fields.leave(result, step, "observation.results[]")
    return [*answers, {"role": "user", "content": "\n".join(others)}] if others else answers
