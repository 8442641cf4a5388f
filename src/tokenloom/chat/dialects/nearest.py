"""For a row in no known format: the nearest way to read it as a conversation."""

import shlex
from collections.abc import Iterator

from tokenloom.chat.dialects import any_key, gemini
from tokenloom.chat.parts import is_one_message
from tokenloom.core.errors import quote
from tokenloom.core.rows import Row

GROUP_THEM = (
    'Gather each conversation\'s messages into one record, as {"messages": [{"role": …, '
    '"content": …}, …]}.'
)


def way_in(row: Row) -> str | None:
    if keys := any_key.keys_in(row):
        listed = " and ".join(map(quote, keys))
        return f"{listed} each hold messages. Choose one, as in {_flag('messages', keys[0])}."
    if nested := next(_nested(row), None):
        return f"{quote(nested[1])} holds messages. To read them, pass {_flag(*nested)}."
    if any(isinstance(each, dict) and is_one_message(each) for each in [row, *row.values()]):
        return f"It looks like one message, or one event of a log. {GROUP_THEM}"
    return None


def _nested(row: Row, path: str = "") -> Iterator[tuple[str, str]]:
    """Our key for each list of messages within an object, and its path."""
    for key, inner in row.items():
        if isinstance(inner, dict):
            for own in any_key.keys_in(inner):
                ours = "contents" if own == "contents" and gemini.matches(inner) else "messages"
                yield ours, f"{path}{key}.{own}"
            yield from _nested(inner, f"{path}{key}.")


def _flag(ours: str, theirs: str) -> str:
    return f"--columns {shlex.quote(f'{ours}={theirs}')}"
