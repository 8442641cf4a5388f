"""Raw examples in, exactly labelled training batches out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tokenloom import molecules as molecules
    from tokenloom.building.build import build as build
    from tokenloom.building.check import check as check
    from tokenloom.errors import BadRecord as BadRecord
    from tokenloom.errors import DataError as DataError
    from tokenloom.errors import Finding as Finding
    from tokenloom.errors import TokenloomError as TokenloomError
    from tokenloom.errors import TokenloomWarning as TokenloomWarning
    from tokenloom.errors import UsageError as UsageError
    from tokenloom.integrations.convert import convert as convert
    from tokenloom.integrations.export import export as export
    from tokenloom.loader.batch import Batch as Batch
    from tokenloom.loader.loader import Loader as Loader
    from tokenloom.recipes.loading import from_recipe as from_recipe
    from tokenloom.records.dialects import register_dialect as register_dialect
    from tokenloom.records.stream import read as read
    from tokenloom.records.types import Cloze as Cloze
    from tokenloom.records.types import Conversation as Conversation
    from tokenloom.records.types import Document as Document
    from tokenloom.records.types import Message as Message
    from tokenloom.records.types import Molecule as Molecule
    from tokenloom.records.types import Record as Record
    from tokenloom.records.types import Sentence as Sentence
    from tokenloom.records.types import ToolCall as ToolCall
    from tokenloom.scoring.run import Run as Run
    from tokenloom.scoring.run import open_run as open_run
    from tokenloom.scoring.score import score as score
    from tokenloom.store.store import Store as Store
    from tokenloom.store.store import open as open
    from tokenloom.store.verifying import prune as prune
    from tokenloom.store.verifying import verify as verify
    from tokenloom.tasks import register_task as register_task
    from tokenloom.training.trials import check_packing as check_packing

# Imported on first use, so that `tokenloom --help` does not wait for NumPy and Arrow.
_EXPORTS = {
    "building.build": ["build"],
    "building.check": ["check"],
    "errors": [
        "BadRecord",
        "DataError",
        "Finding",
        "TokenloomError",
        "TokenloomWarning",
        "UsageError",
    ],
    "integrations.convert": ["convert"],
    "integrations.export": ["export"],
    "loader.batch": ["Batch"],
    "loader.loader": ["Loader"],
    "recipes.loading": ["from_recipe"],
    "records.dialects": ["register_dialect"],
    "records.stream": ["read"],
    "records.types": [
        "Cloze",
        "Conversation",
        "Document",
        "Message",
        "Molecule",
        "Record",
        "Sentence",
        "ToolCall",
    ],
    "scoring.run": ["Run", "open_run"],
    "scoring.score": ["score"],
    "store.store": ["Store", "open"],
    "store.verifying": ["prune", "verify"],
    "tasks": ["register_task"],
    "training.trials": ["check_packing"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "molecules":
        return import_module("tokenloom.molecules")
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
    return getattr(import_module(f"tokenloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
