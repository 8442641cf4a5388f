"""Conversations. Only replies get labels, each after the very context that it has at inference.

`layout` is the rule, and the place to start reading. `skeletons` makes it fast.
"""

from tokenloom.options import Options
from tokenloom.tasks.base import Task
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.mistral import MistralTokenizer


def chat_task(tokenizer: Tokenizer, options: Options) -> Task:
    if isinstance(tokenizer, MistralTokenizer):
        from tokenloom.tasks.chat.mistral import MistralChatTask

        return MistralChatTask(tokenizer, options)
    from tokenloom.tasks.chat.templated import TemplatedChatTask

    return TemplatedChatTask(tokenizer, options)
