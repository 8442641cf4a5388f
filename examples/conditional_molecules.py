"""Train a small model to write molecules of a chosen logP, and see how many are valid.

python examples/conditional_molecules.py TABLE STORE [SECONDS]
"""

import sys
import time

import torch
from rdkit import Chem, RDLogger
from rdkit.Chem import Crippen
from torch import nn

import tokenloom
from tokenloom.molecules import Fragments

WIDTH, LONGEST, SAMPLES = 192, 48, 200


class Writer(nn.Module):
    """A GRU that sees, at every step, the mean of the fragment's tokens and the logP."""

    def __init__(self, vocabulary):
        super().__init__()
        self.tokens, self.fragment = nn.Embedding(vocabulary, 64), nn.Embedding(vocabulary, 64)
        self.logp = nn.Linear(2, 64)
        self.gru = nn.GRU(64, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, vocabulary)

    def condition(self, fragment_ids, fragment_mask, logp, known):
        present = fragment_mask[..., None]
        fragment = (self.fragment(fragment_ids) * present).sum(1) / present.sum(1).clamp(min=1)
        return fragment + self.logp(torch.stack([logp / 3, known.float()], 1))

    def step(self, ids, condition, state=None):
        hidden, state = self.gru(self.tokens(ids) + condition[:, None], state)
        return self.head(hidden), state

    def forward(self, input_ids, fragment_ids, fragment_mask, context, context_mask, **_):
        given = fragment_ids, fragment_mask, context["logp"], context_mask["logp"]
        return self.step(input_ids, self.condition(*given))[0]


@torch.no_grad()
def write(model, tokenizer, logp):
    (start,), (stop,) = tokenizer.frame
    ids, state = torch.full((SAMPLES, 1), start), None
    none = torch.zeros(SAMPLES, 1, dtype=torch.long)
    condition = model.condition(none, none, torch.full((SAMPLES,), logp), torch.ones(SAMPLES))
    for _ in range(LONGEST):
        logits, state = model.step(ids[:, -1:], condition, state)
        ids = torch.cat([ids, torch.multinomial((logits[:, 0] / 0.7).softmax(-1), 1)], 1)
    return [tokenizer.decode(row[1 : row.index(stop)]) for row in ids.tolist() if stop in row]


torch.manual_seed(0)
RDLogger.DisableLog("rdApp.*")
options = {"context": ["logp"], "fragments": "scaffold", "drop_mixtures": True}
store = tokenloom.build(
    sys.argv[1], tokenizer="smiles", out=sys.argv[2], max_length=LONGEST, **options
)
loader = tokenloom.Loader(
    {store: 1},  # A mixture of one never ends.
    max_tokens=1024,
    transform=Fragments("scaffold"),
    context_dropout={"logp": 0.1, "fragment": 0.5},
    tensors="torch",
)
model = Writer(len(store.tokenizer.pieces))
optimiser = torch.optim.AdamW(model.parameters())
seconds, began = float(sys.argv[3]) if sys.argv[3:] else 60, time.monotonic()
for step, batch in enumerate(loader):
    if (left := 1 - (time.monotonic() - began) / seconds) <= 0:
        break
    optimiser.param_groups[0]["lr"] = 6e-3 * left
    (loss := batch.loss(model)).backward()
    optimiser.step()
    optimiser.zero_grad()
    if step % 200 == 0:
        print(f"step {step}: loss {loss.item():.3f}")

for wanted in (0.0, 4.0):
    written = filter(None, write(model, store.tokenizer, wanted))
    valid = [mol for mol in map(Chem.MolFromSmiles, written) if mol]
    mean = sum(map(Crippen.MolLogP, valid)) / max(len(valid), 1)
    print(f"asked for logP {wanted}: {len(valid)} of {SAMPLES} valid, with a mean of {mean:.1f}")
