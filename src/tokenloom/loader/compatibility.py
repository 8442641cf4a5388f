"""Whether stores can be trained on together."""

from __future__ import annotations

from tokenloom.core.errors import UsageError
from tokenloom.store.store import Store


def check_compatible(stores: list[Store]) -> None:
    first = stores[0].manifest.tokenizer
    for store in stores:
        if store.manifest.objective != stores[0].manifest.objective:
            raise UsageError(
                f"The labels of {stores[0].name} and {store.name} mean different things, so no one "
                f"loss suits both {stores[0].task} and {store.task}. Give each its own loader."
            )
        if store.label_names != stores[0].label_names:
            raise UsageError(
                f"The labels of {stores[0].name} and {store.name} mean different things. For two "
                "stores of classes, build the second with --labels and the path of the first."
            )
        if (other := store.manifest.tokenizer).digest != first.digest:
            raise UsageError(
                f"The stores have different vocabularies, so an id would mean two things: "
                f"{stores[0].name} was built with {first.name} ({first.size:,} tokens), and "
                f"{store.name} with {other.name} ({other.size:,}). "
                "Build both anew, with one tokenizer."
            )


def mixed_templates(stores: list[Store]) -> str | None:
    """The warning, if the stores would teach two formats."""
    by_template = {each.manifest.template: each for each in stores if each.manifest.template}
    # A built-in template may be spelled otherwise in another release, and renders the same.
    names = {each.manifest.options.get("chat_template") or "" for each in by_template.values()}
    if len(by_template) > 1 and not (len(names) == 1 and names.pop().isalnum()):
        first, second, *_ = by_template.values()
        return (
            f"{first.name} and {second.name} were built with different chat templates, so the "
            "model would learn two formats. Build both with one --chat-template."
        )
    return None
