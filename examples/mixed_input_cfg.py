"""Plain text, translation pairs, chats and speech from one of NeMo's configs, in one loader.

python examples/mixed_input_cfg.py FOLDER writes a little of each there, and mixes them.
"""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

import tokenloom

CONFIG = """
- {type: txt, paths: notes.txt, weight: 0.2, tags: {kind: text}}
- {type: txt_pair, source_paths: a.en, target_paths: a.de, weight: 0.2, tags: {kind: pair}}
- type: group
  weight: 0.6
  input_cfg:
    - {type: nemo_sft_jsonl, paths: chats.jsonl, weight: 0.5, tags: {kind: chat}}
    - type: multimodal_conversation
      manifest_filepath: tones.jsonl
      audio_locator_tag: <empty_output>
      token_equivalent_duration: 0.08
      weight: 0.5
      tags: {kind: speech}
"""
chat = [
    {"from": "User", "value": "What is a pick?"},
    {"from": "Assistant", "value": "One pass of weft."},
]
tone = [
    {"from": "User", "type": "audio", "value": "tone.wav"},
    {"from": "Assistant", "type": "text", "value": "An A."},
]
files = {
    "input_cfg.yaml": CONFIG,
    "notes.txt": "The warp runs along the loom.\nThe weft runs across it.\n",
    "a.en": "the thread\n",
    "a.de": "der Faden\n",
    "chats.jsonl": json.dumps({"conversations": chat, "mask": "User"}),
    "tones.jsonl": json.dumps({"id": "a", "conversations": tone}),
}
(folder := Path(sys.argv[1])).mkdir(parents=True)
for name, text in files.items():
    (folder / name).write_text(text)
soundfile.write(folder / "tone.wav", 0.3 * np.sin(2 * np.pi * 440 * np.arange(8000) / 8000), 8000)

tokenizer = "HuggingFaceTB/SmolLM2-135M-Instruct"
loader = tokenloom.from_recipe(folder / "input_cfg.yaml", tokenizer=tokenizer, batch_size=10)
for batch in itertools.islice(loader, 2):
    kinds = Counter(info["tags"]["kind"] for info in batch.info)
    print(dict(sorted(kinds.items())), "audio:", batch["audio"].shape)
