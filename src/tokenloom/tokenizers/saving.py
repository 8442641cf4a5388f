"""Saving a tokenizer, so that transformers gives a model the ids that it was trained on."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenloom.core.errors import UsageError
from tokenloom.tokenizers.configured import stated_tokens
from tokenloom.tokenizers.files import TokenizerFiles, read_folder

if TYPE_CHECKING:
    from tokenloom.tokenizers.base import Tokenizer

_CONFIG, _GENERATION = "tokenizer_config.json", "generation_config.json"
TEMPLATE_FILES = {
    "default": "chat_template.jinja",
    "tool_use": "additional_chat_templates/tool_use.jinja",
}
_OLD_CONFIG, _OLD_TEMPLATE = "special_tokens_map.json", "chat_template.json"
# A user's choices, which change no id.
_PREFERENCES = "padding_side", "truncation_side", "model_max_length", "model_input_names"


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
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Name the folder to save the tokenizer in.")
    files = {name: data for name, data in tokenizer.files.files.items() if name != "config.json"}
    if _CONFIG in files or tokenizer.portable_files:
        config = _config(tokenizer, prompting.stops, _read(folder / _CONFIG))
        superseded = [_OLD_CONFIG]
        if prompting.templates:
            superseded += [_OLD_TEMPLATE, *TEMPLATE_FILES.values()]
        if prompting.templates or (folder / TEMPLATE_FILES["default"]).exists():
            config.pop("chat_template", None)
            files = {name: data for name, data in files.items() if "chat_template" not in name}
        for name in superseded:
            (folder / name).unlink(missing_ok=True)
        files = {
            name: data for name, data in files.items() if name not in (_OLD_CONFIG, _GENERATION)
        }
        files |= tokenizer.portable_files | {_CONFIG: _as_json(config)}
        preamble = _preamble(prompting.variables, stated_tokens(config))
        for name, source in prompting.templates.items():
            files[TEMPLATE_FILES[name]] = (preamble + source).encode()
        if prompting.stops:
            files[_GENERATION] = _as_json(_generation_config(tokenizer, prompting.stops, folder))
    TokenizerFiles(tokenizer.name, files).write(folder)


def _config(tokenizer: Tokenizer, stops: Sequence[int], earlier: dict[str, Any]) -> dict[str, Any]:
    """`earlier` is that of a tokenizer which was saved in the folder before."""
    config = dict(tokenizer.settings)
    # A model's own class may rebuild the tokenizer, and split text otherwise than its file. But an
    # encoder, which closes each text, needs its class for its token types.
    if tokenizer.portable_files and not tokenizer.frame[1]:
        config = {k: v for k, v in config.items() if k not in ("auto_map", "added_tokens_decoder")}
        config |= tokenizer.named | {"tokenizer_class": "PreTrainedTokenizerFast"}
    elif "tokenizer_class" in earlier:
        config.setdefault("tokenizer_class", earlier["tokenizer_class"])
    config |= {key: value for key, value in earlier.items() if key in _PREFERENCES}
    # To name a token that is not special would make it so, and change how text is split.
    named = stated_tokens(earlier)
    if stops and stops[0] not in tokenizer.eos_ids:
        named["eos_token"] = tokenizer.pieces[stops[0]]
    return config | {role: token for role, token in named.items() if token in tokenizer.special}


def _preamble(variables: Mapping[str, Any], named: Mapping[str, str]) -> str:
    """Lines of Jinja that give a template what it had in training. A caller may still differ."""
    lines = []
    for name, value in variables.items():
        if name in named and value != named[name]:
            lines.append(f"{{% set {name} = {_as_jinja(value or '')} %}}\n")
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
    config = _read(folder / _GENERATION) or config
    own = config.get("eos_token_id")
    earlier = tokenizer.eos_ids if own is None else own if isinstance(own, list) else [own]
    config.pop("_from_model_config", None)
    return config | {"eos_token_id": list(dict.fromkeys([*stops, *earlier]))}


def _read(file: Path) -> dict[str, Any]:
    return TokenizerFiles(str(file.parent), read_folder(file.parent, file.name)).json(file.name)


def _as_json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode()
