"""Records that are already ids, such as rollouts and exports. They are never encoded again."""

from functools import partial

from tokenloom.core.records import Dialect
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.records.fields import with_key
from tokenloom.tasks.tokens import records

SPEC = TaskSpec(
    name="tokens",
    encoder=Lazy(f"{__name__}.encoder:TokenEncoder"),
    # A record that has its text too is read as that, unless this task is asked for.
    dialects=[Dialect("token", "tokens", with_key(*records.ID_KEYS), records.parse, 90)],
    keys=records.KEYS,
    keys_enough_alone=records.ID_KEYS,
    key_advice=Lazy(f"{__name__}.unread:TokenKeyAdvice"),
    hashes_prompts=True,
    explorer=Lazy("tokenloom.tasks.text.explorer:TextViews"),
    writers={
        "jsonl": partial(Lazy("tokenloom.building.destination:json_rows"), as_row=records.as_row)
    },
)
