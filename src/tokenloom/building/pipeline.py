"""What a build and a check share: detection, workers, the tokenizer, and progress."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

from tokenloom import tasks
from tokenloom.building.executors import start_workers
from tokenloom.building.job import Job, kept_records
from tokenloom.building.passes import Passes, SameEachPass
from tokenloom.building.totals import Totals
from tokenloom.building.workers import Workers
from tokenloom.errors import UsageError
from tokenloom.options import Options, check_names
from tokenloom.plugins import load_plugins
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Input
from tokenloom.records.stream import RecordStream
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import Receipt
from tokenloom.tasks.base import RULES_VERSION, Task
from tokenloom.terminal import progress_bar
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
    task: Task
    tokenizer: Tokenizer
    kept: TokenizerFiles
    """The tokenizer's files and the task's own."""
    totals: Totals

    def submit(self, function: Callable[..., T], *args: object) -> Future[T]:
        return self.workers.submit(function, self.job, self.task, *args)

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
    load_plugins()
    kinds = tasks.BUILT_IN | tasks.registered
    check_names([options.task] if options.task else [], kinds, "task")
    options = _suited(options, tokenizer)
    stream = RecordStream.start(inputs, options)
    check_names([stream.task], kinds, "task")
    size = sum(each.size for each in inputs)
    kind = kinds[stream.task]
    with (
        start_workers(stream.chunks, size, options) as (workers, chunks),
        ExitStack() as files,
    ):
        passes = Passes(stream, chunks, workers, files)
        passes.survey(kind)
        decoder = passes.decoder
        loaded = kind.learn(passes, tokenizer) if kind.learn else load_tokenizer(tokenizer)
        task = kind.factory(loaded, decoder.options)
        kept = TokenizerFiles(loaded.name, {**loaded.files.files, **task.assets})
        fetch = _kept_in(folder, kept) if folder else workers.share(kept, files)

        # An outside package's code can change unseen, so what it made is never reused.
        outside = uuid.uuid4().hex if decoder.added or stream.task in tasks.registered else ""
        try:
            settings = [RULES_VERSION, kept.digest(), decoder.options.shaping(), outside]
            identity = xxh3_128_hexdigest(msgspec.json.encode(settings))
        except TypeError as error:
            raise UsageError(
                f"template_args and columns must be plain JSON values: {error}"
            ) from None
        job = Job(identity, decoder, kind.factory, kind.read, fetch, len(loaded.pieces))

        same_answers = SameEachPass()

        def chunks_of_pass(*, last: bool) -> Iterator[Chunk]:
            if (resolve := kind.resolve) is None:
                return passes.chunks(last=last)
            # Before the keys are made, so that they cover the files that the records refer to.
            calls = (workers.call(decoder.resolve, c, resolve) for c in passes.chunks(last=last))
            return same_answers(workers.in_order(calls))

        if options.dedupe:
            kept_ones = (
                workers.submit(kept_records, job, task, c) for c in chunks_of_pass(last=False)
            )
            passes.dedupe(passes.with_progress("Finding repeats", workers.in_order(kept_ones)))
        chunks = chunks_of_pass(last=True)
        totals = Totals(stream.task, task, loaded.files.remarks)
        yield Pipeline(stream, chunks, workers, job, task, loaded, kept, totals)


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


def _suited(options: Options, tokenizer: object) -> Options:
    """The options with what a tokenizer for SMILES implies."""
    name = getattr(tokenizer, "name", tokenizer)
    if not isinstance(name, str) or name.partition(":")[0] != "smiles":
        return options
    if options.task not in (None, "molecules"):
        raise UsageError(f"The tokenizer {name} is for molecules, not for {options.task}.")
    # RDKit takes a thousand times as long over a molecule, so small files need sharing out too.
    slow = options.fragments or options.canonical or options.validate or options.dedupe
    size = max(options.shard_bytes // 16, 1) if slow else options.shard_bytes
    return dataclasses.replace(options, task="molecules", shard_bytes=size)
