"""Put Whisper's encoder output into SmolLM2's slots, and train the projection between them.

python examples/speech_projection.py MANIFEST STORE
"""

import itertools
import sys

import torch
from transformers import AutoFeatureExtractor, AutoModelForCausalLM, WhisperModel

import tokenloom

LANGUAGE_MODEL, ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
FRAMES_A_SLOT = 4  # Whisper gives a frame every 0.02 s, and a slot is 0.08 s.


class Listener(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.features = AutoFeatureExtractor.from_pretrained(ENCODER)
        self.encoder = WhisperModel.from_pretrained(ENCODER).encoder.requires_grad_(False)
        self.language = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype="float32")
        self.language.requires_grad_(False)
        sizes = self.encoder.config.d_model * FRAMES_A_SLOT, self.language.config.hidden_size
        self.projection = torch.nn.Linear(*sizes)

    def forward(
        self, input_ids, audio, audio_lengths, audio_rows, audio_starts, audio_slots, **rest
    ):
        embeddings = self.language.get_input_embeddings()(input_ids)
        for clip, length, row, start, slots in zip(
            audio, audio_lengths, audio_rows, audio_starts, audio_slots, strict=True
        ):
            mel = self.features(clip[:length].numpy(), sampling_rate=16_000, return_tensors="pt")
            frames = self.encoder(mel.input_features).last_hidden_state[0, : slots * FRAMES_A_SLOT]
            embeddings[row, start : start + slots] = self.projection(frames.reshape(slots, -1))
        return self.language(inputs_embeds=embeddings, **rest)


torch.manual_seed(0)
store = tokenloom.build(
    sys.argv[1], tokenizer=LANGUAGE_MODEL, audio_tag="<empty_output>", out=sys.argv[2]
)
model = Listener()
optimiser = torch.optim.Adam(model.projection.parameters(), lr=1e-3)
loader = tokenloom.Loader({store: 1}, batch_size=4)  # A mixture of one never ends.
for step, batch in enumerate(itertools.islice(loader, 6)):
    (loss := batch.loss(model)).backward()
    optimiser.step()
    optimiser.zero_grad()
    print(f"step {step}: loss {loss.item():.3f} on {len(batch['audio'])} clips")
