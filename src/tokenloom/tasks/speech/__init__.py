"""Speech: conversations with clips of audio, each a run of slots that the model's encoder fills.

A build checks the clips that `records` name by their `headers`, in files or in `tars`, and the
`encoder` stores where they are. `batches` reads the audio as it is served, through `decoding`.
"""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from msgspec import Meta

from tokenloom.chat.options import ChatOptions
from tokenloom.core.options import Count, Option, as_list
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.tasks.speech.dialects import DIALECTS, KEYS, prepare_row

_Seconds = Annotated[float, Meta(ge=0)]


class SpeechOptions(ChatOptions, total=False):
    audio_tars: Annotated[
        Sequence[str] | None,
        Option(
            "Speech: the tar shards of the manifests.",
            stage="read",
            tidy=as_list,
            takes_several=True,
        ),
    ]
    audio_frame: Annotated[
        float, Meta(gt=0, lt=1e6), Option("Speech: the seconds of audio in one slot.", 0.08, "read")
    ]
    audio_tag: Annotated[str | None, Option("Speech: the token that fills a clip's slots.")]
    audio_start: Annotated[str | None, Option("Speech: a marker to put before the slots.")]
    audio_end: Annotated[str | None, Option("Speech: a marker to put after them.")]
    audio_placeholders: Annotated[
        Sequence[Annotated[str, Meta(min_length=1)]] | None,
        Option(
            "Speech: what marks a ShareGPT record's sound. By default <sound> and <speech>.",
            stage="read",
            tidy=as_list,
        ),
    ]
    audio_context: Annotated[str | None, Option("Speech: a user's text to put before the clip.")]
    system_prompt: Annotated[str | None, Option("Speech: a system turn to put first.")]
    min_duration: Annotated[
        _Seconds | None,
        Option("Speech: leave out records with fewer seconds of audio.", in_read="refuse"),
    ]
    max_duration: Annotated[
        _Seconds | None, Option("Speech: leave out those with more.", in_read="refuse")
    ]


class AudioOptions(TypedDict, total=False):
    sample_rate: Annotated[Count, Option("That of a batch's audio.", 16_000)]
    audio_root: Annotated[str | None, Option("Where the audio has moved to.")]


SPEC = TaskSpec(
    name="speech",
    encoder=Lazy(f"{__name__}.encoder:SpeechEncoder"),
    prompting=Lazy("tokenloom.chat.prompting:prompting_of"),
    options=SpeechOptions,
    dialects=DIALECTS,
    keys=KEYS,
    prepare_row=prepare_row,
    prepare_inputs=Lazy(f"{__name__}.tars:with_tars"),
    resolve=Lazy(f"{__name__}.headers:resolve"),
    writers={"nemo-tar": Lazy(f"{__name__}.nemo_tar:tar_shards")},
    batch_step=Lazy(f"{__name__}.batches:AudioStep"),
    loader_options=AudioOptions,
    scorer=None,
    span_text=lambda clip: f"[♪ {clip['duration']:.2f} s, {clip['slots']} slots]",
    words_in=None,
    explorer=Lazy(f"{__name__}.explorer:SpeechViews"),
)
