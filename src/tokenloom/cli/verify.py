import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import print_json, say
from tokenloom.core.errors import plural


def verify(store: StorePath, as_json: AsJson = False) -> None:
    """Check every file of a store against its checksum."""
    counts = tokenloom.verify(store)
    say(f"{store} is intact: {plural(counts['files'], 'file')}, {counts['bytes'] / 1e6:,.1f} MB.")
    if as_json:
        print_json(counts, ())
