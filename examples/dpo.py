"""SmolLM2 through build, score and DPO, on a CPU: python examples/dpo.py FOLDER [PAIRS]"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

import tokenloom
from tokenloom.objectives import DPO

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
folder, *source = map(Path, sys.argv[1:])

store = tokenloom.build(
    source or Path(__file__).with_name("preferences.jsonl"),
    tokenizer=NAME,
    out=folder / "pairs.store",
)
model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")

# Before training, the model is its own reference. The run stands in for it from here on.
reference = tokenloom.score(store, model, folder / "reference.run")
print(f"The chosen answer is the likelier in {reference.metrics['accuracy']:.0%} of the pairs.")

loader = tokenloom.Loader(
    store, seq_len=int(store.lengths.max()) * 4, objective=DPO(reference, beta=0.1)
)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)
model.train()
for epoch in range(3):
    margins = []
    for batch in loader:
        batch.loss(model).backward()
        optimiser.step()
        optimiser.zero_grad()
        margins.append(batch.metrics["margin"])
    print(f"epoch {epoch}: margin {torch.cat(margins).mean():.3f}")
