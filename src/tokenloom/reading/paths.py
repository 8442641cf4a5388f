"""From a file, folder, glob, URL or shard pattern to the files that it means."""

import glob
import os
import re
import warnings

from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.reading.containers import by_extension, extension_of
from tokenloom.reading.patterns import expand
from tokenloom.reading.raw import STDIN
from tokenloom.reading.remote import filesystem_of, is_url, with_retries

# What shows a folder to be a store, even an unfinished one.
_IN_A_STORE = re.compile(r"(|.*/)(?:receipts/[0-9a-f]{32}\.json|tokenizer-[0-9a-f]{16}/[^/]+)")
_IN_A_RUN = re.compile(r"(|.*/)tokens/000000\.parquet")
_HIDDEN = re.compile(r"(?:^|/)(?:\.|~\$)")
# What `datasets` and its hub keep beside the data.
_NOT_DATA = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


def find_files(source: str) -> list[str]:
    """The files of one source, in order. A path that exists is never a pattern."""
    if source == "-":
        return [STDIN]
    if is_url(source):
        return with_retries(source, lambda: _find(source))
    return _find(source if os.path.exists(source) else os.path.expanduser(source))


def _find(source: str) -> list[str]:
    if (files := _existing(source)) is not None:
        return files
    files = []
    for name in expand(source):
        found = _existing(name) or _matching(name)
        if not found:
            origin = "" if name == source else f", which {source} stands for"
            raise UsageError(f"No such file or folder: {name}{origin}.")
        files += found
    return files


def _existing(path: str) -> list[str] | None:
    if is_url(path):
        filesystem, inner = filesystem_of(path)
        if not filesystem.isdir(inner):
            return [path] if filesystem.exists(inner) else None
        root = path.rstrip("/") + "/"
        names = [name.removeprefix(inner).lstrip("/") for name in filesystem.find(inner)]
    elif os.path.isdir(path):
        root = os.path.join(path, "")
        names = glob.glob("**", root_dir=path, recursive=True)
        names = [name for name in names if os.path.isfile(root + name)]
    else:
        return [path] if os.path.exists(path) else None
    known = by_extension()
    files = [root + name for name in _data_among(names) if extension_of(name) in known]
    # Beside other data, a workbook is more likely notes than records.
    others = [file for file in files if not known[extension_of(file)].only_alone]
    if others and others != files:
        message = f"The workbooks in {path} are passed over. To read one, name it."
        warnings.warn(message, TokenloomWarning, stacklevel=2)
        files = others
    if not files:
        raise UsageError(
            f"The folder {path} holds no data file "
            f"({', '.join(sorted(known))}, plain or compressed). "
            "Name a file of another kind by itself or with a glob."
        )
    return files


def _data_among(names: list[str]) -> list[str]:
    """Leave out hidden files, metadata, and the stores and runs in this folder."""
    paths = {name.replace(os.sep, "/") for name in names}
    stores = {found[1] for found in map(_IN_A_STORE.fullmatch, paths) if found}
    runs = {found[1] for found in map(_IN_A_RUN.fullmatch, paths) if found}
    ours = tuple(stores | {folder for folder in runs if f"{folder}manifest.json" in paths})
    return sorted(
        path
        for path in paths
        if path.rpartition("/")[2] not in _NOT_DATA
        and not _HIDDEN.search(path)
        and not path.startswith(ours)
    )


def _matching(pattern: str) -> list[str]:
    if is_url(pattern):
        filesystem, inner = filesystem_of(pattern)
        matches = [filesystem.unstrip_protocol(name) for name in filesystem.glob(inner)]
    else:
        matches = glob.glob(pattern, recursive=True)
    # `**` matches both a folder and the files in it.
    return list(dict.fromkeys(file for match in sorted(matches) for file in _existing(match) or []))
