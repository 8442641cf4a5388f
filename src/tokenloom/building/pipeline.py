"""What a build and a check share: detection, workers, the tokenizer, and progress."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

from tokenloom.building.encoder import RULES_VERSION, Encoder
from tokenloom.building.executors import start_workers
from tokenloom.building.job import Job, kept_records
from tokenloom.building.passes import Passes, SameEachPass
from tokenloom.building.totals import Totals
from tokenloom.building.workers import Workers
from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.options import Options, changed, check_names, declared_in
from tokenloom.core.spec import TaskSpec
from tokenloom.core.terminal import progress_bar
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Input
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import Receipt
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer

T = TypeVar("T")


@dataclass(frozen=True)
class Pipeline:
    stream: RecordStream
    chunks: Iterator[Chunk]
    workers: Workers
    job: Job
    encoder: Encoder
    tokenizer: Tokenizer
    kept: TokenizerFiles
    """The tokenizer's files and the task's own."""
    totals: Totals

    def submit(self, function: Callable[..., T], *args: object) -> Future[T]:
        return self.workers.submit(function, self.job, self.encoder, *args)

    def collect(
        self, title: str, futures: Iterable[Future[T]], receipt: Callable[[T], Receipt]
    ) -> Iterator[T]:
        """The results in order, added to the totals and shown as progress."""
        inputs = self.stream.inputs
        with progress_bar(title, sum(each.size for each in inputs)) as show:
            for result in self.workers.in_order(futures):
                self.totals.add(receipt(result))
                show(self.stream.consumed(), f"{self.totals.records:,} records")
                yield result


@contextmanager
def open_pipeline(
    inputs: list[Input], tokenizer: object, options: Options, folder: Folder | None
) -> Iterator[Pipeline]:
    """The tokenizer's files are written under any `folder`, where the workers read them."""
    check_names([options["task"]] if options["task"] else [], registry.specs(), "task")
    stream = RecordStream.start(inputs, options)
    check_names([stream.task], registry.specs(), "task")
    spec, size = registry.spec_of(stream.task), sum(each.size for each in inputs)
    own = registry.own_options(stream.decoder.options, [spec.name])
    decoder = dataclasses.replace(stream.decoder, options=registry.build_options({}) | own)

    with (
        start_workers(stream.chunks, size, options) as (workers, chunks),
        ExitStack() as files,
    ):
        passes = Passes(stream, decoder, chunks, workers, files)
        passes.survey(spec)
        decoder = passes.decoder
        loaded = spec.learn(passes, tokenizer) if spec.learn else load_tokenizer(tokenizer)
        encoder = spec.encoder(loaded, decoder.options)
        kept = TokenizerFiles(loaded.name, {**loaded.files.files, **encoder.assets})
        fetch = _kept_in(folder, kept) if folder else workers.share(kept, files)
        job = Job(_identity(spec, decoder, kept), decoder, fetch, len(loaded.pieces))

        same_answers = SameEachPass()

        def chunks_of_pass(*, last: bool) -> Iterator[Chunk]:
            if (resolve := spec.resolve) is None:
                return passes.chunks(last=last)
            # Before the keys are made, so that they cover the files that the records refer to.
            calls = (workers.call(decoder.resolve, c, resolve) for c in passes.chunks(last=last))
            return same_answers(workers.in_order(calls))

        if options["dedupe"]:
            kept_ones = (
                workers.submit(kept_records, job, encoder, c) for c in chunks_of_pass(last=False)
            )
            passes.dedupe(passes.with_progress("Finding repeats", workers.in_order(kept_ones)))
        chunks = chunks_of_pass(last=True)
        totals = Totals(spec, encoder, loaded.files.remarks)
        yield Pipeline(stream, chunks, workers, job, encoder, loaded, kept, totals)


def shaping(spec: TaskSpec, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the task's options that decide what a shard holds."""
    declared = declared_in(spec.options)
    return {name: options[name] for name, (_, each) in declared.items() if each.stage != "run"}


def _identity(spec: TaskSpec, decoder: Decoder, tokenizer: TokenizerFiles) -> str:
    """A hash of all that decides a chunk's shard. An option at its default is no part of it."""
    options = changed(shaping(spec, decoder.options), declared_in(spec.options))
    # An outside package's code can change unseen, so what it made is never reused.
    outside = uuid.uuid4().hex if decoder.added or spec.name in registry.outside_tasks else ""
    try:
        settings = [RULES_VERSION, tokenizer.digest(), sorted(options.items()), outside]
        return xxh3_128_hexdigest(msgspec.json.encode(settings))
    except TypeError as error:
        raise UsageError(f"Options must be plain JSON values: {error}") from None


def home_of(files: TokenizerFiles) -> str:
    return f"tokenizer-{files.digest()[:16]}"


def _kept_in(folder: Folder, files: TokenizerFiles) -> Callable[[], TokenizerFiles]:
    home = home_of(files)
    for name, content in files.files.items():
        folder.write(f"{home}/{name}", content)
    return partial(_read_back, folder, home, files.name, list(files.files))


def _read_back(folder: Folder, home: str, name: str, files: list[str]) -> TokenizerFiles:
    try:
        return TokenizerFiles(name, {file: bytes(folder.read(f"{home}/{file}")) for file in files})
    except FileNotFoundError:
        message = f"A worker cannot see {folder.name}. Build to storage that every node shares."
        raise UsageError(message) from None
