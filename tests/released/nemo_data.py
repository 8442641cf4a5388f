"""The files that `nemo/input_cfg.yaml` names."""

import shutil
from pathlib import Path

from tests.support import write_lines

HERE = Path(__file__).parent / "nemo"


def speech_rows():
    return [{"audio_filepath": f"{n % 3}.wav", "text": "word " * n + "end"} for n in range(9)]


def write_data(folder, soundfile):
    """Some of the speech has keys that release 0.1.0 passed over."""
    write_lines(folder / "pages.txt", ["page " * n + "end" for n in range(12)])
    turns = ([("User", "q" * n), ("Assistant", "a")] for n in range(1, 8))
    chats = ({"conversations": [{"from": a, "value": b} for a, b in own]} for own in turns)
    write_lines(folder / "chats.jsonl", chats)
    for number in range(3):
        soundfile.write(folder / f"{number}.wav", [0.25] * 800 * (number + 1), 8000)
    more = {"_skipme": True}, {"custom": {"_skipme": 1}}, {"context": "Who?", "answer": "Ann"}
    rows = [row | (more[n] if n < 3 else {}) for n, row in enumerate(speech_rows())]
    write_lines(folder / "speech.jsonl", rows)
    return shutil.copy(HERE / "input_cfg.yaml", folder)
