"""The chat task for a tokenizer with a Jinja template."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from tokenloom.arrays import Ragged
from tokenloom.errors import BadRecord, UsageError
from tokenloom.examples import Examples
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.records.types import Conversation
from tokenloom.tasks.chat.base import ChatTask
from tokenloom.tasks.chat.insertions import Insertions
from tokenloom.tasks.chat.labeller import Labelled, label
from tokenloom.tasks.chat.profile import Profile
from tokenloom.tasks.chat.skeletons import Skeletons
from tokenloom.tasks.framing import frame
from tokenloom.tokenizers.base import Tokenizer, finder_of
from tokenloom.tokenizers.boundaries import mask_tokens
from tokenloom.tokenizers.escapes import Escapes
from tokenloom.tokenizers.templates.template import BUILT_IN, Template, built_in, choose_templates


@dataclass
class _Texts:
    """Labelled texts that wait to be encoded together."""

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
        ids = tokenizer.encode(texts)
        mask = mask_tokens(tokenizer, texts, ids, Ragged.from_lists(spans, np.int64))
        if insertions:
            token = tokenizer.special[insertions.token]
            ids, mask, made = insertions.fill(ids, mask, token, [each[2] for each in standing])
            shifted = [[[number, at + len(bos)] for number, at in own] for own in made]
            columns = {"inserted": pa.array(shifted, pa.list_(pa.list_(pa.int64())))}
        mask = frame(Ragged(mask, ids.offsets), [False] * len(bos), []).values
        return Examples(frame(ids, bos, []), mask, np.array(self.records, np.int64), columns)


class TemplatedChatTask(ChatTask):
    def __init__(self, tokenizer: Tokenizer, options: Options) -> None:
        super().__init__(tokenizer, options)
        self._sources = choose_templates(tokenizer, options.chat_template)
        self.has_template = bool(self._sources)
        variables = {**tokenizer.named, **(options.template_args or {})}
        if stop := options.stop_token:
            tokenizer.single_id(stop)
        if not self.has_template:
            variables["eos_token"] = stop or tokenizer.pieces[tokenizer.require_eos()]
        self._templates = {
            name: Template(source, variables, options.template_date)
            for name, source in (self._sources or {"default": built_in("two_field")}).items()
        }
        self._escapes = Escapes(tokenizer)

    @property
    def assets(self) -> dict[str, bytes]:
        files = {
            "default": "chat_template.jinja",
            "tool_use": "additional_chat_templates/tool_use.jinja",
        }
        return {files[name]: source.encode() for name, source in self._sources.items()}

    @cached_property
    def _labellers(self) -> list[tuple[Profile, Skeletons]]:
        """For conversations without tools, and with."""
        parse = self.options.special_tokens == "parse"
        forbidden = None if parse else finder_of(self.tokenizer.special)
        profiles = [
            Profile(t, self.tokenizer, self.options.stop_token) for t in self._templates.values()
        ]
        made = [(profile, Skeletons(profile, self.options, forbidden)) for profile in profiles]
        return [made[0], made[-1]]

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
        plain, escaped = _Texts(), _Texts()
        for number, record in enumerate(records):
            try:
                (texts, remarks), has_escapes = self._label(record, log)
            except BadRecord as reason:
                log.reject(record.line, reason)
                continue
            for text, spans in texts:
                if has_escapes:
                    escaped.add(number, *self._escapes.restore(text, spans))
                else:
                    plain.add(number, text, spans)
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
        if labelled := skeletons.label(messages, tools):
            return labelled, False
        if self.options.special_tokens == "text":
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
