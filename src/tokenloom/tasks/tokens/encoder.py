"""Ids become examples as they are. The tokenizer only bounds them, and shows them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from tokenloom.building.encoder import Encoder
from tokenloom.core.errors import BadRecord, Finding
from tokenloom.core.examples import WEIGHTS, Examples, list_column
from tokenloom.core.log import Log
from tokenloom.tasks.tokens.records import FLOATS, Tokens


class TokenEncoder(Encoder):
    batching = "pack"
    fit = "by-labels"
    fields = (
        WEIGHTS,
        *(dataclasses.replace(WEIGHTS, name=name, role="for-loss") for name in FLOATS[1:]),
    )

    def encode(self, records: Sequence[Tokens], log: Log) -> Examples:
        numbers = [number for number, record in enumerate(records) if self._admits(record, log)]
        kept = [records[number] for number in numbers]
        examples = Examples.from_lists(
            [each.ids for each in kept], [each.mask for each in kept], numbers
        )
        columns = {}
        for field in self.fields:
            if having := [row for row, each in enumerate(kept) if field.name in each.floats]:
                values = field.where_absent(examples.mask)
                for row in having:
                    values[examples.ids.offsets[row] : examples.ids.offsets[row + 1]] = kept[
                        row
                    ].floats[field.name]
                columns[field.name] = list_column(
                    values * examples.mask if field is WEIGHTS else values, examples.ids
                )
                if field is not WEIGHTS:
                    log.tally(
                        "note",
                        "floats",
                        kept[having[0]].line,
                        f"records with {field.name}: {{count}}",
                        len(having),
                    )
        return dataclasses.replace(examples, columns=columns)

    def _admits(self, record: Tokens, log: Log) -> bool:
        if (largest := max(record.ids)) >= (size := len(self.tokenizer.pieces)):
            headline = f"the id {largest:,} is outside the vocabulary, which has {size:,} tokens"
            log.reject(
                record.line,
                BadRecord("unknown-id", headline, "Build with the tokenizer that made the ids."),
            )
            return False
        log.counts["sound"] += 1
        if not any(record.mask):
            log.tally(
                "warning",
                "unlabelled",
                record.line,
                "records with no label: {count}\nThey have no loss.",
            )
        return True

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        if tally.code != "floats" or tally.count == counts["sound"]:
            return tally
        message = f"{tally.message} of {counts['sound']:,}\nThe others have 0 in their place."
        return dataclasses.replace(tally, level="warning", message=message)
