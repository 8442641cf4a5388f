"""What a build and a check share: detection, workers, the tokenizer, and progress."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

from tokenloom import tasks
from tokenloom.building.job import Job, kept_records
from tokenloom.building.passes import Passes
from tokenloom.building.totals import Totals
from tokenloom.building.workers import Workers, start_workers
from tokenloom.errors import UsageError
from tokenloom.options import Options, check_names
from tokenloom.plugins import load_plugins
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Input
from tokenloom.records.stream import RecordStream
from tokenloom.store.manifest import Receipt
from tokenloom.store.writing import write_whole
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
    inputs: list[Input], tokenizer: object, options: Options, folder: Path
) -> Iterator[Pipeline]:
    """The tokenizer's files are written under `folder`, where the workers read them."""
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
        home = folder / f"tokenizer-{kept.digest()[:16]}"
        for name, content in kept.files.items():
            write_whole(home / name, content)

        # An outside package's code can change unseen, so what it made is never reused.
        outside = uuid.uuid4().hex if decoder.added or stream.task in tasks.registered else ""
        try:
            settings = [RULES_VERSION, kept.digest(), decoder.options.shaping(), outside]
            identity = xxh3_128_hexdigest(msgspec.json.encode(settings))
        except TypeError as error:
            raise UsageError(
                f"template_args and columns must be plain JSON values: {error}"
            ) from None
        job = Job(identity, decoder, kind.factory, kind.read, loaded.name, home, len(loaded.pieces))

        def chunks_of_pass(*, last: bool) -> Iterator[Chunk]:
            if (resolve := kind.resolve) is None:
                return passes.chunks(last=last)
            # Before the keys are made, so that they cover the files that the records refer to.
            return workers.in_order(
                workers.call(decoder.resolve, each, resolve) for each in passes.chunks(last=last)
            )

        if options.dedupe:
            kept_ones = (
                workers.submit(kept_records, job, task, c) for c in chunks_of_pass(last=False)
            )
            passes.dedupe(passes.with_progress("Finding repeats", workers.in_order(kept_ones)))
        chunks = chunks_of_pass(last=True)
        yield Pipeline(stream, chunks, workers, job, task, loaded, Totals(stream.task, task))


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
