"""From a loader's sources to their streams, refusing those that cannot be served."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tokenloom.core.errors import DataError, TokenloomWarning
from tokenloom.loader.blocks import Blocks, ShardRuns
from tokenloom.loader.overflow import (
    Cuts,
    LateCuts,
    Overflow,
    fit_stores,
    is_tolerated,
    too_short,
    warn_of,
)
from tokenloom.loader.pieces import PieceReader
from tokenloom.loader.plans import RowRule
from tokenloom.loader.route import Route
from tokenloom.loader.sources import LoaderSource
from tokenloom.loader.streams import SourceStream
from tokenloom.reading.remote import is_url
from tokenloom.store.cache import Cache
from tokenloom.training.objectives.base import Objective


@dataclass(frozen=True)
class StreamOpener:
    sources: Sequence[LoaderSource]
    read: PieceReader
    objective: Objective
    rule: RowRule
    window: int | None
    overflow: Overflow
    prompts_only: bool

    def __call__(self, *, is_whole: bool) -> tuple[list[SourceStream], list[Cuts]]:
        """Each source's stream, and what fitting its examples to rows costs in an epoch."""
        streams, cuts, first = [], [], 0
        for source in self.sources:
            blocks = self._blocks(source, is_whole)
            cuts.append(self._checked_cuts(source, blocks))
            numbers = range(first, first + len(source.stores))
            first = numbers.stop
            route = Route(blocks, source.seed if source.shuffle else None, numbers[0])
            streams.append(SourceStream(self.read, numbers, self.objective, route))
            self._warn_if_past_the_cache(source, blocks)
        warn_of(cuts, [source.name for source in self.sources], self.rule)
        return streams, cuts

    def _blocks(self, source: LoaderSource, is_whole: bool) -> Blocks:
        members = [ShardRuns.of(source.stores)]
        if not is_whole:
            spread = source.shuffle and not self.window
            members = members[0].divided(len(self.sources), spread=spread, least=self.window or 0)
        trained = None if self.prompts_only else self.objective
        return Blocks(
            source.stores, trained, self.rule, source.shuffle, self.window, members, is_whole
        )

    def _checked_cuts(self, source: LoaderSource, blocks: Blocks) -> Cuts:
        """Where there are several blocks, a sample stands for them, unless no loss is allowed."""
        counted, cuts = blocks.members, None
        if len(blocks) > 1 and self.overflow != "error":
            every = ShardRuns.of(source.stores)
            counted = every.divided(len(self.sources), spread=True)[:1]
            (cuts,) = (
                fit_stores(own, blocks.objective, self.rule)[1] for own in blocks.each_in(counted)
            )
            cuts = cuts.times(every.counts.sum() / counted[0].counts.sum())
            blocks.on_cuts = LateCuts(source.name, self.rule, cuts)
        if cuts is None or cuts.labels == cuts.labels_lost:
            counted, blocks.on_cuts = blocks.members, None
            cuts = blocks.cuts()
        if not is_tolerated(cuts, self.overflow):
            parts = partial(blocks.each_in, counted)
            raise too_short(source.name, parts, blocks.objective, self.rule, cuts)
        if not cuts.is_estimate:
            self._refuse_empty(source, blocks, cuts)
        return cuts

    def _refuse_empty(self, source: LoaderSource, blocks: Blocks, cuts: Cuts) -> None:
        if not any(measure.totals["rows"] for measure in blocks.measured.values()):
            rule = self.rule
            cause = f"None fits {rule.limiting}={rule.limit}." if cuts.left_out else "It is empty."
            raise DataError.at(
                source.name, "empty-source", f"the source has no example to serve\n{cause}"
            )
        if source.weight is not None and cuts.labels == cuts.labels_lost and blocks.objective:
            raise DataError.at(source.name, "empty-source", "a source of the mixture has no labels")

    def _warn_if_past_the_cache(self, source: LoaderSource, blocks: Blocks) -> None:
        """A shuffle touches all the shards of a block all the time, in every source at once."""
        if self.window or not source.shuffle or not any(is_url(s.location) for s in source.stores):
            return
        sharing = 1 if blocks.is_whole else len(self.sources)
        if blocks.members[0].bytes.sum() * sharing > Cache.from_environment().limit:
            what = source.name if blocks.is_whole else "A block of each source"
            message = (
                f"{what} is larger than the cache, so a full shuffle fetches its shards "
                "again and again. Pass shuffle_window=, or raise TOKENLOOM_CACHE_GB."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=5)
