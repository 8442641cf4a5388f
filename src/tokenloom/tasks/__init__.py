"""The built-in tasks. Each is a module or package with a `SPEC`, which names all its parts.

A spec is read whenever tokenloom starts, so it leaves NumPy and Arrow to the parts that it names.
"""

from tokenloom.tasks import (
    chat,
    classification,
    cloze,
    molecules,
    pairs,
    preference,
    speech,
    tagging,
    text,
    tokens,
)

BUILT_IN = (
    chat.SPEC,
    text.SPEC,
    tagging.SPEC,
    cloze.SPEC,
    pairs.SPEC,
    speech.SPEC,
    molecules.SPEC,
    classification.SPEC,
    preference.SPEC,
    tokens.SPEC,
)


class BuildOptions(
    chat.ConversationOptions,
    text.TextOptions,
    tagging.TaggingOptions,
    pairs.PairsOptions,
    speech.SpeechOptions,
    molecules.MoleculesOptions,
    total=False,
):
    """Every built-in keyword of `build`, for editors and type checkers."""
