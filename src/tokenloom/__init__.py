"""Raw examples in, exactly labelled training batches out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from tokenloom import molecules as molecules
    from tokenloom import objectives as objectives
    from tokenloom.building.build import build as build
    from tokenloom.building.encoder import Encoder as Encoder
    from tokenloom.chat.messages import Conversation as Conversation
    from tokenloom.chat.messages import Message as Message
    from tokenloom.chat.messages import ToolCall as ToolCall
    from tokenloom.core.errors import BadRecord as BadRecord
    from tokenloom.core.errors import DataError as DataError
    from tokenloom.core.errors import Finding as Finding
    from tokenloom.core.errors import TokenloomError as TokenloomError
    from tokenloom.core.errors import TokenloomWarning as TokenloomWarning
    from tokenloom.core.errors import UsageError as UsageError
    from tokenloom.core.examples import Examples as Examples
    from tokenloom.core.options import Option as Option
    from tokenloom.core.records import Dialect as Dialect
    from tokenloom.core.records import Record as Record
    from tokenloom.core.registry import register as register
    from tokenloom.core.schema import Field as Field
    from tokenloom.core.spec import Container as Container
    from tokenloom.core.spec import TaskSpec as TaskSpec
    from tokenloom.curation.select import select as select
    from tokenloom.integrations.convert import convert as convert
    from tokenloom.integrations.export import export as export
    from tokenloom.loader.loader import Loader as Loader
    from tokenloom.recipes.checking import check as check
    from tokenloom.recipes.loading import from_recipe as from_recipe
    from tokenloom.recipes.planning import plan as plan
    from tokenloom.records.stream import read as read
    from tokenloom.scoring.run import Run as Run
    from tokenloom.scoring.run import open_run as open_run
    from tokenloom.scoring.score import score as score
    from tokenloom.store.store import Store as Store
    from tokenloom.store.store import open as open
    from tokenloom.store.verifying import prune as prune
    from tokenloom.store.verifying import verify as verify
    from tokenloom.tasks.cloze.records import Cloze as Cloze
    from tokenloom.tasks.custom import register_dialect as register_dialect
    from tokenloom.tasks.custom import register_task as register_task
    from tokenloom.tasks.molecules.records import Molecule as Molecule
    from tokenloom.tasks.tagging.records import Sentence as Sentence
    from tokenloom.tasks.text.records import Document as Document
    from tokenloom.training.batch import Batch as Batch
    from tokenloom.training.trials import check_packing as check_packing

# Imported on first use, so that `tokenloom --help` does not wait for NumPy and Arrow.
_EXPORTS = {
    "building.build": ["build"],
    "building.encoder": ["Encoder"],
    "chat.messages": ["Conversation", "Message", "ToolCall"],
    "core.errors": [
        "BadRecord",
        "DataError",
        "Finding",
        "TokenloomError",
        "TokenloomWarning",
        "UsageError",
    ],
    "core.examples": ["Examples"],
    "core.options": ["Option"],
    "core.records": ["Dialect", "Record"],
    "core.registry": ["register"],
    "core.schema": ["Field"],
    "core.spec": ["Container", "TaskSpec"],
    "curation.select": ["select"],
    "integrations.convert": ["convert"],
    "integrations.export": ["export"],
    "loader.loader": ["Loader"],
    "recipes.checking": ["check"],
    "recipes.loading": ["from_recipe"],
    "recipes.planning": ["plan"],
    "records.stream": ["read"],
    "scoring.run": ["Run", "open_run"],
    "scoring.score": ["score"],
    "store.store": ["Store", "open"],
    "store.verifying": ["prune", "verify"],
    "tasks.cloze.records": ["Cloze"],
    "tasks.custom": ["register_dialect", "register_task"],
    "tasks.molecules.records": ["Molecule"],
    "tasks.tagging.records": ["Sentence"],
    "tasks.text.records": ["Document"],
    "training.batch": ["Batch"],
    "training.trials": ["check_packing"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("molecules", "objectives", "options"):
        return import_module(f"tokenloom.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
    return getattr(import_module(f"tokenloom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
