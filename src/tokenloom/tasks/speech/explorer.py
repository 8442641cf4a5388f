"""Clips in the explorer."""

from tokenloom.core.extras import require
from tokenloom.core.rows import Row
from tokenloom.explorer.views.language import LanguageViews
from tokenloom.tasks.speech.decoding import mono_at
from tokenloom.tasks.speech.records import Clip


class SpeechViews(LanguageViews):
    def show_media(self, example: Row) -> None:
        streamlit = require("streamlit", "explore", "The explorer")
        for stated in example["clips"]:
            clip = Clip(**{key: stated[key] for key in stated.keys() - {"first_slot", "slots"}})
            streamlit.audio(mono_at(clip.rate, clip), sample_rate=clip.rate)
