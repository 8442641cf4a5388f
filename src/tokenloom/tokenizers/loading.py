"""From a tokenizer's files to the class that runs them."""

from collections.abc import Iterable

from tokenloom.core import registry
from tokenloom.core.spec import TaskSpec
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.fetching import fetch
from tokenloom.tokenizers.files import DEFINITION, LANGUAGES
from tokenloom.tokenizers.joined import JoinedTokenizer


def load_tokenizer(tokenizer: object, specs: Iterable[TaskSpec] | None = None) -> Tokenizer:
    """Load a hub name, a folder, a tokenizer file, `mistral:VERSION` or a tokenizer object.

    `specs` are the tasks whose own kinds of tokenizer to know, and by default all.
    """
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    files = fetch(tokenizer)
    if LANGUAGES in files.files:
        return JoinedTokenizer(files, load_tokenizer)
    if DEFINITION in files.files:
        from tokenloom.tokenizers.json_tokenizer import JsonTokenizer

        return JsonTokenizer(files)
    for spec in registry.specs().values() if specs is None else specs:
        for kind in spec.tokenizers:
            if "tokenizer_config.json" not in files.files and kind.file in files.files:
                own: Tokenizer = kind.load(files)
                return own
    if "tokenizer_config.json" not in files.files and files.mistral:
        from tokenloom.tokenizers.mistral import MistralTokenizer

        return MistralTokenizer(files)
    from tokenloom.tokenizers.python_tokenizer import PythonTokenizer

    return PythonTokenizer(files)
