"""The schema: what an example has beside its ids.

Cutting, collating, `store[i]`, export and display all go by it, and none by a column's name.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from tokenloom.core.errors import UsageError

FieldLevel = Literal["token", "example", "span"]
FieldRole = Literal[
    "labels",
    "weights",
    "for-loss",
    "side",
    "word-index",
    "searchable",
    "prompt-flag",
    "internal",
    "kept",
]
OWN_COLUMNS = "input_ids", "mask", "length", "targets", "hash", "line"
"""Every shard has these, so no field can."""


@dataclass(frozen=True)
class Field:
    """One column of a store.

    Args:
        name: Its key in `store[i]`, and in a batch.
        type: Its Arrow type, which is kept as text.
        level: "token" is a list as long as the ids, and is cut with them. "example" is any one
            value. "span" is a list of structs, each of which covers a run of tokens.
        padding: If given, batches have the field too, padded with this.
        role: "labels" are what the model must give, in place of the ids themselves. "weights"
            scale each label's loss. "for-loss" is a number that a loss may use, and a model is
            never given. "side" says if an answer is "chosen" or "rejected", and keeps a record's
            examples together. "word-index" is each token's word, or -1. "searchable" is text that
            the explorer searches. "prompt-flag" marks an example that ends in a generation prompt.
            "internal" is left out of `batch.info`. "kept" holds the columns of `--keep`.
        span: For a span, the keys of its first token and of its count of tokens.

    Examples:
        >>> field = tokenloom.Field("difficulty", "float", padding=0.0)
    """

    name: str
    type: Any
    level: FieldLevel = "example"
    padding: int | float | None = None
    role: FieldRole | None = None
    span: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", str(self.type))
        if self.name in OWN_COLUMNS:
            raise UsageError(f"A field cannot be named {self.name}, which every store has.")
        if (self.level == "span") != (self.span is not None):
            raise UsageError(
                f'The field {self.name} needs both level="span" and span=, or neither.'
            )

    @property
    def is_list(self) -> bool:
        return bool(self.type.startswith("list"))

    @property
    def is_in_batches(self) -> bool:
        return self.padding is not None or self.role == "labels"

    @property
    def is_for_loss(self) -> bool:
        return self.role in ("weights", "for-loss")

    @property
    def is_optional(self) -> bool:
        """Whether a shard has it only if one of its records does. So does a store."""
        return self.is_for_loss and self.level == "token"

    def where_absent(self, labelled: Any) -> Any:
        """An optional field's values, for tokens that have none: a label weighs 1."""
        return labelled.astype(self.batch_type) * (self.role == "weights")

    @property
    def batch_type(self) -> str:
        """Its NumPy type in a batch."""
        if "bool" in self.type:
            return "bool"
        return "int64" if "int" in self.type else "float32"

    def spans_within(self, spans: Sequence[Mapping[str, Any]], length: int) -> list[Any]:
        """Those of an example's spans that lie in its tokens. A cut leaves the others behind."""
        assert self.span is not None
        return [each for each in spans if 0 <= each[self.span[0]] < length]


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...] = ()

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def at(self, level: FieldLevel) -> list[Field]:
        return [each for each in self.fields if each.level == level]

    def with_role(self, role: FieldRole) -> Field | None:
        return next((each for each in self.fields if each.role == role), None)

    @cached_property
    def labels(self) -> Field | None:
        """None where a token's label is its own id."""
        return self.with_role("labels")

    @cached_property
    def tells_equal_ids_apart(self) -> Field | None:
        """A field by which tokens with equal ids may differ to a model, so that none is shared."""
        served = (
            each for each in self.at("token") if each.padding is not None and not each.is_for_loss
        )
        return next(iter([*self.at("span"), *served]), None)

    @cached_property
    def labels_stand_apart(self) -> bool:
        """Whether the labels belong to the whole example, as a decoder's or a class do."""
        return self.labels is not None and self.labels.level == "example"

    @property
    def decoder_labels(self) -> Field | None:
        """The labels, where they stand apart and are ids of a second text."""
        labels = self.labels
        return labels if labels and self.labels_stand_apart and labels.is_list else None
