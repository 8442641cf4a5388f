"""A store, open for reading."""

from __future__ import annotations

import dataclasses
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import msgspec
import numpy as np
import pyarrow as pa

from tokenloom.core import registry
from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.errors import DataError, Finding, UsageError
from tokenloom.core.kept import Kind, column_of
from tokenloom.core.shuffling import key_of
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.reading.remote import is_url
from tokenloom.store import choosing, format_1, tables, view_files
from tokenloom.store.access import ExampleAccess
from tokenloom.store.content import join_contents
from tokenloom.store.example import read_example
from tokenloom.store.files import checksum
from tokenloom.store.folders import LocalFolder, folder_at
from tokenloom.store.manifest import Receipt, damaged, receipt_file, stored_version
from tokenloom.store.opening import LocalFiles, VerifyingFiles, open_files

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


class Store(ExampleAccess):
    """Tokenized examples in input order, or a view of some of them.

    `store[i]` is a dict with `input_ids`, `labels`, `file` and `line`, and a slice is a view.

    Args:
        path: As for `tokenloom.open`.

    Examples:
        >>> ids, first_ten = store[0]["input_ids"], store[:10]
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        name = folder_at(path).name
        view = view_files.read_view(name) if view_files.is_view(path) else None
        self.folder = folder_at(view_files.find_store(name, view) if view else path)
        super().__init__(open_files(self.folder))
        self.path: Any = (
            Path(self.folder.name) if isinstance(self.folder, LocalFolder) else self.folder.name
        )
        """A `Path`, or the URL of a remote store."""
        self._view = ""
        self._wider: tuple[tuple[str, Array], ...] = ()
        """The name and rows of each view that this one was chosen from."""
        self.view_path: str | None = None
        """The file of a view that was saved."""
        self.selections: list[dict[str, Any]] = []
        """For each `tokenloom.select` that led to a view: its rules, and what each removed."""
        self._list_removed: Callable[[], pa.Table] | None = None
        if view:
            self._narrow_to(view, name)

    def _narrow_to(self, stated: view_files.ViewFile, path: str) -> None:
        if self.fingerprint != stated.store_fingerprint:
            message = f"its store, {self.path}, has changed since it was selected\nSelect it again."
            raise DataError.at(path, "stale-view", message)
        self._rows, self._view = stated.rows(path, len(self)), stated.name
        self.view_path, self.selections = _absolute(path), stated.selections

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


def _absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def _reopen(path: str, view: dict[str, Any], fingerprint: str, verifying: bool) -> Store:
    store = Store(path)
    vars(store).update(view)
    if store.fingerprint != fingerprint:
        raise UsageError(f"The store {path} was rebuilt after it was opened. Open it again.")
    return store.verifying() if verifying else store
