"""Preference data, for DPO and reward models: a chosen and a rejected answer, or one of them.

Each side is encoded as a conversation is, and a record's examples are a group that is never parted.
"""

from functools import partial

from tokenloom.chat.tool_options import ToolOptions
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.tasks.preference import dialects, records, writing
from tokenloom.tasks.preference.plain import plain_pair

_AS_TRL = partial(Lazy("tokenloom.building.destination:json_rows"), as_row=writing.trl_row)

SPEC = TaskSpec(
    name="preference",
    encoder=Lazy(f"{__name__}.encoder:PreferenceEncoder"),
    prompting=Lazy("tokenloom.chat.prompting:prompting_of"),
    options=ToolOptions,
    dialects=dialects.DIALECTS,
    keys=("margin",),
    mending=records.mending,
    shortcuts={"json": plain_pair},
    key_advice=Lazy(f"{__name__}.advice:PreferenceKeyAdvice"),
    inspect=Lazy(f"{__name__}.advice:warnings_for"),
    writers={"trl": _AS_TRL, "jsonl": _AS_TRL},
    hashes_prompts=True,
    exported=Lazy(f"{__name__}.export:reward_batches"),
    objective=Lazy(f"{__name__}.objectives.sides:OwnLoss"),
    scorer=Lazy(f"{__name__}.scorer:PreferenceScorer"),
    side_lines=lambda store, example: (
        [f"margin: {example['margin']:g}"] if example["margin"] else []
    ),
    words_in="records",
    turn_opening=Lazy("tokenloom.chat.prompting:turn_opening"),
    explorer=Lazy(f"{__name__}.explorer:PreferenceViews"),
)
