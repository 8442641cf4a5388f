"""Clips in the explorer."""

import base64
import io

from markupsafe import Markup

from tokenloom.core.extras import require
from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.tasks.speech.decoding import mono_at
from tokenloom.tasks.speech.records import Clip

_MOST_SECONDS = 120


class SpeechViews(LanguageViews):
    def media(self, example: Row) -> Markup:
        return joined(map(_player, example["clips"]))


def _player(stated: Row) -> Markup:
    """The sound is within the page, so that a report has it too."""
    clip = Clip(**{key: stated[key] for key in stated.keys() - {"first_slot", "slots"}})
    samples, file = mono_at(clip.rate, clip), io.BytesIO()
    played = samples[: _MOST_SECONDS * clip.rate].clip(-1, 1)
    require("soundfile", "audio", "Playing audio").write(file, played, clip.rate, format="FLAC")
    source = f"data:audio/flac;base64,{base64.b64encode(file.getvalue()).decode()}"
    cut = element("div", "tl-side", f"Its first {_MOST_SECONDS} seconds.")
    return joined(
        [element("audio", controls="", src=source), *[cut] * (len(played) < len(samples))]
    )
