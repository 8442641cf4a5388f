"""A recipe's YAML as plain values."""

from collections import Counter
from typing import Any

import yaml

from tokenloom.core import limits
from tokenloom.core.errors import UsageError, quote


def read_yaml(data: bytes) -> Any:
    """Aliases may not multiply without bound, and a key given twice is not silently dropped."""
    waiting, seen = [yaml.compose(data, yaml.SafeLoader)], 0
    while waiting:
        if (seen := seen + 1) + len(waiting) > limits.RECIPE_VALUES:
            raise UsageError(f"Its aliases stand for more than {limits.RECIPE_VALUES:,} values.")
        if isinstance(node := waiting.pop(), yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
            if twice := [key for key, count in keys.items() if count > 1 and key != "<<"]:
                raise UsageError(
                    f"{quote(twice[0])} is given twice, from line {node.start_mark.line + 1}."
                )
            waiting += [part for pair in node.value for part in pair]
    return yaml.safe_load(data)
