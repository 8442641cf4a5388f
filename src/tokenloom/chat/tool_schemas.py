"""Whether a tool's definition is valid, by the two rules of mistral-common's validator."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import msgspec

from tokenloom.core.errors import quote

CODES = "invalid-tool-name", "invalid-tool-schema"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def faults_of(function: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each fault's code and message."""
    name, parameters = quote(function["name"]), function.get("parameters")
    if not _NAME.fullmatch(function["name"]):
        advice = "mistral-common refuses it. Use up to 64 letters, digits, _ and -."
        yield "invalid-tool-name", f"the tool {name} has a name that is not portable\n{advice}"
    if parameters and jsonschema() and (fault := _schema_fault(msgspec.json.encode(parameters))):
        yield "invalid-tool-schema", f"the parameters of {name} are not a JSON Schema\n{fault}"


@cache
def jsonschema() -> Any:
    """The package, which comes with mistral-common, or None."""
    try:
        return import_module("jsonschema")
    except ImportError:
        return None


@lru_cache(4096)  # A check takes about a millisecond, and records repeat their tools.
def _schema_fault(schema: bytes) -> str | None:
    try:
        jsonschema().Draft7Validator.check_schema(msgspec.json.decode(schema))
    except jsonschema().SchemaError as error:
        place = ".".join(map(str, ["parameters", *error.absolute_path]))
        return f"At {place}: {error.message[:200]}. Mend it to follow draft 7."
    except RecursionError:
        return "They are nested too deeply to be checked."
    return None
