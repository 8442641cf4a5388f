"""A list of messages under a key of the file's own, such as `traj`."""

from tokenloom.chat.assembling import role_of
from tokenloom.chat.dialects.preference import BAD_KEYS
from tokenloom.chat.parts import as_messages
from tokenloom.core.errors import quote
from tokenloom.core.rows import Row
from tokenloom.records import fields


def keys_in(row: Row) -> list[str]:
    """Those whose messages have a user's. A reply alone is only a part of its record."""
    return [
        key
        for key, value in row.items()
        if key not in BAD_KEYS and "user" in map(role_of, as_messages(value) or ())
    ]


def matches(row: Row) -> bool:
    return len(keys_in(row)) == 1


def lists_in(row: Row) -> list[str]:
    (key,) = keys_in(row)
    message = f"records whose messages were found under {quote(key)}: {{count}}"
    row[fields.Notice("note", "found-messages", message)] = True
    return [key]
