"""What every chat dialect shares: roles, weights, whole replies, results paired with calls."""

from msgspec.structs import replace

from tokenloom.errors import BadRecord, quote
from tokenloom.reading.rows import Row
from tokenloom.records import fields
from tokenloom.records.tools import parse_tools, short_id
from tokenloom.records.types import Conversation, Message, Role, ToolCall

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "function_call": "assistant",
    "function-call": "assistant",
    "tool": "tool",
    "function": "tool",
    "observation": "tool",
    "function-response": "tool",
    "function_response": "tool",
}


def parse_role(speaker: object) -> Role:
    role = ROLES.get(speaker.strip().lower()) if isinstance(speaker, str) else None
    if role is None:
        raise BadRecord(
            "unknown-role",
            "a message has no speaker" if speaker is None else f"unknown speaker {quote(speaker)}",
            "Use system, user, assistant or tool.",
        )
    return role


def parse_weight(message: Row) -> int:
    weight = fields.first(message, "weight", "loss_weight")
    if weight is None:
        return 1
    if weight not in (0, 1):
        raise BadRecord(
            "invalid-weight",
            f"a reply's weight is {quote(weight)}",
            "Use 1 to train the reply, or 0 to keep it as context.",
        )
    return int(weight)


def assemble(row: Row, messages: list[Message], *, two_field: bool = False) -> Conversation:
    """Make a conversation of `messages` and of the row's system prompt, tools and `only_last`."""
    if not messages:
        raise BadRecord("no-messages", "the conversation has no messages")
    messages = _join_replies(_pair_results(messages))
    system = fields.text(row, "system", "system_prompt")
    if system and (messages[0].role, messages[0].content) != ("system", system):
        messages.insert(0, Message("system", system))
    only_last = row.get("only_last")
    if only_last not in (None, "") and fields.expect(fields.flag(only_last), bool, "'only_last'"):
        messages = train_only_last(messages)
    keys = "tools", "available_tools", "functions", "function_description"
    tools = parse_tools(next(filter(None, map(row.get, keys)), None))
    return Conversation(messages, tools, two_field)


def train_only_last(messages: list[Message]) -> list[Message]:
    replies = [number for number, message in enumerate(messages) if message.role == "assistant"]
    earlier = set(replies[:-1])
    return [
        replace(message, weight=0) if number in earlier else message
        for number, message in enumerate(messages)
    ]


def _join_replies(messages: list[Message]) -> list[Message]:
    joined = messages[:1]
    for message in messages[1:]:
        last = joined[-1]
        if message.role != "assistant" or last.role != "assistant":
            joined.append(message)
        elif message.weight != last.weight:
            raise BadRecord(
                "mixed-weights",
                "neighbouring assistant messages have different weights",
                "They are one reply, which is trained or not. Give them the same weight.",
            )
        else:
            joined[-1] = replace(
                last,
                content="\n".join(filter(None, [last.content, message.content])),
                reasoning="\n".join(filter(None, [last.reasoning, message.reasoning])),
                tool_calls=last.tool_calls + message.tool_calls,
            )
    return joined


def _pair_results(messages: list[Message]) -> list[Message]:
    """Give every call an id, and every result the id and name of its call."""
    paired: list[Message] = []
    waiting: list[ToolCall] = []
    made: set[str] = set()
    for number, message in enumerate(messages, 1):
        if message.tool_calls:
            calls = []
            for call in message.tool_calls:
                if not call.id:
                    call = replace(call, id=short_id(f"call {len(made)}"))
                    made.add(call.id)
                calls.append(call)
            message = replace(message, tool_calls=tuple(calls))
            # A result with no id answers the newest reply before any call left open earlier.
            same_reply = bool(paired) and paired[-1].role == "assistant"
            waiting = waiting + calls if same_reply else calls + waiting
        elif message.role == "tool":
            call = _answered(message, number, waiting, made)
            waiting.remove(call)
            message = replace(message, tool_call_id=call.id, name=call.name)
        paired.append(message)
    return paired


def _answered(result: Message, number: int, waiting: list[ToolCall], made: set[str]) -> ToolCall:
    if wanted := result.tool_call_id:
        candidates = [call for call in waiting if call.id == wanted]
        candidates += [call for call in waiting if call.id in made]
        cause = f'Message {number} answers call "{wanted}", which no assistant message left open.'
    else:
        candidates = waiting
        cause = f"Message {number} is a result, but no call is waiting for one."
    if not candidates:
        headline = "tool result with no call before it"
        raise BadRecord("orphan-tool-result", headline, cause, "Add the call.")
    return candidates[0]
