"""Tagged sentences, written as `Marta/B-PER moved`."""

import re

NER = "dslim/bert-base-NER"


def conll(sentences):
    def line(word):
        return "\t".join(word.split("/")) if re.search("/[BI]-", word) else f"{word}\tO"

    return "".join("\n".join(map(line, each.split())) + "\n\n" for each in sentences)


def is_well_formed(tags):
    pairs = zip(["O", *tags], tags, strict=False)
    return all(before[2:] == tag[2:] for before, tag in pairs if tag.startswith("I-"))
