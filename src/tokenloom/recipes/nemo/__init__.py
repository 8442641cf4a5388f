"""NeMo's configs: a whole one, the section of one data set, or a bare `input_cfg`.

`sections` reads the YAML as OmegaConf does, and knows which keys were left unread. `blend` walks
an `input_cfg` and shares out its weights. `sources` has each type of source, and `config` makes
the recipe. `former` reads a config as release 0.1 did, for the states that it saved.
"""

from typing import Any

from tokenloom.core.spec import Lazy

parse = Lazy(f"{__name__}.config:parse")
"""`(content, file, tokenizer)` gives the `Recipe`. Other recipes never import OmegaConf."""


def matches(content: dict[str, Any]) -> bool:
    holders = content, content.get("data"), content.get("model")
    keys = {key for each in holders if isinstance(each, dict) for key in each}
    # Beside `sources`, validation_ds is a slip for our own key.
    is_for_validation = "validation_ds" in keys and "sources" not in content
    return "input_cfg" in content or "train_ds" in keys or is_for_validation
