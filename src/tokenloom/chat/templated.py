"""Encoding conversations through a Jinja template."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tokenloom.chat.encoder import ChatEncoder, has_weights, weighted
from tokenloom.chat.insertions import Insertions
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.replies.labeller import Labelled, label
from tokenloom.chat.replies.profile import Profile
from tokenloom.chat.replies.skeletons import Skeletons
from tokenloom.chat.templates.template import BUILT_IN, Template, built_in, choose_templates
from tokenloom.core.arrays import Ragged
from tokenloom.core.errors import BadRecord, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.framing import frame
from tokenloom.core.log import Log
from tokenloom.store.files import checksum
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.boundaries import mask_within
from tokenloom.tokenizers.escapes import Escapes
from tokenloom.tokenizers.patterns import finder_of
from tokenloom.tokenizers.saving import TEMPLATE_FILES, Prompting
from tokenloom.tokenizers.sharing import SharingEncoder

_MOST_VARIANTS = 32


@dataclass
class _Texts:
    """Labelled texts that wait to be encoded together."""

    weights: list[float] | None
    """Each span's, if any is other than 1."""
    texts: list[str] = field(default_factory=list)
    spans: list[list[int]] = field(default_factory=list)
    records: list[int] = field(default_factory=list)

    def add(self, record: int, text: str, spans: list[int]) -> None:
        self.texts.append(text)
        self.spans.append(spans)
        self.records.append(record)

    def encode(
        self, tokenizer: Tokenizer, bos: list[int], insertions: Insertions | None
    ) -> Examples:
        texts, spans, columns = self.texts, self.spans, {}
        if insertions:
            standing = [insertions.stand_in(*each) for each in zip(texts, spans, strict=True)]
            texts, spans = [each[0] for each in standing], [each[1] for each in standing]
        ids, bounds = SharingEncoder(tokenizer).encode(texts, spans, self.records)
        mask = mask_within(bounds, len(ids.values), self.weights)
        if insertions:
            token = tokenizer.special[insertions.token]
            ids, mask, made = insertions.fill(ids, mask, token, [each[2] for each in standing])
            shifted = [[[number, at + len(bos)] for number, at in own] for own in made]
            columns = {"inserted": pa.array(shifted, pa.list_(pa.list_(pa.int64())))}
        mask = frame(Ragged(mask, ids.offsets), [False] * len(bos), []).values
        examples = Examples(frame(ids, bos, []), mask, np.array(self.records, np.int64), columns)
        return examples if self.weights is None else weighted(examples)


class TemplatedChatEncoder(ChatEncoder):
    def __init__(self, tokenizer: Tokenizer, options: ChatOptions) -> None:
        super().__init__(tokenizer, options)
        self._sources = choose_templates(tokenizer, options["chat_template"])
        self.has_template = bool(self._sources)
        if self.has_template:
            self.template = checksum(self._sources["default"].encode())
        is_own = options["chat_template"] not in BUILT_IN and self.has_template
        named = tokenizer.named_for_templates if is_own else tokenizer.named
        variables = {**named, **(options["template_args"] or {})}
        if stop := options["stop_token"]:
            tokenizer.single_id(stop)
        if not self.has_template:
            variables["eos_token"] = stop or tokenizer.pieces[tokenizer.require_eos()]
        self._templates = {
            name: Template(source, variables, options["template_date"])
            for name, source in (self._sources or {"default": built_in("two_field")}).items()
        }
        self._escapes = Escapes(tokenizer)
        self._labeller_with = lru_cache(_MOST_VARIANTS)(self._variant)

    @property
    def assets(self) -> dict[str, bytes]:
        return {TEMPLATE_FILES[name]: source.encode() for name, source in self._sources.items()}

    def prompting(self) -> Prompting:
        sources = {name: template.source for name, template in self._templates.items()}
        variables = {
            name: template.variables.get(name)
            for template in self._templates.values()
            for name in sorted(template.names_read)
        }
        if not self.has_template and (bos := self._bos_text):
            sources["default"] = f"{{{{ {bos!r} }}}}{sources['default']}"
        stops = (stop for profile, _ in self._labellers for stop in profile.stop_ids())
        return Prompting(sources, variables, list(dict.fromkeys(stops)))

    @property
    def _bos_text(self) -> str:
        return "".join(self.tokenizer.pieces[number] for number in self.tokenizer.frame[0])

    def expect(self, size: float) -> None:
        super().expect(size)
        self.tokenizer.widest  # noqa: B018  Worked out once, for forked workers to inherit.

    def slowness(self) -> list[str]:
        untraced = (
            "each conversation is rendered through Jinja, since the chat template does something "
            "to a message that cannot be replayed\n"
            "Such as looping over its characters, or using str.format. Use a template that does "
            "not, with --chat-template."
        )
        return super().slowness() + ([] if self._labellers[0][1].can_trace else [untraced])

    @cached_property
    def _labellers(self) -> list[tuple[Profile, Skeletons]]:
        """For conversations without tools, and with."""
        made = list(map(self._labeller_of, self._templates.values()))
        return [made[0], made[-1]]

    def _labeller_of(self, template: Template) -> tuple[Profile, Skeletons]:
        parse = self.options["special_tokens"] == "parse"
        forbidden = None if parse else finder_of(self.tokenizer.special)
        profile = Profile(template, self.tokenizer, self.options["stop_token"])
        return profile, Skeletons(profile, self.options, forbidden)

    def _variant(self, has_tools: bool, variables: bytes) -> tuple[Profile, Skeletons]:
        """For records with variables of their own, which are given as JSON."""
        usual = self._labellers[has_tools][0].template
        merged = usual.variables | msgspec.json.decode(variables)
        return self._labeller_of(Template(usual.source, merged, usual.date))

    def _own_variables(self, record: Conversation, log: Log) -> dict[str, Any]:
        """Those of the record's variables that the template reads."""
        read = self._labellers[bool(record.tools)][0].template.names_read
        stated = record.template_args or {}
        self.report_dropped([name for name in stated if name not in read], record, log)
        return {name: value for name, value in stated.items() if name in read}

    def encode_with(
        self, insertions: Insertions, records: Sequence[Conversation], log: Log
    ) -> tuple[Examples, list[list[list[int]]]]:
        """The examples, and for each, the number and place of every insertion in it."""
        examples = self.encode(records, log, insertions)
        columns = dict(examples.columns)
        made = columns.pop("inserted").to_pylist()
        return dataclasses.replace(examples, columns=columns), made

    def encode(
        self, records: Sequence[Conversation], log: Log, insertions: Insertions | None = None
    ) -> Examples:
        plain, escaped = (
            (_Texts([]), _Texts([])) if has_weights(records) else (_Texts(None), _Texts(None))
        )
        for number, record in enumerate(records):
            try:
                (texts, remarks, replies), has_escapes = self._label(record, log)
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            for text, spans in texts:
                if has_escapes:
                    escaped.add(number, *self._escapes.restore(text, spans))
                else:
                    plain.add(number, text, spans)
            if (weights := (escaped if has_escapes else plain).weights) is not None:
                weights += [record.messages[reply].weight for own in replies for reply in own]
            for remark, count in remarks.items():
                if remark.tallied:
                    log.tally("warning", remark.code, record.line, remark.message, count)
                else:
                    log.add("warning", remark.code, record.line, remark.message)

        bos = [] if self.has_template else self.tokenizer.frame[0]
        examples = plain.encode(self.tokenizer, bos, insertions)
        if escaped.texts:
            if insertions:
                insertions = dataclasses.replace(
                    insertions, token=self.tokenizer.renamings[insertions.token]
                )
            others = escaped.encode(self.tokenizer.literal_twin, bos, insertions)
            examples = Examples.concatenate([examples, others])
            examples = examples.take(np.argsort(examples.records, kind="stable"))
        return self.finish(examples, records, log)

    def _without_own_frame(self, messages: list[Message]) -> list[Message]:
        """With no template, BOS and EOS are added here, so those that the text spells are not."""
        eos = self._templates["default"].variables["eos_token"]
        messages = [
            replace(messages[0], content=messages[0].content.removeprefix(self._bos_text)),
            *messages[1:],
        ]
        if messages[-1].role == "assistant":
            messages[-1] = replace(messages[-1], content=messages[-1].content.removesuffix(eos))
        return messages

    def _label(self, record: Conversation, log: Log) -> tuple[Labelled, bool]:
        """The record's texts, and whether they hold escapes for special tokens."""
        if not (self.has_template or record.two_field):
            raise UsageError(
                f"The tokenizer {self.tokenizer.name} has no chat template.\n"
                f"Pass --chat-template with a Jinja file, or one of: {', '.join(BUILT_IN)}."
            )
        if not self.has_template and not any(message.content for message in record.messages):
            raise BadRecord("empty-text", "the prompt and the completion are both empty")
        profile, skeletons = self._labellers[bool(record.tools)]
        messages, tools = profile.style.adapt(self.trim(record, log)), record.tools
        as_text, can_splice = self.options["special_tokens"] == "text", True
        if not (self.has_template or as_text):
            messages = self._without_own_frame(messages)
        if record.template_args and (variables := self._own_variables(record, log)):
            hidden = self._escapes.hide(variables) if as_text else variables
            profile, skeletons = self._labeller_with(bool(tools), msgspec.json.encode(hidden))
            can_splice = hidden == variables
        if can_splice and (labelled := skeletons.label(messages, tools)):
            return labelled, False
        if as_text:
            messages, tools = self._escapes.hide((messages, tools))
        labelled = label(profile, profile.template, self.options, messages, tools)
        spelled = next(filter(None, (self._escapes.first_in(t) for t, _ in labelled.texts)), None)
        if spelled:
            log.add(
                "warning",
                "special-token-in-message",
                record.line,
                f"a message spells out the special token {spelled}",
                "It is encoded as text. To make it that token, pass --special-tokens parse.",
            )
        return labelled, bool(spelled)
