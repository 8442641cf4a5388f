"""Speech conversations. A clip becomes a run of slots, where a model puts its encoder's output."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.chat.choosing import templated_chat_encoder
from tokenloom.chat.insertions import Insertions
from tokenloom.chat.messages import Conversation, Message
from tokenloom.core.errors import Filtered, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.speech import SpeechOptions
from tokenloom.tasks.speech.records import Clip, Spoken
from tokenloom.tokenizers.base import Tokenizer

_WHERE = "rate", "start", "frames", "total", "position", "size"
_CLIP = pa.struct(
    {
        "path": pa.string(),
        "duration": pa.float64(),
        **dict.fromkeys((*_WHERE, "first_slot", "slots"), pa.int64()),
    }
)


class SpeechEncoder(Encoder):
    options: SpeechOptions

    def __init__(self, tokenizer: Tokenizer, options: SpeechOptions) -> None:
        super().__init__(tokenizer, options)
        if not (tag := options["audio_tag"]):
            raise UsageError("Speech needs --audio-tag: the token that fills a clip's slots.")
        if options["special_tokens"] == "parse":
            raise UsageError(
                "Speech cannot parse special tokens: a typed audio tag would be a slot."
            )
        least, most = options["min_duration"], options["max_duration"]
        self._least, self._most = least or 0, math.inf if most is None else most
        if self._least > self._most:
            raise UsageError(f"min_duration={least:g} is above max_duration={most:g}.")
        self._tag = tokenizer.single_id(tag, "audio tag")
        own = tokenizer.main.marking_special(tag)
        self._stand_in = tag if tag in own.special else own.pieces[own.require_eos()]
        self.inner = self._chat = templated_chat_encoder(own, options)
        self.fit, self.template = self._chat.fit, self._chat.template
        clips = Field("clips", pa.list_(_CLIP), "span", span=("first_slot", "slots"))
        self.fields = [*self._chat.fields, Field("id", pa.string()), clips]
        self._markers = [
            own.encode([text or ""])[0] for text in (options["audio_start"], options["audio_end"])
        ]

    def encode(self, records: Sequence[Spoken], log: Log) -> Examples:
        insertions, clips = Insertions(self._stand_in), []

        def spell(said: str | Clip) -> str:
            if isinstance(said, str):
                return said
            # In floating point, 0.56 / 0.08 is a little over 7.
            slots = math.ceil(
                Fraction(str(said.duration)) / Fraction(str(self.options["audio_frame"]))
            )
            clips.append(
                {name: getattr(said, name) for name in ("path", "duration", *_WHERE)}
                | {"slots": slots}
            )
            before, after = self._markers
            trainable = np.repeat([True, False, True], [len(before), slots, len(after)])
            return insertions.add(
                np.concatenate([before, np.full(slots, self._tag), after]), trainable
            )

        prompts = self.options["system_prompt"], self.options["audio_context"]
        kept, conversations = self._within_durations(records, log), []
        for record in (records[number] for number in kept):
            messages = []
            for role, run in groupby(record.prompted(*prompts), key=lambda turn: turn.role):
                turns = list(run)
                content = " ".join(spell(turn.said) for turn in turns)
                messages.append(Message(role, content, weight=turns[0].weight))
            conversations.append(Conversation(messages, line=record.line))
        examples, made = self._chat.encode_with(insertions, conversations, log)
        examples = dataclasses.replace(examples, records=np.array(kept, np.int64)[examples.records])
        lead = len(self._markers[0])
        placed = [[clips[number] | {"first_slot": at + lead} for number, at in own] for own in made]
        columns = {
            **examples.columns,
            "id": pa.array([records[owner].id for owner in examples.records], pa.string()),
            "clips": pa.array(placed, pa.list_(_CLIP)),
        }
        return dataclasses.replace(examples, columns=columns)

    def _within_durations(self, records: Sequence[Spoken], log: Log) -> list[int]:
        """The numbers of those whose clips, together, are neither too short nor too long."""
        kept = []
        for number, record in enumerate(records):
            seconds = round(sum(clip.duration or 0 for clip in record.clips), 9)
            if not record.clips or self._least <= seconds <= self._most:
                kept.append(number)
            else:
                limit = "--min-duration" if seconds < self._least else "--max-duration"
                message = f"left out by {limit}: it has {seconds:g} s of audio"
                log.reject(record.line, Filtered("duration-out-of-range", message))
        return kept
