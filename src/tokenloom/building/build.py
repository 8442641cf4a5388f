"""`build`: a source and a tokenizer to a store."""

from __future__ import annotations

import os
from functools import partial
from typing import Unpack

import msgspec

from tokenloom.building.pipeline import Pipeline, home_of, open_pipeline, shaping
from tokenloom.building.shards import build_shard, leftovers_in
from tokenloom.building.workers import SharedValue
from tokenloom.core import registry
from tokenloom.core.errors import DataError
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.stream import RecordStream
from tokenloom.store import format_1
from tokenloom.store.files import checksum
from tokenloom.store.folders import folder_at
from tokenloom.store.manifest import (
    VERSION,
    Manifest,
    Reading,
    Shard,
    Vocabulary,
    receipt_file,
    shard_file,
)
from tokenloom.store.store import Store
from tokenloom.store.writing import claim
from tokenloom.tasks import BuildOptions


def build(
    source: Source,
    *,
    tokenizer: object,
    out: str | os.PathLike[str],
    **options: Unpack[BuildOptions],
) -> Store:
    """Tokenize a source, decide its loss mask, and write a store.

    A store that is already at `out` stays until the new one is complete, and lends it any
    unchanged shards.

    Args:
        source: A file, folder, glob, URL or shard pattern; a list of those; an iterable of dicts;
            or a `datasets.Dataset`.
        tokenizer: A hub name, a folder, a file or an object.
        out: The store's folder, or its URL.
        **options: The command's flags, such as `chat_template`, `keep` and `on_error`.

    Returns:
        The store, open for reading.

    Raises:
        DataError: If there are bad records, once all have been found, unless `on_error="skip"`.

    Examples:
        >>> store = tokenloom.build("chats.jsonl", tokenizer=name, out="chats.store")
        >>> ids, labels = store[0]["input_ids"], store[0]["labels"]
    """
    settings = registry.build_options(options, tokenizer)
    inputs = resolve(source)
    with (
        claim(folder_at(out)) as draft,
        open_pipeline(inputs, tokenizer, settings, draft.folder) as pipeline,
    ):
        job, found = pipeline.job, {"leftovers": msgspec.json.encode(draft.leftovers())}
        leftovers = SharedValue(job.ticket, leftovers_in, pipeline.share(found))
        work = partial(build_shard, job, draft.folder, leftovers)
        receipts = pipeline.collect("Building", work, lambda receipt: receipt)
        shards, checksums = [], {}
        for number, receipt in enumerate(receipts):
            shard = receipt.shard
            checksums[receipt_file(shard.key)] = checksum(msgspec.json.encode(receipt))
            file = shard_file(number, shard.key) if shard.examples else None
            shards.append(msgspec.structs.replace(shard, file=file))
            draft.fsync_in_background(shards[-1])
        totals = pipeline.totals
        manifest = _manifest(pipeline, shards, checksums)
        if not totals.complete:
            raise DataError.incomplete(totals.summary, totals.findings)
        if totals.counts["rejected"] and settings["on_error"] == "fail":
            raise DataError.rejecting(totals.summary, totals.findings)
        draft.publish(manifest)
    return Store(out)


def _manifest(pipeline: Pipeline, shards: list[Shard], receipts: dict[str, str]) -> Manifest:
    stream, encoder, tokenizer = pipeline.stream, pipeline.encoder, pipeline.tokenizer
    home = home_of(pipeline.tokenizer_files)
    checksums = {
        f"{home}/{name}": checksum(data)
        for name, data in sorted(pipeline.tokenizer_files.files.items())
    }
    fields = pipeline.totals.fields
    is_outside = stream.task in registry.outside_tasks
    is_known = stream.task in format_1.TASKS or is_outside
    is_plain = is_known and format_1.can_hold(stream.task, encoder.objective, fields)
    is_plain &= not pipeline.totals.kept and not any(shard.shared_by for shard in shards)
    return Manifest(
        version=1 if is_plain else VERSION,
        fields=fields,
        template=encoder.template,
        task=stream.task,
        is_outside=True if is_outside and not is_plain else msgspec.UNSET,
        detected=stream.detected,
        objective=encoder.objective,
        label_names=encoder.label_names,
        context=dict(encoder.context),
        kept=pipeline.totals.kept,
        reading=_reading(stream),
        fit=encoder.fit,
        batching=encoder.batching,
        engine=", ".join(sorted(pipeline.totals.engines)),
        tokenizer=Vocabulary(
            tokenizer.name,
            home,
            len(tokenizer.pieces),
            tokenizer.vocabulary_digest,
            tokenizer.pad_id,
            tokenizer.files.revision,
        ),
        options=shaping(pipeline.job.decoder.spec, encoder.options),
        counts=pipeline.totals.counts,
        findings=pipeline.totals.conclude(),
        shards=shards,
        checksums=checksums | receipts,
    )


def _reading(stream: RecordStream) -> Reading:
    options, names = stream.reading.options, (each.name for each in stream.inputs)
    is_relative = any(not os.path.isabs(name) and os.path.exists(name) for name in names)
    return Reading(options["task"], options["shard_bytes"], os.getcwd() if is_relative else None)
