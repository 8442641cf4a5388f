"""A source with its task detected, as chunks for a build or as records for a caller."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Unpack

from tokenloom.core import registry
from tokenloom.core.errors import DataError, Finding, TokenloomWarning, UsageError
from tokenloom.core.log import Log
from tokenloom.core.options import Options, changed, check_names
from tokenloom.core.records import Record
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.lookahead import Lookahead
from tokenloom.reading.recipe_files import refuse_recipes
from tokenloom.reading.sources import Input, Source, resolve
from tokenloom.records.decoding import Decoder
from tokenloom.records.unread import summed
from tokenloom.tasks import BuildOptions

_DETECTION_BYTES = 32 << 20


@dataclass(frozen=True)
class RecordStream:
    reading: Lookahead
    decoder: Decoder
    task: str
    detected: str
    """The dialect and container of the first record, in words."""

    @property
    def inputs(self) -> list[Input]:
        return self.reading.inputs

    @property
    def chunks(self) -> Iterator[Chunk]:
        return chain.from_iterable(map(self.reading.take, range(len(self.inputs))))

    @classmethod
    def start(cls, inputs: list[Input], options: Options) -> RecordStream:
        """Read up to the first record in a known dialect, which sets the task."""
        refuse_recipes(inputs, options)
        for spec in registry.specs().values():
            inputs = spec.prepare_inputs(inputs, options) if spec.prepare_inputs else inputs
        dialects, tasks = registry.outside_dialects.values(), registry.outside_tasks.values()
        decoder = Decoder(options, tuple(dialects), tuple(tasks))
        if not decoder.added:
            check_names(options["columns"] or (), decoder.keys, "column")
        # Files are read with the options as they were before the task was known.
        reading = Lookahead(inputs, options)
        seen: list[Chunk] = []
        held = 0
        for chunk, source in reading.peek():
            seen.append(chunk)
            if dialect := decoder.detect(chunk):
                decoder = dataclasses.replace(decoder, options=options | {"task": dialect.task})
                detected = f"{dialect.name} records in {source.format}"
                return cls(reading, decoder, dialect.task, detected)
            if (held := held + len(chunk.data)) > _DETECTION_BYTES:
                break
        raise _nothing_known(inputs, seen, decoder)


def read(source: Source, **options: Unpack[BuildOptions]) -> Iterator[Record]:
    """Read a source's records, in whatever format it has them, without tokenizing.

    Args:
        source: Whatever `build` takes.
        **options: Those of `build` that concern reading, and `on_error`.

    Returns:
        Typed records, such as `Conversation`s, lazily and in order.

    Raises:
        DataError: When a bad record is reached, unless `on_error="skip"`. A file that cannot be
            read to its end raises it whatever `on_error` says.

    Examples:
        >>> replies = [each.messages[-1].content for each in tokenloom.read("chats.jsonl")]
    """
    settings = reading_options({"shard_bytes": 1 << 20, **options}, "read")
    return _records(resolve(source), settings)


def reading_options(keywords: Mapping[str, Any], command: str) -> Options:
    """For a command that reads records, and makes no examples of them."""
    options, declared = (
        registry.build_options(keywords),
        registry.declared(registry.specs().values()),
    )
    given = {name: declared[name][1] for name in changed(options, declared)}
    unused = [
        name for name, each in given.items() if each.stage != "read" and each.in_read != "use"
    ]
    if refused := [name for name in unused if given[name].in_read == "refuse"]:
        raise UsageError(f"{refused[0]} is for build. {command} gives every record as it is.")
    if unused:
        message = f"These are options of build, which {command} does not use: {', '.join(unused)}."
        warnings.warn(message, TokenloomWarning, stacklevel=3)
    return options


def _records(inputs: list[Input], options: Options) -> Iterator[Record]:
    stream, tallies = RecordStream.start(inputs, options), []
    for chunk in stream.chunks:
        chunk.raise_failure()
        _warn_of(chunk.remarks)
        log = Log(chunk.file)
        for record in chain(stream.decoder.records(chunk, log), [None]):
            if log.counts["rejected"] and options["on_error"] == "fail":
                errors = [finding for finding in log.findings if finding.level == "error"]
                first = min(errors, key=lambda finding: finding.line or 0)
                if record is None or (first.line or 0) <= record.line:
                    raise DataError("", [first])
            if record is not None:
                yield record
        tallies += log.tallies
    _warn_of(summed(tallies, registry.spec_of(stream.task).key_advice()))


def _warn_of(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.level == "warning":
            warnings.warn(str(finding), TokenloomWarning, stacklevel=3)


def _nothing_known(inputs: list[Input], chunks: list[Chunk], decoder: Decoder) -> DataError:
    findings: list[Finding] = []
    told = set()
    for chunk in chunks:
        log = chunk.log()
        for _ in decoder.records(chunk, log):
            pass
        for finding in log.findings:
            # Where no row is in a known format, saying so once a file is enough.
            if finding.code not in ("unknown-format", "mixed-tasks") or finding.file not in told:
                findings.append(finding)
                if finding.code in ("unknown-format", "mixed-tasks"):
                    told.add(finding.file)
    if not findings:
        return DataError.at(inputs[0].name, "no-records", "there are no records to read")
    unread = not any(chunk.data or chunk.unreadable for chunk in chunks)
    return DataError(
        "No record could be read." if unread else "No record is in a known format.", findings
    )
