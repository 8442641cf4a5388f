"""Conversations. Only replies get labels, each after the very context that it has at inference.

`layout` is the rule, and the place to start reading. `skeletons` makes it fast.
"""

from tokenloom.errors import UsageError
from tokenloom.options import Options
from tokenloom.tasks.chat.base import ChatTask
from tokenloom.tasks.chat.mistral import MistralChatTask
from tokenloom.tasks.chat.templated import TemplatedChatTask
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.mistral import MistralTokenizer


def chat_task(tokenizer: Tokenizer, options: Options) -> ChatTask:
    if isinstance(tokenizer.main, MistralTokenizer):
        return MistralChatTask(tokenizer.main, options)
    return TemplatedChatTask(tokenizer.main, options)


def templated_chat_task(tokenizer: Tokenizer, options: Options) -> TemplatedChatTask:
    """For a task that inserts ids of its own."""
    if not isinstance(task := chat_task(tokenizer, options), TemplatedChatTask):
        raise UsageError(f"That needs a chat template, which {tokenizer.name} does not use.")
    return task
