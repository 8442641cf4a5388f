"""NeMo's types of source, each as the `sources` of one of our own recipes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokenloom.core.errors import UsageError, plural, quote
from tokenloom.core.options import as_list
from tokenloom.recipes.nemo.blend import Amount, Leaf, shares_of
from tokenloom.recipes.nemo.sections import Section
from tokenloom.recipes.recipe import names_files

_MANIFESTS = {"manifest_filepath": "path", "tarred_audio_filepaths": "audio_tars"}
# For each type: its task, and NeMo's keys with ours. The first is needed.
_TYPES = {
    "txt": ("text", {"paths": "path", "language": "language"}),
    "txt_jsonl": ("text", {"paths": "path", "language": "language"}),
    "nemo_sft_jsonl": ("chat", {"paths": "path"}),
    "txt_pair": (
        "pairs",
        {
            "source_paths": "path",
            "target_paths": "target",
            "questions_path": "questions",
            **{f"{side}_language": f"{side}_lang" for side in ("source", "target", "questions")},
        },
    ),
    "multimodal_conversation": ("speech", _MANIFESTS),
    "share_gpt": ("speech", _MANIFESTS | {"audio_placeholders": "audio_placeholders"}),
    "nemo": ("speech", _MANIFESTS),
    "nemo_tarred": ("speech", _MANIFESTS),
    "lhotse": ("speech", {"cuts_path": "path"}),
}
_RECOGNITION = "nemo", "nemo_tarred"
_PATHS = "path", "audio_tars", "target", "questions"
_USUAL_TAG = "<|audioplaceholder|>"
# NeMo's prompt formats with the built-in templates of the same layout. Qwen 3's is the model's own.
TEMPLATES = {"qwen": "chatml", "qwen3": None} | {
    name: name for name in ("llama2", "llama3", "mistral", "gemma")
}


@dataclass(frozen=True)
class Part:
    """One of our sources, and its share. One that `continues` is joined to the one before."""

    source: dict[str, Any]
    share: float
    continues: bool = False


def parts_of(leaf: Leaf, usual_tag: str | None) -> Iterator[Part]:
    section = leaf.section
    _check_type(leaf)
    task, keys = _TYPES[leaf.type]
    stated = {
        ours: section.get(theirs, str | list[Any] if ours in _PATHS else Any)
        for theirs, ours in keys.items()
    }
    if not stated["path"]:
        raise UsageError(f"{section.place} is of type {leaf.type}, and needs {next(iter(keys))}.")
    if task == "speech":
        stated |= _speech_options(leaf, usual_tag or _USUAL_TAG)
    if task != "text":
        stated["chat_template"] = TEMPLATES.get(section.nearest("prompt_format", str))
    if leaf.type in ("txt_jsonl", *_RECOGNITION) and (key := section.nearest("text_field", str)):
        stated["columns"] = {"text": key}
    is_several = leaf.type in _RECOGNITION and isinstance(stated["path"], list)
    for part in _buckets(leaf, stated) if is_several else [Part(stated, leaf.share)]:
        given = {key: value for key, value in part.source.items() if value is not None}
        yield Part(_from_own_file(given, section) | {"task": task}, part.share, part.continues)


def _check_type(leaf: Leaf) -> None:
    readable = [*(name for name in _TYPES if name != "lhotse"), "lhotse_as_conversation", "group"]
    advice = f"Choose from: {', '.join(readable)}."
    if leaf.type == "lhotse" and leaf.section.get("type") and leaf.converter_tags is None:
        advice = "To read each cut as its audio and a reply, write type: lhotse_as_conversation."
    elif leaf.type in _TYPES:
        return
    found = (
        f"the type {quote(leaf.type)}, which tokenloom does not read" if leaf.type else "no type"
    )
    raise UsageError(f"{leaf.section.place or 'The config'} has {found}. {advice}")


def _speech_options(leaf: Leaf, usual_tag: str) -> dict[str, Any]:
    section, tags = leaf.section, leaf.tags | (leaf.converter_tags or {})
    least, most = (section.nearest(key, float, -1) for key in ("min_duration", "max_duration"))
    return {
        "audio_tag": section.nearest("audio_locator_tag", str, usual_tag),
        "audio_frame": section.nearest("token_equivalent_duration", float),
        "system_prompt": tags.get("system_prompt"),
        "audio_context": tags.get("context"),
        # NeMo writes "no limit" as -1 and as infinity.
        "min_duration": least if least > 0 else None,
        "max_duration": most if 0 <= most < math.inf else None,
    }


def _buckets(leaf: Leaf, stated: dict[str, Any]) -> Iterator[Part]:
    """From `[a, b]`, `[[a], [b]]` or `[[a, 3], [b, 1]]`, each with its own tars.

    Without weights NeMo draws from each by its size, which is to join them.
    """
    section, place = leaf.section, leaf.section.place_of("manifest_filepath")
    listed = section.get("manifest_filepath", list[str | list[str | Amount]])
    entries = [[each] if isinstance(each, str) else each for each in listed]
    shapes = {tuple(map(type, each)) for each in entries}
    if shapes not in ({(str,)}, {(str, float)}):
        raise UsageError(f"{place} must list paths alone, or each as [path, weight].")
    tars = stated["audio_tars"]
    if tars is None or isinstance(tars, str):
        tars = [tars] * len(entries)
    if not isinstance(tars, list) or len(tars) != len(entries):
        raise UsageError(f"{place} lists {plural(len(entries), 'manifest')}. List tars for each.")
    is_weighted = len(entries[0]) == 2
    shares = [leaf.share] * len(entries)
    if is_weighted:
        shares = shares_of([float(weight) for _, weight in entries], leaf.share)
    for number, (entry, own, share) in enumerate(zip(entries, tars, shares, strict=True)):
        source = stated | {"path": entry[0], "audio_tars": own}
        yield Part(source, share, continues=number > 0 and not is_weighted)


def _from_own_file(source: dict[str, Any], section: Section) -> dict[str, Any]:
    """The paths of an included file may be relative to it, and not to the config."""
    *_, top = section.outwards()
    folder = section.file.parent
    if section.file == top.file or not names_files(str(folder / as_list(source["path"])[0])):
        return source
    paths = {
        key: [str(folder / name) for name in as_list(source[key])]
        for key in _PATHS
        if key in source
    }
    return source | {key: own[0] if len(own) == 1 else own for key, own in paths.items()}
