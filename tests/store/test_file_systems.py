"""A file system that lacks something either works, or is named as the cause."""

import errno
import os
import stat

import pyarrow as pa
import pytest

import tokenloom
from tests.support import chat, tokens
from tests.support.stores import conversations

fcntl = pytest.importorskip("fcntl")


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks(build, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    with pytest.raises(tokenloom.TokenloomError, match=r"refuses locks \(flock\)"):
        build([chat("a", "b")])


def test_without_fsync_of_a_folder(build, monkeypatch):
    expected, fsync = tokens(build([chat("a", "b")])), os.fsync

    def files_only(descriptor):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        (failing(errno.EINVAL) if is_folder else fsync)(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)
    assert tokens(build([chat("a", "b")])) == expected


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES])
def test_read_only(build, monkeypatch, number):
    monkeypatch.setattr(os, "mkdir", failing(number))
    with pytest.raises(tokenloom.TokenloomError, match="not read-only"):
        build([chat("a", "b")])


@pytest.mark.parametrize(
    ("fail", "said"),
    [
        (failing(errno.ENOMEM), "max_map_count"),
        (failing(errno.EMFILE), "Too many open files"),
    ],
)
def test_a_store_that_cannot_be_mapped_is_not_called_damaged(build, monkeypatch, fail, said):
    path, memory_map = build([chat("a", "b")]).path, pa.memory_map
    monkeypatch.setattr(pa, "memory_map", lambda n: (fail if b".arrow" in n else memory_map)(n))
    with pytest.raises(tokenloom.TokenloomError, match=said) as caught:
        tokenloom.open(path)
    assert "damaged" not in str(caught.value)


def test_the_report_of_a_store_that_was_rebuilt_says_so(build):
    store = build(conversations(2))
    build(conversations(3), out=store.path)
    with pytest.raises(tokenloom.DataError, match="rebuilt: open it again"):
        assert store.report
