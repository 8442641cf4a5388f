"""`score`: a store and a model to a run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from tokenloom.core import registry
from tokenloom.core.arrays import Array
from tokenloom.core.errors import DataError, UsageError
from tokenloom.core.kept import headings
from tokenloom.core.options import checked
from tokenloom.core.shuffling import key_of
from tokenloom.core.terminal import progress_bar
from tokenloom.scoring.folder import RunFolder
from tokenloom.scoring.model import Model
from tokenloom.scoring.parts import Stretch, stretches
from tokenloom.scoring.run import VIEW, Run, RunManifest, with_mean_loss
from tokenloom.scoring.scorer import Scorer, scorer_of
from tokenloom.store.files import local_path
from tokenloom.store.store import Store
from tokenloom.training.models import evaluating


def score(
    store: Store | str | os.PathLike[str],
    model: Any,
    out: str | os.PathLike[str],
    *,
    method: str | None = None,
    hidden_states: bool = False,
    ignore_type: str | Sequence[str] = (),
    device: str | None = None,
    max_tokens: int | None = None,
    batch_size: int | None = None,
    **task_options: Any,
) -> Run:
    """Run a model over a store, and keep its loss and prediction for each token.

    A run that was interrupted continues. Processes that call this with the same arguments, as
    under `torchrun`, share the work.

    Args:
        store: A store or a view, or its path.
        model: A hub name, a folder or an object.
        out: The run's folder.
        method: For items with a gap: "pll" or "longest-piece".
        hidden_states: For a tagger: keep the last layer too.
        ignore_type: For a tagger: the types to read as O.
        device: By default, the best that there is.
        max_tokens: The most tokens in a batch.
        batch_size: The most rows in a batch.
        **task_options: Those that a registered task declares.

    Returns:
        The run, with its `metrics`, and tables of `examples()` and `tokens()`.

    Examples:
        >>> run = tokenloom.score("chats.store", model, "chats.run")
        >>> worst = run.examples().sort_by([("mean_loss", "descending")])[:10]
    """
    store = store if isinstance(store, Store) else Store(store)
    if not len(store):
        raise DataError.at(store.name, "empty-source", "the store has no example to score")
    kind = scorer_of(store.task)
    given = {"method": method, "hidden_states": hidden_states, "ignore_type": ignore_type}
    declared = registry.declared(registry.specs().values(), "score_options")
    options = registry.own_options(
        checked(given | task_options, declared), [store.task], "score_options"
    )
    loaded = Model(model, kind.model_kind(store), store, device, max_tokens, batch_size)
    longest = int(store.lengths.max())
    if not kind.cuts_long_examples and longest > (loaded.limit or longest):
        raise UsageError(
            f"The store has an example of {longest:,} tokens, and {loaded.name} takes "
            f"{loaded.limit:,}. Build it again with --max-length {loaded.limit}."
        )
    scorer = kind(store, loaded, options)
    places = [(shard.source, shard.key) for shard in store.manifest.shards]
    key = f"{key_of(store.fingerprint, places, loaded.digest(), options):016x}"
    folder = RunFolder(local_path(out), key)

    with evaluating(loaded.module), progress_bar("Scoring", len(store)) as show:
        # First whatever no other process has taken, then whatever one has left unfinished.
        for wait in (False, True):
            done = 0
            for part, (stretch, numbers) in enumerate(_parts(store)):
                if not folder.has(part):
                    with folder.claim(part, wait=wait) as mine:
                        if mine:
                            folder.save(part, *_score_part(scorer, stretch, numbers))
                show(len(store) if wait else (done := done + len(numbers)), "")

    with folder.finishing() as mine:
        if mine:
            files, kept = _gather(folder, scorer)
            manifest = RunManifest(
                key=key,
                task=store.task,
                store=store.view_path or store.location,
                store_fingerprint=store.fingerprint,
                model=loaded.name,
                options=options,
                files=files,
                metrics={"examples": len(store), **scorer.metrics()},
                findings=scorer.findings,
                kept=kept,
            )
            if not store.view_path and store.fingerprint != store.whole.fingerprint:
                store.save(folder.path / VIEW)
            folder.publish(manifest)
    return Run(out)


def _gather(folder: RunFolder, scorer: Scorer) -> tuple[int, list[str]]:
    """Write the run's tables. Gives how many files each has, and the kept columns' headings."""
    store, files, parts = scorer.store, 0, 0
    kept, names = {name: store.kept_column(name) for name in store.kept}, []
    for files, stretch in enumerate(stretches(store), 1):
        tokens, examples = folder.gather(range(parts, parts := parts + len(stretch.parts)))
        scorer.add(tokens, examples)
        examples = with_mean_loss(examples, tokens)
        names = list(headings(kept, examples.column_names).values())
        for name, column in zip(names, kept.values(), strict=True):
            examples = examples.append_column(name, column.slice(stretch.first, len(examples)))
        folder.write(files - 1, tokens, examples)
    return files, names


def _parts(store: Store) -> Iterator[tuple[Stretch, Array]]:
    return ((stretch, part) for stretch in stretches(store) for part in stretch.parts)


def _score_part(scorer: Scorer, stretch: Stretch, numbers: Array) -> tuple[pa.Table, pa.Table]:
    examples = [scorer.store[number] | {"number": number} for number in numbers.tolist()]
    tokens, own = scorer.score(examples)
    shared = {
        "example": numbers,
        "record": stretch.records[numbers - stretch.first],
        **{name: [example[name] for example in examples] for name in ("file", "line")},
        "length": [len(example["input_ids"]) for example in examples],
    }
    return tokens, pa.table(shared | own)
