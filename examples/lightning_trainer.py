"""Lightning's Trainer on a store. Run it again with more steps, on any devices, and it resumes.

python examples/lightning_trainer.py STORE CHECKPOINT --steps 4
"""

import argparse
import os
from functools import partial

import lightning
import torch
from transformers import AutoModelForCausalLM

import tokenloom
from tokenloom.integrations.lightning import LoaderDataModule


class Finetuning(lightning.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype="float32").train()

    def training_step(self, batch):
        return batch.loss(self.model)

    def validation_step(self, batch):
        # Weighted by each step's count of labels, this comes to the mean loss of a label.
        self.log("val_loss", batch.loss(self.model), batch_size=batch.step_targets, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02)


parser = argparse.ArgumentParser()
parser.add_argument("store")
parser.add_argument("checkpoint")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--accumulate", type=int, default=2)
parser.add_argument("--devices", type=int, default=1)
args = parser.parse_args()

train, validation = tokenloom.open(args.store).split(0.2)
data = LoaderDataModule(
    partial(tokenloom.Loader, train, seq_len=128, accumulate=args.accumulate),
    partial(tokenloom.Loader, validation, seq_len=128, shuffle=False),
)
trainer = lightning.Trainer(
    max_steps=args.steps,
    accumulate_grad_batches=args.accumulate,
    devices=args.devices,
    logger=False,
    enable_checkpointing=False,
)
module = Finetuning(args.model)
trainer.fit(module, data, ckpt_path=args.checkpoint if os.path.exists(args.checkpoint) else None)
trainer.save_checkpoint(args.checkpoint)
trainer.validate(module, data)
