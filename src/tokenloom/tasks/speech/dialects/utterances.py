"""NeMo's recognition manifests: a clip, perhaps a `context` before it, and its reply."""

from tokenloom.chat.messages import Role
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.speech.dialects.parts import take_clip, take_custom
from tokenloom.tasks.speech.records import Clip, Spoken


def matches(row: Row) -> bool:
    return fields.has(row, "audio_filepath") and not fields.has(row, "conversations")


def parse(row: Row) -> Spoken:
    fields.leave(take_custom(row), row, "custom")
    # A table leaves the cell empty in the rows that have no answer.
    key = "text" if row.get("answer") in (None, "") and fields.has(row, "text") else "answer"
    reply = fields.text(row, key) if fields.has(row, key) else None
    if row.get("text") == reply:
        row.pop("text", None)
    return utterance(take_clip(row, "audio_filepath"), reply, row, fields.name(row, "id"))


def utterance(clip: Clip, reply: str | None, prompts: Row, name: str | None) -> Spoken:
    """Any system prompt and context are taken out of `prompts`."""
    turns: list[tuple[Role, str | Clip]] = []
    if system := fields.text(prompts, "system", "system_prompt"):
        turns.append(("system", system))
    if context := fields.text(prompts, "context"):
        turns.append(("user", context))
    turns.append(("user", clip))
    if reply is not None:
        turns.append(("assistant", reply))
    return Spoken(turns, name, is_utterance=True)
