"""What the shapes of vendors' requests have in common, when a conversation is written as one."""

from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.errors import BadRecord


def refuse_extras(record: Conversation, dialect: str) -> None:
    """A request has no place for what is only about training, nor for a speaker's name."""
    extras = ["a template's variables"] if record.template_args else []
    for message in record.messages:
        if message.weight != 1:
            extras.append(f"a weight of {message.weight:g}")
        if message.name and message.role != "tool":
            extras.append("a speaker's name")
    if extras:
        headline = f"{dialect} cannot hold {extras[0]}"
        raise BadRecord("unsupported-message", headline, "Use --to openai.")


def system_apart(messages: list[Message]) -> tuple[str, list[Message]]:
    first, *rest = messages
    is_apart = first.role == "system" and first.content and rest and rest[0].role != "system"
    return (first.content, rest) if is_apart else ("", messages)
