"""Tagged sentences: `tokens`, and `ner_tags`, `tags` or `labels`."""

from typing import Any

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import DISTINCTIVE_WORDS, Record
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.tagging.options import TaggingOptions

TAG_KEYS = "ner_tags", "tags", "labels"


class Sentence(Record):
    """Words, and the name of each one's tag."""

    words: list[str]
    tags: list[str]
    id: str | None = None

    def content(self) -> Any:
        return self.words, self.tags

    def passages(self) -> list[str]:
        return [" ".join(self.words)]

    def questions(self) -> list[str]:
        """A corpus has many such as "Thanks", which overlap only where they are equal."""
        return self.passages() if len(self.words) >= DISTINCTIVE_WORDS else []


def matches(row: Row) -> bool:
    words = row.get("tokens")
    listed = isinstance(words, list) or (isinstance(words, str) and words.startswith("["))
    return listed and fields.has(row, *TAG_KEYS)


def name_numbers(row: Row, options: TaggingOptions) -> Row:
    """The row with its numeric tags named, and a CoNLL file's, which are digits, too."""
    if not (labels := options["labels"]):
        return row
    names = {key: name for number, name in enumerate(labels) for key in (number, str(number))}
    names |= {name: name for name in labels}
    tags = fields.embedded(fields.first(row, *TAG_KEYS), "the tags")
    if not isinstance(tags, list):
        return row
    named = [names.get(tag, tag) if type(tag) in (int, str) else tag for tag in tags]
    return {**row, next(key for key in TAG_KEYS if fields.has(row, key)): named}


def parse(row: Row) -> Sentence:
    words = fields.expect(fields.embedded(row.pop("tokens"), "'tokens'"), list, "'tokens'")
    tags = fields.expect(fields.embedded(fields.take(row, *TAG_KEYS), "the tags"), list, "the tags")
    if not words:
        raise BadRecord("empty-text", "the sentence has no words")
    if len(words) != len(tags):
        raise BadRecord("invalid-field", f"there are {len(words)} words but {len(tags)} tags")
    for number, (word, tag) in enumerate(zip(words, tags, strict=True), 1):
        fields.expect(word, str, f"word {number}")
        if type(tag) is int:
            headline = f"the tag {tag} is a number with no name"
            raise BadRecord(
                "unknown-label", headline, "Name them from 0, as in --labels O,B-PER,I-PER."
            )
        if not isinstance(tag, str) or not tag:
            raise BadRecord("invalid-field", f"the tag of word {number} is {quote(tag)}")
    return Sentence(words, tags, fields.name(row, "id"))
