"""Saving a tokenizer, so that transformers gives a model the ids that it was trained on."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenloom.tokenizers.files import TokenizerFiles

if TYPE_CHECKING:
    from tokenloom.tokenizers.base import Tokenizer

_CONFIG, _GENERATION = "tokenizer_config.json", "generation_config.json"
TEMPLATE_FILES = {
    "default": "chat_template.jinja",
    "tool_use": "additional_chat_templates/tool_use.jinja",
}
# Each would override what is written here.
_SUPERSEDED = "special_tokens_map.json", "chat_template.json", *TEMPLATE_FILES.values()


@dataclass(frozen=True)
class Prompting:
    """How a model was taught to be prompted, and to stop."""

    templates: Mapping[str, str] = field(default_factory=dict)
    """Their sources, as in `TEMPLATE_FILES`."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """What they were given, of all that they read."""
    stops: Sequence[int] = ()
    """The tokens that end a reply or a document. The usual one is first."""


def save_for_inference(tokenizer: Tokenizer, prompting: Prompting, folder: Path) -> None:
    """The base model's `config.json` is left out, since the trained model has its own."""
    files = {name: data for name, data in tokenizer.files.files.items() if name != "config.json"}
    if _CONFIG in files or tokenizer.portable_files:
        files = _for_transformers(tokenizer, prompting, files)
        for name in _SUPERSEDED:
            (folder / name).unlink(missing_ok=True)
        files.pop(_GENERATION, None)
        if prompting.stops:
            files[_GENERATION] = _as_json(_generation_config(tokenizer, prompting.stops, folder))
    folder.mkdir(parents=True, exist_ok=True)
    TokenizerFiles(tokenizer.name, files).write(folder)


def _for_transformers(
    tokenizer: Tokenizer, prompting: Prompting, files: dict[str, bytes]
) -> dict[str, bytes]:
    named = dict(tokenizer.named)
    if prompting.stops and prompting.stops[0] not in tokenizer.eos_ids:
        stop = tokenizer.pieces[prompting.stops[0]]
        # To name any other would make it special, and so change how text is split.
        named |= {"eos_token": stop} if stop in tokenizer.special else {}
    config = tokenizer.settings | named
    if tokenizer.portable_files:
        # A model's own class may rebuild the tokenizer, and split text otherwise than its file.
        config = {k: v for k, v in config.items() if k not in ("auto_map", "added_tokens_decoder")}
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        files |= tokenizer.portable_files
    files.pop("special_tokens_map.json", None)
    if prompting.templates:
        config.pop("chat_template", None)
        files = {name: data for name, data in files.items() if "chat_template" not in name}
        settings = _settings(prompting.variables, named)
        for name, source in prompting.templates.items():
            files[TEMPLATE_FILES[name]] = (settings + source).encode()
    return files | {_CONFIG: _as_json(config)}


def _settings(variables: Mapping[str, Any], named: Mapping[str, str]) -> str:
    """Lines of Jinja that give a template what it had in training. A caller may still differ."""
    lines = []
    for name, value in variables.items():
        if name in named and value != named[name]:
            lines.append(f"{{% set {name} = {_as_jinja(value)} %}}\n")
        elif name not in named and value is not None:
            own = f"{name} if {name} is defined and {name} is not none"
            lines.append(f"{{% set {name} = {own} else {_as_jinja(value)} %}}\n")
    return "".join(lines)


def _as_jinja(value: Any) -> str:
    """Jinja reads Python's spelling of any JSON value."""
    return repr(json.loads(json.dumps(value)))


def _generation_config(tokenizer: Tokenizer, stops: Sequence[int], folder: Path) -> dict[str, Any]:
    """That of a model which is already in the folder, or else the base model's, with the stops."""
    model = tokenizer.files.json("config.json")
    config = {key: value for key, value in model.items() if key in ("bos_token_id", "pad_token_id")}
    config |= tokenizer.files.json(_GENERATION)
    if (folder / _GENERATION).exists():
        config = json.loads((folder / _GENERATION).read_bytes())
    own = config.get("eos_token_id")
    earlier = tokenizer.eos_ids if own is None else own if isinstance(own, list) else [own]
    config.pop("_from_model_config", None)
    return config | {"eos_token_id": list(dict.fromkeys([*stops, *earlier]))}


def _as_json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode()
