"""What a build and a check share: detection, workers, the tokenizer, and progress."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

from tokenloom.building.assignments import ShardWork
from tokenloom.building.encoder import RULES_VERSION, Encoder
from tokenloom.building.executors import start_workers
from tokenloom.building.job import ENCODERS, Job
from tokenloom.building.passes import Passes
from tokenloom.building.stages import StageCache
from tokenloom.building.totals import Totals
from tokenloom.building.workers import Shared
from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.options import Options, changed, check_names, declared_in
from tokenloom.core.spec import TaskSpec
from tokenloom.reading.sources import Input, repeated_files
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import Receipt
from tokenloom.store.view_files import refuse_views
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer

T = TypeVar("T")


@dataclass(frozen=True)
class Pipeline:
    stream: RecordStream
    passes: Passes
    share: Callable[[Mapping[str, bytes]], Shared]
    job: Job
    encoder: Encoder
    tokenizer: Tokenizer
    tokenizer_files: TokenizerFiles
    """The tokenizer's files and the task's own."""
    totals: Totals

    def collect(
        self, title: str, work: ShardWork[T], receipt: Callable[[T], Receipt]
    ) -> Iterator[T]:
        """The last pass: each shard's result in order, added to the totals."""

        def progress() -> str:
            return f"{self.totals.records:,} records"

        for result in self.passes.run(title, work, last=True, resolves=True, progress=progress):
            self.totals.add(receipt(result))
            yield result


@contextmanager
def open_pipeline(
    inputs: list[Input], tokenizer: object, options: Options, folder: Folder | None
) -> Iterator[Pipeline]:
    """The tokenizer's files are written under any `folder`, where the workers read them."""
    check_names([options["task"]] if options["task"] else [], registry.specs(), "task")
    refuse_views(each.name for each in inputs)
    stream = RecordStream.start(inputs, options)
    check_names([stream.task], registry.specs(), "task")
    spec = registry.spec_of(stream.task)
    own = registry.own_options(stream.decoder.options, [spec.name])
    decoder = dataclasses.replace(stream.decoder, options=registry.build_options({}) | own)

    with start_workers(stream.reading, options) as (workers, size), ExitStack() as stack:
        cache = StageCache(None if decoder.runs_outside_code else folder)
        passes = Passes(stream, decoder, workers, stack, cache)
        passes.survey(spec)
        decoder = passes.decoder
        loaded = spec.learn(passes, tokenizer) if spec.learn else load_tokenizer(tokenizer)
        if options["add_tokens"]:
            loaded = loaded.with_added(options["add_tokens"])
        encoder = spec.encoder(loaded, decoder.options)
        kept = TokenizerFiles(loaded.name, {**loaded.files.files, **encoder.assets})
        # A rebuild may have nothing to encode, so there a worker loads only what it needs.
        if workers.restart_to_inherit() and not (folder and home_of(kept) in folder.names()):
            encoder.expect(size)
        share = partial(workers.share, stack=stack)
        fetch = _kept_in(folder, kept) if folder else share(kept.files)
        identity, ticket = _identity(spec, decoder, kept), uuid.uuid4().hex
        job = Job(identity, ticket, decoder, kept.name, fetch, len(loaded.pieces), size)
        ENCODERS[ticket] = encoder
        stack.callback(ENCODERS.pop, ticket, None)
        if options["dedupe"]:
            passes.dedupe(job)
        totals = Totals(spec, encoder, [*loaded.files.remarks, *repeated_files(stream.inputs)])
        yield Pipeline(stream, passes, share, job, encoder, loaded, kept, totals)


def shaping(spec: TaskSpec, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the task's options that decide what a shard holds."""
    declared = declared_in(spec.options)
    return {name: options[name] for name, (_, each) in declared.items() if each.stage != "run"}


def _identity(spec: TaskSpec, decoder: Decoder, tokenizer: TokenizerFiles) -> str:
    """A hash of all that decides a chunk's shard. An option at its default is no part of it."""
    options = changed(shaping(spec, decoder.options), declared_in(spec.options))
    outside = uuid.uuid4().hex if decoder.runs_outside_code else ""
    try:
        settings = [RULES_VERSION, tokenizer.digest(), sorted(options.items()), outside]
        return xxh3_128_hexdigest(msgspec.json.encode(settings))
    except TypeError as error:
        raise UsageError(f"Options must be plain JSON values: {error}") from None


def home_of(files: TokenizerFiles) -> str:
    return f"tokenizer-{files.digest()[:16]}"


def _kept_in(folder: Folder, files: TokenizerFiles) -> Shared:
    home = home_of(files)
    for name, content in files.files.items():
        folder.write(f"{home}/{name}", content)
    return partial(_read_back, folder, home, list(files.files))


def _read_back(folder: Folder, home: str, files: list[str]) -> dict[str, bytes]:
    try:
        return {file: bytes(folder.read(f"{home}/{file}")) for file in files}
    except FileNotFoundError:
        message = f"A worker cannot see {folder.name}. Build to storage that every node shares."
        raise UsageError(message) from None
