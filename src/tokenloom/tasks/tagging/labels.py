"""The tag scheme and the label names, which depend on the whole input."""

from collections import Counter
from collections.abc import Sequence

from tokenloom.core.errors import BadRecord, quote
from tokenloom.tasks.tagging.options import TaggingOptions
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import OUTSIDE, Scheme, continues, names_for, split_tag

# No tag holds a line end, so these cannot clash with the tags that are counted beside them.
_OPENED_BY_B, _OPENED_BY_I = "\nB", "\nI"


def survey(sentences: Sequence[Sentence]) -> Counter[str]:
    seen: Counter[str] = Counter()
    for sentence in sentences:
        tags = sentence.tags
        seen.update(tags)
        for before, tag in zip([OUTSIDE, *tags], tags, strict=False):
            if tag[:2] in ("B-", "I-") and not continues(before, tag):
                seen[f"\n{tag[0]}"] += 1
    return seen


def settle(seen: Counter[str], options: TaggingOptions) -> TaggingOptions:
    tags = [tag for tag in seen if tag not in (_OPENED_BY_B, _OPENED_BY_I)]
    prefixes = {split_tag(tag)[0] for tag in tags}
    scheme: Scheme = "iob2"
    if prefixes & {"E", "S"}:
        scheme = "bioes"
    elif seen[_OPENED_BY_I] and not seen[_OPENED_BY_B]:
        scheme = "iob1"
    elif prefixes <= {"", OUTSIDE}:
        scheme = "plain"
    scheme = options["tag_scheme"] or scheme
    return {**options, "tag_scheme": scheme, "labels": options["labels"] or names_for(tags, scheme)}


def unknown_label(tag: str, labels: Sequence[str]) -> BadRecord:
    cause = f"They are {quote(list(labels), 200)}."
    return BadRecord("unknown-label", f"the tag {quote(tag)} is not among --labels", cause)
