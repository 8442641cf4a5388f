"""What a model trained on a store needs at inference, worked out from how the store was built."""

from __future__ import annotations

import re

from tokenloom.chat.choosing import chat_encoder
from tokenloom.chat.encoder import ChatEncoder
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.templated import TemplatedChatEncoder
from tokenloom.chat.templates.template import BUILT_IN
from tokenloom.core.log import Log
from tokenloom.core.options import checked, declared_in
from tokenloom.store.manifest import Manifest
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.saving import TEMPLATE_FILES, Prompting


def prompting_of(tokenizer: Tokenizer, manifest: Manifest) -> Prompting:
    if not manifest.template:
        stop = manifest.options.get("stop_token")
        return Prompting(stops=[tokenizer.single_id(stop)] if stop else [])
    encoder = _encoder_of(tokenizer, manifest)
    return encoder.prompting() if isinstance(encoder, TemplatedChatEncoder) else Prompting()


def turn_opening(tokenizer: Tokenizer, manifest: Manifest) -> str:
    """What comes before both a first and a second question. Empty if the template will not say."""
    words = "aardvark", "bobcat", "cicada", "dormouse"
    probe = Conversation(
        [Message("assistant" if n % 2 else "user", own) for n, own in enumerate(words)]
    )
    examples = _encoder_of(tokenizer, manifest).encode([probe], Log(""))
    text = tokenizer.decode(examples.ids[len(examples) - 1]) if len(examples) else ""
    if len(between := re.split("|".join(words), text)) != len(words) + 1:
        return ""
    endings = (between[2][start:] for start in range(len(between[2]) + 1))
    return next(filter(between[0].endswith, endings)).strip()


def _encoder_of(tokenizer: Tokenizer, manifest: Manifest) -> ChatEncoder:
    built, declared = manifest.options, declared_in(ChatOptions)
    options = checked({name: built[name] for name in declared if name in built}, declared)
    if options["chat_template"] not in (None, *BUILT_IN):
        # Its file may have changed or gone, but the store has a copy.
        options["chat_template"] = tokenizer.files.files[TEMPLATE_FILES["default"]].decode()
    return chat_encoder(tokenizer, options)
