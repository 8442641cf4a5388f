import tokenloom
from tokenloom.cli.flags import AsJson, StorePath
from tokenloom.cli.output import print_json, say
from tokenloom.core.errors import plural


def prune(store: StorePath, as_json: AsJson = False) -> None:
    """Remove what earlier builds left in a remote store, once nothing uses it."""
    removed = tokenloom.prune(store)
    say(f"Removed {plural(removed, 'file')} from {store}.")
    if as_json:
        print_json({"removed": removed})
