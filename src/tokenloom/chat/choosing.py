"""Which encoder a tokenizer's conversations need."""

from tokenloom.chat.encoder import ChatEncoder
from tokenloom.chat.mistral.encoder import MistralChatEncoder
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.templated import TemplatedChatEncoder
from tokenloom.core.errors import UsageError
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.mistral import MistralTokenizer


def chat_encoder(tokenizer: Tokenizer, options: ChatOptions) -> ChatEncoder:
    if isinstance(tokenizer.main, MistralTokenizer):
        return MistralChatEncoder(tokenizer.main, options)
    return TemplatedChatEncoder(tokenizer.main, options)


def templated_chat_encoder(tokenizer: Tokenizer, options: ChatOptions) -> TemplatedChatEncoder:
    """For a task that inserts ids of its own."""
    if not isinstance(encoder := chat_encoder(tokenizer, options), TemplatedChatEncoder):
        raise UsageError(f"That needs a chat template, which {tokenizer.name} does not use.")
    return encoder
