"""A store, open for reading."""

from __future__ import annotations

import dataclasses
import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import msgspec
import numpy as np
import pyarrow as pa

from tokenloom.core import registry
from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import DataError, Finding, UsageError
from tokenloom.core.examples import Examples, reply_marks
from tokenloom.core.kept import META, Kind, column_of
from tokenloom.core.schema import Schema
from tokenloom.core.shuffling import key_of
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.reading.remote import is_url
from tokenloom.store import choosing, format_1, tables, view_files
from tokenloom.store.content import join_contents
from tokenloom.store.example import read_example
from tokenloom.store.files import checksum
from tokenloom.store.folders import LocalFolder, folder_at
from tokenloom.store.manifest import Receipt, damaged, receipt_file, stored_version
from tokenloom.store.opening import LocalFiles, RemoteFiles, VerifyingFiles, open_files, release
from tokenloom.store.shard import ShardData, to_arrow

if TYPE_CHECKING:
    from tokenloom.tokenizers.base import Tokenizer


def open(path: str | os.PathLike[str]) -> Store:
    """Open a store or a view.

    Args:
        path: A store's folder, a view's file, or the URL of either.

    Returns:
        Its examples, which are read when they are used.

    Raises:
        DataError: If it is not complete, or is a view whose store has changed.

    Examples:
        >>> store = tokenloom.open("chats.store")
    """
    return Store(path)


def is_store(given: object) -> bool:
    """Whether it is a store or a view, or the path of one."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Store)
    return view_files.is_view(given) or (
        not is_url(given) and bool(stored_version(folder_at(given)))
    )


class Store:
    """Tokenized examples in input order, or a view of some of them.

    `store[i]` is a dict with `input_ids`, `labels`, `file` and `line`, and a slice is a view.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._rows: Array | None = None
        self._view = ""
        self._wider: tuple[tuple[str, Array], ...] = ()
        """The name and rows of each view that this one was chosen from."""
        self.view_path: str | None = None
        """The file of a view that was saved."""
        self.selections: list[dict[str, Any]] = []
        """For each `tokenloom.select` that led to a view: its rules, and what each removed."""
        self._list_removed: Callable[[], pa.Table] | None = None
        if view_files.is_view(path):
            self._open_view(folder_at(path).name)
        else:
            self._open(path)

    def _open(self, path: str | os.PathLike[str]) -> None:
        self.folder = folder_at(path)
        self.path: Any = (
            Path(self.folder.name) if isinstance(self.folder, LocalFolder) else self.folder.name
        )
        """A `Path`, or the URL of a remote store."""
        self._files: LocalFiles | VerifyingFiles | RemoteFiles = open_files(self.folder)
        self.manifest, self.shards = self._files.manifest, self._files.shards
        self.schema = Schema(tuple(self.manifest.fields or ()))
        """What each example has beside its ids."""
        self._entries = [shard for shard in self.manifest.shards if shard.file]
        self._firsts = offsets_of([shard.examples for shard in self._entries])

    def _open_view(self, path: str) -> None:
        stated = view_files.read_view(path)
        self._open(view_files.find_store(path, stated))
        if self.fingerprint != stated.store_fingerprint:
            message = f"its store, {self.path}, has changed since it was selected\nSelect it again."
            raise DataError.at(path, "stale-view", message)
        self._rows, self._view = stated.rows(path, len(self)), stated.name
        self.view_path, self.selections = _absolute(path), stated.selections

    def __len__(self) -> int:
        return int(self._firsts[-1]) if self._rows is None else len(self._rows)

    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, index: slice) -> Store: ...

    def __getitem__(self, index: SupportsIndex | slice) -> dict[str, Any] | Store:
        return self.select(index) if isinstance(index, slice) else self._example(index)

    def _example(self, index: SupportsIndex) -> dict[str, Any]:
        number, row = self._locate_one(index)
        made = read_example(
            self, self.shards[number], row, self._sources[0][self._run_of(number, row)]
        )
        made.origin = self, operator.index(index) % len(self)
        return made

    @cached_property
    def _sources(self) -> tuple[list[str], Array]:
        """The file of each run of examples, and where the runs start. A shard has one or more."""
        runs = [run for shard in self._entries for run in shard.sources if run[1]]
        return [name for name, _ in runs], offsets_of([count for _, count in runs])

    def _run_of(self, shard: int, row: int) -> int:
        return int(self._sources[1].searchsorted(self._firsts[shard] + row, "right")) - 1

    def record_key(self, index: SupportsIndex) -> tuple[int, int]:
        """What the examples of one record have in common, and those of no other."""
        number, row = self._locate_one(index)
        return self._run_of(number, row), int(self.shards[number].lines[row])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._example, range(len(self)))

    def __repr__(self) -> str:
        held = f"{len(self):,} {self.task} examples"
        if self._rows is None:
            return f"<Store {self.name}: {held}, {self.manifest.counts['tokens']:,} tokens>"
        return f"<View {self.name}: {held}, of {self._firsts[-1]:,} in {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        verifying = isinstance(self._files, VerifyingFiles)
        view = {name: vars(self)[name] for name in ("_rows", "_view", "view_path", "selections")}
        return _reopen, (self.location, view, self.fingerprint, verifying)

    @property
    def name(self) -> str:
        return self.view_path or f"{self.path}{self._view}"

    @property
    def location(self) -> str:
        """The path or URL that finds the whole store from any working folder."""
        return (
            os.path.abspath(self.folder.path)
            if isinstance(self.folder, LocalFolder)
            else self.folder.name
        )

    @property
    def task(self) -> str:
        """What its examples are for, such as "chat"."""
        return self.manifest.task

    @property
    def spec(self) -> TaskSpec:
        is_outside = bool(self.manifest.is_outside)
        if self.manifest.version == 1:
            is_outside = self.task not in format_1.TASKS
        return registry.spec_of(self.task, outside=is_outside)

    @property
    def predicts_next_tokens(self) -> bool:
        """Whether its labels are for a causal language model."""
        return self.manifest.objective == "next-token" or bool(self.schema.with_role("side"))

    @property
    def label_names(self) -> list[str] | None:
        """The name of each label, where labels are classes."""
        return self.manifest.label_names

    @property
    def context(self) -> dict[str, list[str] | None]:
        """The columns kept as conditions, each with the names of its codes, or None for numbers."""
        return self.manifest.context

    @property
    def context_summary(self) -> dict[str, dict[str, Any]]:
        """Each column's `missing` count, and its `names`, or `min`, `max`, `mean` and `std`."""
        from tokenloom.store.statistics import describe

        whole = self.column("context") if self.context else None
        return {name: describe(whole, name, names) for name, names in self.context.items()}

    @property
    def kept(self) -> dict[str, Kind]:
        """The columns of `--keep`, each with the kind of its values."""
        return self.manifest.kept

    def kept_texts(self, name: str) -> pa.ChunkedArray:
        """A kept column as it is stored."""
        parts = [shard.members(META)[name] for shard in self.shards]
        whole = pa.chunked_array(parts, pa.string())
        return whole if self._rows is None else whole.take(to_arrow(self._rows))

    def kept_column(self, name: str) -> pa.ChunkedArray:
        return column_of(self.kept_texts(name), self.kept[name])

    def table(self, columns: str | Sequence[str] | None = None) -> pa.Table:
        """Describe each example, without its tokens.

        Args:
            columns: By default all: `example`, `file`, `line`, `length`, `targets` and those kept.

        Returns:
            An Arrow table, with a row for each example.

        Examples:
            >>> short = store.select(store.table().to_pandas().eval("length < 512"))
        """
        return tables.table_of(self, [columns] if isinstance(columns, str) else columns)

    @property
    def lines(self) -> Array:
        """The line of each example's record."""
        return self._column("lines")

    @property
    def numbers(self) -> Array:
        """Each example's number in the whole store."""
        return np.arange(len(self)) if self._rows is None else self._rows

    @property
    def lengths(self) -> Array:
        """Each example's count of tokens."""
        return self._column("lengths")

    @property
    def targets(self) -> Array:
        """Each example's count of labels."""
        return self._column("targets")

    @property
    def hashes(self) -> Array:
        """The hash of each example's record."""
        return self._column("hashes")

    @property
    def group_offsets(self) -> Array:
        """Where each record's examples start, and then the count of all examples."""
        lines = self.lines
        opens = np.ones(len(lines) + 1, bool)
        opens[1:-1] = lines[1:] != lines[:-1]
        firsts = self._sources[1]
        opens[firsts if self._rows is None else self._rows.searchsorted(firsts)] = True
        return np.flatnonzero(opens)

    def beside(self, index: int) -> range:
        """The examples to show with one: all of its record's if that has sides, or else itself."""
        if not self.schema.with_role("side"):
            return range(index, index + 1)
        after = (offsets := self.group_offsets).searchsorted(index, "right")
        return range(offsets[after - 1], offsets[after])

    @property
    def fingerprint(self) -> str:
        """Equal for stores with the same examples, wherever they lie."""
        return self._fingerprint_of(self._view)

    def numbers_in(self, fingerprint: str, path: str | None = None) -> Array | None:
        """Its examples' numbers in the store or view with that fingerprint, if that has them all.

        That is itself, what it was chosen from, or another view of its store, saved at `path`.
        """
        if fingerprint == self._fingerprint_of(""):
            return self.numbers
        views = [(self._view, self.numbers), *self._wider]
        if path and view_files.is_view(path):
            with suppress(DataError):
                views.append(((other := Store(path))._view, other.numbers))
        for name, rows in views:
            if fingerprint == self._fingerprint_of(name) and np.isin(self.numbers, rows).all():
                return rows.searchsorted(self.numbers)
        return None

    def _fingerprint_of(self, view: str) -> str:
        return f"{key_of(join_contents(self._entries), view):016x}"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer that made the store, from the store's own copy."""
        from tokenloom.tokenizers.files import TokenizerFiles
        from tokenloom.tokenizers.loading import load_tokenizer

        entry = self.manifest.tokenizer
        names = self.manifest.tokenizer_files
        files = {name.partition("/")[2]: bytes(self._files.read(name)) for name in names}
        tokenizer = load_tokenizer(TokenizerFiles(entry.name, files))
        if self.spec.prompting:
            tokenizer.find_prompting = partial(self.spec.prompting, manifest=self.manifest)
        return tokenizer

    @cached_property
    def findings(self) -> list[Finding]:
        """All that the build reported."""
        return list(self.iter_findings())

    def iter_findings(self) -> Iterator[Finding]:
        """`findings`, read one shard at a time."""
        for receipt in self.receipts():
            yield from receipt.findings
        yield from self.manifest.findings

    def receipts(self) -> Iterator[Receipt]:
        for shard in self.manifest.shards:
            data = self._files.read(name := receipt_file(shard.key))
            try:
                yield msgspec.json.decode(data, type=Receipt)
            except (ValueError, msgspec.DecodeError) as error:
                raise damaged(self.folder, f"{name} cannot be read: {error}") from None

    @property
    def summary(self) -> dict[str, Any]:
        """The report without its findings. A view counts its own examples, tokens and targets."""
        counts = dict(self.manifest.counts)
        if self._rows is not None:
            counts |= {"examples": len(self), "tokens": int(self.lengths.sum())}
            counts |= {"targets": int(self.targets.sum())}
        return {"task": self.task, **counts}

    @property
    def report(self) -> dict[str, Any]:
        """The build's counts, with every finding."""
        return {**self.summary, "findings": [dataclasses.asdict(each) for each in self.findings]}

    def split(self, fraction: float, seed: int = 0, *, by: str = "record") -> tuple[Store, Store]:
        """Hold out some of the records.

        A record's side depends on its content and the seed alone. So duplicates, and the examples
        of one conversation, stay together, and adding data moves nothing.

        Args:
            fraction: About how many of the records to hold out.
            seed: Another gives another split.
            by: A kept column, whose equal values then stay together. A task may have other ways
                to split, such as "scaffold".

        Returns:
            Two views: train, and validation.

        Examples:
            >>> train, validation = store.split(0.05)
        """
        if not 0 < fraction < 1:
            raise UsageError(f"The validation fraction must lie between 0 and 1, not {fraction}.")
        held_out = choosing.held_out(self, fraction, key_of("split", seed), by)
        how = f"{fraction}, seed {seed}" + ("" if by == "record" else f", by {by}")
        if by in self.kept:  # The store's fingerprint does not cover the column.
            how += f", {checksum(held_out.tobytes())[:8]}"
        train = self._view_of(~held_out, f"{self._view} (train, {how})")
        return train, self._view_of(held_out, f"{self._view} (validation, {how})")

    def select(self, which: Any) -> Store:
        """Choose exactly these examples. A pair cannot be parted.

        Args:
            which: Their numbers, a bool for each example, or a slice.

        Returns:
            A view, in the store's order.

        Examples:
            >>> short = store.select(store.lengths < 512)
        """
        view = self._view_of(choosing.mask_of(self, which), "")
        view._view = f" ({len(view):,} selected, {checksum(view_files.packed(view.numbers))[:16]})"
        return view

    def explained(self, selection: dict[str, Any], list_removed: Callable[[], pa.Table]) -> Store:
        """The same view, with what `tokenloom.select` has to say of it."""
        view = self._copy()
        view.selections, view._list_removed = [*self.selections, selection], cache(list_removed)
        return view

    @property
    def removed(self) -> pa.Table | None:
        """On the view that `tokenloom.select` returns: each record that it removed, and why."""
        return self._list_removed() if self._list_removed else None

    @property
    def whole(self) -> Store:
        """The store that a view is of."""
        whole = self._copy()
        whole._rows, whole._view, whole._wider = None, "", ()
        whole.view_path, whole.selections, whole._list_removed = None, [], None
        return whole

    def save(self, path: str | os.PathLike[str]) -> Store:
        """Write a view as a small file, which opens wherever a store does.

        Args:
            path: The file, or its URL.

        Returns:
            The same view.

        Examples:
            >>> saved = store[:100].save("first.view")
        """
        name, whole = folder_at(path).name, self._fingerprint_of("")
        facts = {"store_fingerprint": whole, "name": self._view, "selections": self.selections}
        view_files.write_view(name, self.location, self.numbers, **facts)
        saved = self._copy()
        saved.view_path = _absolute(name)
        return saved

    def write_records(self, path: str | os.PathLike[str]) -> int:
        """Write its records as the source has them, with all their columns.

        Args:
            path: A file of the source's own kind, or of JSON Lines.

        Returns:
            The count of records.

        Raises:
            DataError: If the source has changed since the build.

        Examples:
            >>> count = store[:100].write_records("first.jsonl")
        """
        count: int = Lazy("tokenloom.curation.writing:write_records")(self, path).summary["written"]
        return count

    def verifying(self) -> Store:
        """The same store, with each shard checked against its checksum when it is first used."""
        if not isinstance(self._files, LocalFiles):  # Whatever is fetched is always checked.
            return self
        twin = self._copy()
        twin._files = VerifyingFiles(self._files)
        twin.shards = twin._files.shards
        return twin

    def _copy(self) -> Store:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def _view_of(self, chosen: Array, name: str) -> Store:
        view = self._copy()
        view._rows = np.flatnonzero(chosen) if self._rows is None else self._rows[chosen]
        view._view, view.view_path, view._list_removed = name, None, None
        if self._rows is not None:
            view._wider = (*self._wider, (self._view, self._rows))
        return view

    @property
    def shard_starts(self) -> Array:
        """The number of the first example in each shard, and then the count of all."""
        return self._firsts if self._rows is None else self._rows.searchsorted(self._firsts)

    def part(self, shards: Sequence[int]) -> Store:
        """A view of the examples in those shards, which touches no other."""
        part = self._copy()
        vars(part).pop("_sources", None)
        part._entries = [self._entries[number] for number in shards]
        part.shards = [self.shards[number] for number in shards]
        part._firsts = offsets_of([entry.examples for entry in part._entries])
        if self._rows is not None:
            starts = self.shard_starts
            part._rows = np.concatenate(
                [
                    self._rows[starts[number] : starts[number + 1]] + (first - self._firsts[number])
                    for number, first in zip(shards, part._firsts, strict=False)
                ]
            )
        return part

    def release(self, shards: Sequence[int]) -> None:
        """Close those of these shards that were opened on demand. They open again when used."""
        release(self.shards[number] for number in shards)

    def by_shard(self) -> Iterator[Examples]:
        """All examples in order, as arrays, one shard at a time. `records` holds their lines."""
        for shard, first, last in zip(self.shards, self._firsts, self._firsts[1:], strict=False):
            mask = np.unpackbits(shard.bits, count=len(shard.ids), bitorder="little").view(bool)
            ids = Ragged(shard.ids, shard.offsets.astype(np.int64))
            examples = Examples(ids, mask, shard.lines.astype(np.int64), shard.columns).completed(
                self.schema
            )
            if self._rows is not None:
                examples = examples.take(
                    self._rows[slice(*self._rows.searchsorted([first, last]))] - first
                )
            yield examples

    def places(self) -> tuple[list[str], Array, Array]:
        """The source files, and for each example, the number of its file and its line."""
        names, firsts = self._sources
        numbers = {file: number for number, file in enumerate(dict.fromkeys(names))}
        owners = np.repeat(np.array([numbers[name] for name in names], np.int32), np.diff(firsts))
        return (
            list(numbers),
            owners if self._rows is None else owners[self._rows],
            self.lines,
        )

    def locate(self, index: SupportsIndex) -> tuple[ShardData, int]:
        """An example's shard, and its row there."""
        number, row = self._locate_one(index)
        return self.shards[number], row

    def ids_of(self, index: SupportsIndex) -> Array:
        """An example's ids, in the shard's own type and with no copy."""
        shard, row = self.locate(index)
        return shard.ids[shard.offsets[row] : shard.offsets[row + 1]]

    def column(self, name: str) -> pa.ChunkedArray:
        """A field's values, for all examples."""
        if any(each.name == name and each.is_optional for each in self.schema):
            return pa.chunked_array([examples.columns[name] for examples in self.by_shard()])
        whole = pa.chunked_array([shard.columns[name] for shard in self.shards] or [pa.nulls(0)])
        return whole if self._rows is None else whole.take(self._rows)

    def replies(self, index: SupportsIndex) -> Array:
        """Where an example's replies are, read without its tokens."""
        number, row = self._locate_one(index)
        shard = self.shards[number]
        return reply_marks(shard.mask(row), self.schema, lambda field: shard.spans(field.name, row))

    def clips(self, index: SupportsIndex) -> list[dict[str, Any]]:
        """An example's spans of media, read without its tokens."""
        shard, row = self.locate(index)
        return [span for field in self.schema.at("span") for span in shard.spans(field.name, row)]

    def token_places(self, examples: Array) -> tuple[Array, Array]:
        """The shard of each example, and the place of its first token there."""
        numbers, rows = self._locate(examples)
        places = np.empty(len(rows), np.int64)
        order = numbers.argsort(kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            places[own] = self.shards[numbers[own[0]]].offsets[rows[own]]
        return numbers, places

    def _locate(self, examples: Array) -> tuple[Array, Array]:
        """The shard of each example, and its row there."""
        rows = examples if self._rows is None else self._rows[examples]
        numbers = self._firsts.searchsorted(rows, "right") - 1
        return numbers, rows - self._firsts[numbers]

    def _locate_one(self, index: SupportsIndex) -> tuple[int, int]:
        if not -len(self) <= (place := operator.index(index)) < len(self):
            raise IndexError(f"There is no example {place}: the store has {len(self):,}.")
        place = place % len(self) if self._rows is None else int(self._rows[place])
        number = bisect_right(self._firsts, place) - 1
        return number, place - int(self._firsts[number])

    def _column(self, name: str) -> Array:
        self._files.load_indexes(self.shards)
        parts = [getattr(shard, name) for shard in self.shards] or [np.empty(0, np.uint32)]
        whole: Array = np.concatenate(parts)
        return whole if self._rows is None else whole[self._rows]


def _absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def _reopen(path: str, view: dict[str, Any], fingerprint: str, verifying: bool) -> Store:
    store = Store(path)
    vars(store).update(view)
    if store.fingerprint != fingerprint:
        raise UsageError(f"The store {path} was rebuilt after it was opened. Open it again.")
    return store.verifying() if verifying else store
