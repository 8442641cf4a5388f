"""A loop under accelerate. Run it again with more steps, on any number of ranks, and it resumes.

accelerate launch examples/accelerate_loop.py STORE CHECKPOINT --steps 4
"""

import argparse
import os

import torch
from accelerate import Accelerator
from transformers import AutoModelForCausalLM

import tokenloom
from tokenloom.integrations.accelerate import AcceleratedLoader

parser = argparse.ArgumentParser()
parser.add_argument("store")
parser.add_argument("checkpoint")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--accumulate", type=int, default=2)
args = parser.parse_args()

accelerator = Accelerator(
    gradient_accumulation_steps=args.accumulate,
    step_scheduler_with_optimizer=False,
    cpu=not torch.cuda.is_available(),
)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32").train()
optimiser = torch.optim.SGD(model.parameters(), lr=0.02)
schedule = torch.optim.lr_scheduler.ConstantLR(optimiser, factor=1)
model, optimiser, schedule = accelerator.prepare(model, optimiser, schedule)
# The loader is not given to `prepare`: it has already split the data across the ranks.
loader = tokenloom.Loader(args.store, seq_len=128, accumulate=args.accumulate)
batches = AcceleratedLoader(accelerator, loader)
if os.path.exists(args.checkpoint):
    accelerator.load_state(args.checkpoint)

step = schedule.state_dict()["last_epoch"]
while step < args.steps:
    for batch in batches:
        with accelerator.accumulate(model):
            accelerator.backward(batch.loss(model))
            optimiser.step()
            optimiser.zero_grad()
        if accelerator.sync_gradients:
            schedule.step()
            if (step := step + 1) == args.steps:
                break

accelerator.save_state(args.checkpoint)
accelerator.print(f"Saved step {step}, in epoch {loader.epoch}.")
accelerator.end_training()
