"""From a tokenizer's files to the class that runs them."""

from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.files import DEFINITION, LANGUAGES, SMILES_VOCABULARY, fetch
from tokenloom.tokenizers.joined import JoinedTokenizer


def load_tokenizer(tokenizer: object) -> Tokenizer:
    """Load a hub name, a folder, a tokenizer file, `mistral:VERSION` or a tokenizer object."""
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    files = fetch(tokenizer)
    if LANGUAGES in files.files:
        return JoinedTokenizer(files, load_tokenizer)
    if DEFINITION in files.files:
        from tokenloom.tokenizers.json_tokenizer import JsonTokenizer

        return JsonTokenizer(files)
    if "tokenizer_config.json" not in files.files and SMILES_VOCABULARY in files.files:
        from tokenloom.tokenizers.smiles import SmilesTokenizer

        return SmilesTokenizer(files)
    if "tokenizer_config.json" not in files.files and files.mistral:
        from tokenloom.tokenizers.mistral import MistralTokenizer

        return MistralTokenizer(files)
    from tokenloom.tokenizers.python_tokenizer import PythonTokenizer

    return PythonTokenizer(files)
