"""What a model trained on a store needs at inference, worked out from how the store was built."""

from __future__ import annotations

from tokenloom.chat.choosing import chat_encoder
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.templated import TemplatedChatEncoder
from tokenloom.chat.templates.template import BUILT_IN
from tokenloom.core.options import checked, declared_in
from tokenloom.store.manifest import Manifest
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.saving import TEMPLATE_FILES, Prompting


def prompting_of(tokenizer: Tokenizer, manifest: Manifest) -> Prompting:
    built = manifest.options
    if not manifest.template:
        stop = built.get("stop_token")
        return Prompting(stops=[tokenizer.single_id(stop)] if stop else [])
    declared = declared_in(ChatOptions)
    options = checked({name: built[name] for name in declared if name in built}, declared)
    if options["chat_template"] not in (None, *BUILT_IN):
        # Its file may have changed or gone, but the store has a copy.
        options["chat_template"] = tokenizer.files.files[TEMPLATE_FILES["default"]].decode()
    encoder = chat_encoder(tokenizer, options)
    return encoder.prompting() if isinstance(encoder, TemplatedChatEncoder) else Prompting()
