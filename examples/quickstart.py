"""Train a model on a store for a few CPU steps: python examples/quickstart.py STORE"""

import sys

import torch
from transformers import AutoModelForCausalLM

import tokenloom

model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
loader = tokenloom.Loader(sys.argv[1], seq_len=256, batch_size=2, tensors="torch")

model.train()
for epoch in range(5):
    for batch in loader:
        loss = batch.to(model.device).loss(model)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print(f"epoch {epoch}: loss {loss.item():.3f} on {batch.step_targets} labels")
