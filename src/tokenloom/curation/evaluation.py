"""Reading an evaluation set, of which only the questions matter.

Its files come from elsewhere than the data, and from several places. So each is read on its own, in
the first of a few ways that suits it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import DataError, Finding, UsageError
from tokenloom.core.formats import with_own_words_between
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import Record
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.encodings import shows_utf8
from tokenloom.reading.sources import FileInput, Input, Source, resolve
from tokenloom.reading.streams import open_stream
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream
from tokenloom.store.store import is_store

_QUESTION_KEYS = "question", "problem"
_MARK = "\ufdd0"  # Unicode keeps it out of texts, for such a use.
_MARKED = re.compile(f"{_MARK}[^{_MARK}]*{_MARK}")
_WAY_OUT = (
    "No question of this evaluation set could be read. Name their key, and give the file that this "
    "writes: tokenloom convert FILE --prompt-format '{KEY}' --reply-format none --to openai "
    "--out questions.jsonl"
)


def streams_of(source: Source, options: Options) -> Iterator[RecordStream]:
    """One for each file that is not empty. `options` are the data's own."""
    for each in source if isinstance(source, list | tuple) else [source]:
        if is_store(each):
            raise UsageError(
                "against takes an evaluation set's files, and not a store. "
                "`convert --to source` writes those of a store or a view."
            )
    inputs, empty = resolve(source), 0
    for each in inputs:
        try:
            yield _stream_of(each, options)
        except DataError as error:
            if [finding.code for finding in error.findings] != ["no-records"]:
                raise
            if (empty := empty + 1) == len(inputs):
                raise


def items_in(chunk: Chunk, decoder: Decoder, options: Options, log: Log) -> list[Record]:
    """As a build with the data's `options` would hash them."""
    chunk.raise_failure()
    spec = decoder.spec
    records = decoder.resolved(decoder.resolve(chunk, spec.resolve) if spec.resolve else chunk, log)
    return [spec.as_built(each, options) for each in records] if spec.as_built else list(records)


def questions_of(record: Record) -> list[str]:
    """Without the words that the data's prompt format puts around them."""
    return [part for turn in record.questions() for part in _MARKED.split(turn)]


def as_asked(record: Record) -> str:
    """All its questions as the data would have them."""
    return " ".join(record.questions()).replace(_MARK, "")


def _stream_of(source: Input, options: Options) -> RecordStream:
    """In the first way that reads most of its first records, or else the first that reads any."""
    ways = _ways_to_read(source, options)
    if not source.can_reread:
        return RecordStream.start([source], ways[0])
    errors: list[DataError | UsageError] = []
    readable = []
    for way in ways:
        try:
            read, rejected = _tried(stream := RecordStream.start([source], way))
        except UsageError as error:
            errors.append(error)
            continue
        except DataError as error:
            unknown = [each for each in error.findings[:1] if each.code == "unknown-format"]
            errors.append(_with_way_out(*unknown) if unknown else error)
            continue
        if read > len(rejected):
            return stream
        if read:
            readable.append(stream)
        else:
            errors.append(_with_way_out(rejected[0]))
    if readable:
        return readable[0]
    raise errors[1]  # That of reading it with no options.


def _ways_to_read(source: Input, options: Options) -> list[Options]:
    """With the data's options; with none; and by a key that benchmarks give their questions."""
    changes: Any = {"task": None}
    for spec in registry.specs().values():
        changes |= spec.evaluation_options
    bare: Any = registry.build_options({}) | changes
    own: Any = options | changes
    if own["prompt_format"]:
        own["prompt_format"] = with_own_words_between(_MARK, own["prompt_format"])
    if own["encoding"] and isinstance(source, FileInput) and source.can_reread:
        with open_stream(source.name) as stream:
            own["encoding"] = None if shows_utf8(stream.reader) else own["encoding"]
    return [own, bare, *(bare | {"columns": {"prompt": key}} for key in _QUESTION_KEYS)]


def _tried(stream: RecordStream) -> tuple[int, list[Finding]]:
    """How many of its first records can be read, and why the others cannot."""
    read, log = 0, Log(stream.inputs[0].name)
    for chunk, _ in stream.reading.peek():
        chunk.raise_failure()
        read = len(list(stream.decoder.records(chunk, log)))
        if log.counts["records"]:
            break
    return read, log.findings


def _with_way_out(finding: Finding) -> DataError:
    """The usual advice is to pass options, but those are the data's."""
    headline = finding.message.partition("\n")[0]
    return DataError.at(finding.file, finding.code, f"{headline}\n{_WAY_OUT}", finding.line)
