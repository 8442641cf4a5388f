"""A subject that is opened again when its store is rebuilt, or its run scored anew."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from tokenloom.core.errors import TokenloomError
from tokenloom.explorer.subject import Subject
from tokenloom.reading.remote import is_url
from tokenloom.store.files import checksum
from tokenloom.store.folders import folder_at
from tokenloom.store.manifest import MANIFEST


class Watched:
    def __init__(self, path: str, model: str | None = None, compare: str | None = None) -> None:
        self._arguments = path, model, compare
        self._lock = threading.Lock()
        self._open()

    @property
    def seconds_between_looks(self) -> int:
        return 30 if any(map(is_url, self._places)) else 2

    def stamp(self) -> list[object]:
        """It changes whenever one of the subject's manifests or views does."""
        return list(map(_stamp_of, self._places))

    def subject(self) -> Subject:
        """Raises `DataError` while the new one is being written."""
        with self._lock:
            if self.stamp() != self._opened_at:
                self._open()
            return self._subject

    def _open(self) -> None:
        path = self._arguments[0]
        own_stamp = _stamp_of(path)
        subject = Subject.open(*self._arguments)
        others = [subject.run.manifest.store] if subject.found_run else []
        if subject.found_store is not None:
            others += filter(None, (subject.store.location, subject.store.view_path))
        self._subject, self._places = subject, list(dict.fromkeys([path, *others]))
        self._opened_at = [own_stamp, *self.stamp()[1:]]


def _stamp_of(place: str) -> object:
    """Of a view's file, or of the manifest of a store or a run. None if it is not there."""
    with suppress(OSError, TokenloomError):
        if is_url(place):
            folder, name = place.rsplit("/", 1) if place.endswith(".view") else (place, MANIFEST)
            return checksum(folder_at(folder).read(name))
        path = Path(place).expanduser()
        facts = (path if path.is_file() else path / MANIFEST).stat()
        return facts.st_ino, facts.st_mtime_ns, facts.st_size
    return None
