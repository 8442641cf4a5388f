"""Dummy conversations, whose marked texts show what a template does with each part."""

from msgspec.structs import replace

from tokenloom.chat.messages import Message, ToolCall
from tokenloom.tokenizers.nonces import nonce

MARK, _END = nonce(), nonce()


def mark(name: object) -> str:
    return f"{MARK}{name}{_END}"


def after_last_mark(text: str) -> str | None:
    _, found, rest = text.rpartition(_END)
    return rest if found else None


TEXT, REASONING, QUESTION, NEXT, TOOL = map(mark, ("text", "reasoning", "question", "next", "tool"))
USER = Message("user", QUESTION)


def call(number: int) -> ToolCall:
    return ToolCall(mark(f"name{number}"), {"key": mark(f"value{number}")}, f"call_{number:024}")


def tool(name: str) -> dict[str, object]:
    schema = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
    function = {"name": name, "description": TOOL, "parameters": {**schema, "required": ["key"]}}
    return {"type": "function", "function": function}


def reply(*, text: bool = True, reasoning: bool = False, calls: int = 0) -> Message:
    made = tuple(map(call, range(calls)))
    return Message("assistant", TEXT if text else "", REASONING if reasoning else "", made)


def answers_to(message: Message) -> list[Message]:
    """What would follow a reply: a result for each of its calls, or else a user's turn."""
    results = [Message("tool", NEXT, tool_call_id=c.id, name=c.name) for c in message.tool_calls]
    return results or [Message("user", NEXT)]


def marked_like(message: Message, *, keep_text: bool) -> Message:
    """A reply of the same form, with a mark at the end of each part."""
    calls = tuple(replace(call(i), id=real.id) for i, real in enumerate(message.tool_calls))
    text = (message.content if keep_text else "") + TEXT if message.content or not calls else ""
    return replace(
        message, content=text, reasoning=message.reasoning and REASONING, tool_calls=calls
    )
