"""The ways in which NeMo and Lhotse write speech down, one a module."""

from typing import Any

from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.records.fields import with_key
from tokenloom.tasks.speech.dialects import conversations, cuts, share_gpt, utterances
from tokenloom.tasks.speech.dialects.parts import filter_if_marked

KEYS = "audio_filepath", "duration", "offset", "context", "custom", "_skipme", "sound"
DIALECTS = (
    Dialect("NeMo speech", "speech", conversations.matches, conversations.parse, 20),
    Dialect("NeMo ShareGPT", "speech", share_gpt.matches, conversations.parse, 20),
    Dialect(
        "NeMo speech",
        "speech",
        utterances.matches,
        utterances.parse,
        20,
        also_reads=("text", "answer", "context"),
    ),
    Dialect("Lhotse cut", "speech", cuts.matches, cuts.parse, 20),
    # One with no clip looks like ShareGPT, which comes first unless the task is speech.
    Dialect("NeMo speech", "speech", with_key("conversations"), conversations.parse, 32),
)


def prepare_row(row: Row, options: Any) -> Row:
    filter_if_marked(row)
    if row.get("conversations") is not None:
        row["conversations"] = share_gpt.typed_turns(row, options["audio_placeholders"])
    if "text" in (options["columns"] or ()):  # The key that was named comes before `answer`.
        row["answer (replaced)"] = row.pop("answer", None)
    return row
