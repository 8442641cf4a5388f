"""The options of a build. Each is a Python keyword and, with dashes, a flag."""

from __future__ import annotations

import dataclasses
import datetime
import difflib
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tokenloom.errors import TokenloomWarning, UsageError, quote

Stage = Literal["read", "encode", "run"]


_ALSO_FOR_READING = {
    "on_error",
    "skip_damaged_files",
    "shard_bytes",
    "labels",
    "tag_scheme",
    "prompts",
    "seed",
}
_CHANGING_RECORDS = {
    "limit",
    "dedupe",
    "max_length",
    "only_last",
    "drop_missing",
    "drop_mixtures",
    "validate",
    "canonical",
}


def option(stage: Stage, help: str, default: Any = None, *, metavar: str | None = None) -> Any:
    """Options of the "run" stage say how to work, and never change a shard."""
    return field(default=default, metadata={"stage": stage, "help": help, "metavar": metavar})


@dataclass(frozen=True, kw_only=True)
class Options:
    task: str | None = option("read", "What the records are for. Detected by default.")
    columns: Mapping[str, str] | None = option(
        "read", "Read a key under another name, as in text=body.", metavar="OURS=THEIRS"
    )
    text_unit: Literal["line", "paragraph", "file"] = option(
        "read", "What makes one document in a text file.", "line"
    )
    encoding: str | None = option("read", "That of text files. By default UTF-8, or as marked.")
    sheet: str | None = option("read", "The sheet to read in a workbook that has several.")
    reply: Literal["chosen"] | None = option("read", "Train on preference data's good answers.")
    target: Sequence[str] | None = option("read", "Pairs: the files that translate the sources.")
    questions: str | None = option("read", "Pairs: a file of lines, one to put before each source.")
    audio_tars: Sequence[str] | None = option("read", "Speech: the tar shards of the manifests.")
    audio_frame: float = option("read", "Speech: the seconds of audio in one slot.", 0.08)
    on_error: Literal["fail", "skip"] = option(
        "run", "Fail after listing every bad record, or build the rest.", "fail"
    )

    skip_damaged_files: bool = option(
        "run", "Leave out, whole, any file that is damaged. Each is then read twice.", False
    )
    chat_template: str | None = option(
        "encode",
        "A Jinja file, one of the tokenizer's named templates, or a built-in one: "
        "plain, chatml, llama2, llama3, mistral, gemma.",
    )
    template_args: Mapping[str, Any] | None = option(
        "encode", "Variables for the template, as JSON or as pairs.", metavar="NAME=VALUE"
    )
    template_date: str = option("encode", "The day that a template takes for today.", "2025-01-01")
    history: Literal["split", "joined"] = option(
        "encode", "Where a template rewrites history: start a new example, or keep one.", "split"
    )
    special_tokens: Literal["text", "parse"] = option(
        "encode", "How to encode a special token that is spelled inside a message.", "text"
    )
    stop_token: str | None = option("encode", "The token that ends a reply. Found by default.")
    only_last: Literal["always", "with-tools"] | None = option(
        "encode", "Train only the last reply: of every conversation, or of those with tools."
    )
    prompts: bool = option(
        "encode", "Build for generation: a conversation may end without a reply.", False
    )
    as_reply: bool = option("encode", "Render each document as an assistant turn.", False)
    labels: Sequence[str] | None = option(
        "encode", "Tagging: label names in order, a file of them, or a store whose ids to share."
    )
    label_pieces: Literal["first", "all"] = option(
        "encode", "Tagging: which of a word's pieces take its label.", "first"
    )
    tag_scheme: Literal["iob1", "iob2", "bioes", "plain"] | None = option(
        "encode", "Tagging: how the tags are written. Detected by default."
    )
    layout: Literal["chat", "seq2seq"] = option(
        "encode",
        "Pairs: a turn and its reply, or an encoder's input and a decoder's labels.",
        "chat",
    )
    source_lang: str | None = option("encode", "Pairs: the language of the sources.")
    target_lang: str | None = option("encode", "Pairs: the language of the targets.")
    questions_lang: str | None = option("encode", "Pairs: the questions', if not the sources'.")
    language: str | None = option("encode", "Text: the language of the documents.")
    audio_tag: str | None = option("encode", "Speech: the token that fills a clip's slots.")
    audio_start: str | None = option("encode", "Speech: a marker to put before the slots.")
    audio_end: str | None = option("encode", "Speech: a marker to put after them.")
    context: Sequence[str] | None = option(
        "encode", "Molecules: a column to keep with each example. Repeatable.", metavar="COLUMN"
    )
    decimal: Literal["point", "comma"] | None = option(
        "encode", "Molecules: the decimal mark of numbers. Detected by default."
    )
    drop_missing: bool = option("encode", "Molecules: leave out rows that lack a value.", False)
    drop_mixtures: bool = option("encode", "Molecules: leave out SMILES with a dot.", False)
    validate: bool = option("encode", "Molecules: reject what RDKit cannot parse.", False)
    canonical: bool = option("encode", "Molecules: rewrite as RDKit's canonical SMILES.", False)
    fragments: Literal["brics", "scaffold"] | None = option(
        "encode", "Molecules: find each one's fragments now, for the loader to draw from."
    )
    dedupe: bool = option(
        "encode", "Keep the first of equal records. Molecules compare as canonical SMILES.", False
    )
    limit: int | None = option("encode", "Take a random sample of this many records.")
    seed: int = option("encode", "The seed of that sample, and of the choice of questions.", 0)
    max_length: int | None = option("encode", "Fit examples into this many tokens.")

    workers: int | None = option("run", "Worker processes. By default one a core, up to 16.")
    executor: Literal["local", "ray"] = option("run", "Where the workers run.", "local")
    ray_address: str | None = option("run", "The Ray cluster. By default, a running or a new one.")
    shard_bytes: int = option("run", "Bytes of input that make one shard.", 8 << 20)

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(Options).items():
            _check_type(name, getattr(self, name), hint)
        for name, least in (("max_length", 2), ("limit", 1), ("workers", 1), ("shard_bytes", 1)):
            if (value := getattr(self, name)) is not None and value < least:
                raise UsageError(f"{name} must be {least} or more, not {value}.")
        if not 0 < self.audio_frame < 1e6:
            raise UsageError(f"audio_frame must be above 0 seconds, not {self.audio_frame}.")
        try:
            b"\0\0\0\0".decode(self.encoding or "utf-8", "ignore")
        except (LookupError, ValueError):
            advice = "Name one such as utf-8, cp1252 or shift_jis."
            raise UsageError(f"Unknown encoding {quote(self.encoding)}. {advice}") from None
        if not all(isinstance(name, str | int) for name in (self.columns or {}).values()):
            raise UsageError(f"columns maps names to names, not {quote(self.columns)}.")
        if self.ray_address and self.executor != "ray":
            raise UsageError("ray_address goes with --executor ray.")
        if self.questions and not self.target:
            raise UsageError("questions go before the sources of pairs, which need a target.")
        try:
            datetime.datetime.fromisoformat(self.template_date)
        except ValueError:
            raise UsageError(
                f"template_date must be written as 2025-01-31, not {self.template_date!r}."
            ) from None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Options:
        check_names(keywords, [entry.name for entry in dataclasses.fields(cls)], "option")
        given: dict[str, Any] = {
            name: str(value) if isinstance(value, os.PathLike | datetime.date) else value
            for name, value in keywords.items()
            if value is not None
        }
        for name in given.keys() & {"target", "audio_tars", "context"}:
            listed = given[name] if isinstance(given[name], list | tuple) else [given[name]]
            given[name] = [str(path) for path in listed]
        if isinstance(given.get("audio_frame"), int):
            given["audio_frame"] = float(given["audio_frame"])
        if "labels" in given:
            given["labels"] = _label_names(given["labels"])
        return cls(**given)

    def require_reading_only(self, command: str) -> None:
        """For a command that reads records and makes no examples of them."""
        given = [
            entry.name
            for entry in dataclasses.fields(self)
            if entry.metadata["stage"] != "read"
            and entry.name not in _ALSO_FOR_READING
            and getattr(self, entry.name) != entry.default
        ]
        if refused := [name for name in given if name in _CHANGING_RECORDS]:
            raise UsageError(f"{refused[0]} is for build. {command} gives every record as it is.")
        if given:
            message = (
                f"These are options of build, which {command} does not use: {', '.join(given)}."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=3)

    def shaping(self) -> dict[str, Any]:
        """The options that decide what a shard holds."""
        return {
            entry.name: getattr(self, entry.name)
            for entry in dataclasses.fields(self)
            if entry.metadata["stage"] != "run"
        }


def check_names(given: Iterable[object], known: Iterable[str], kind: str) -> None:
    """Refuse a name that is not known, suggesting the nearest."""
    known = list(known)
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(str(name), known, n=1)
            advice = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."
            raise UsageError(f"Unknown {kind} {quote(name)}. {advice}")


def _label_names(labels: Any) -> list[str]:
    """From a list, names with commas between, a file of one a line, or a store or its path."""
    names = getattr(labels, "label_names", labels)
    if isinstance(labels, str):
        try:
            if (manifest := Path(labels, "manifest.json")).is_file():
                names = json.loads(manifest.read_bytes())["label_names"]
            else:
                lines = Path(labels).read_text("utf-8-sig").splitlines()
                names = [line.strip() for line in lines if line.strip()]
        except (OSError, ValueError, KeyError):
            names = [name.strip() for name in labels.split(",")]
    listed = list(names) if isinstance(names, Iterable) else []
    if not all(isinstance(name, str) for name in listed) or not 2 <= len(set(listed)) == len(
        listed
    ):
        raise UsageError(f"labels takes different names, or a tagging store, not {quote(labels)}.")
    return listed


def _check_type(name: str, value: object, hint: Any) -> None:
    if type(None) in get_args(hint):
        if value is None:
            return
        hint = get_args(hint)[0]
    if get_origin(hint) is Literal:
        check_names([value], get_args(hint), f"{name} value")
    elif not isinstance(value, expected := get_origin(hint) or hint):
        raise UsageError(f"{name} takes a value of type {expected.__name__}, not {quote(value)}.")
