"""A plain loop on any number of ranks. Run it again, on any other number, and it resumes.

torchrun --nproc-per-node 2 examples/torchrun_loop.py STORE CHECKPOINT --steps 4
"""

import argparse
import os
from contextlib import nullcontext

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM

import tokenloom

parser = argparse.ArgumentParser()
parser.add_argument("store")
parser.add_argument("checkpoint")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--batch-size", type=int, default=1)
parser.add_argument("--accumulate", type=int, default=1)
args = parser.parse_args()

dist.init_process_group("gloo")
model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32").train()
optimiser = torch.optim.SGD(model.parameters(), lr=0.02)
# The loader takes its rank and world size from torch.distributed.
loader = tokenloom.Loader(
    args.store, 128, args.batch_size, accumulate=args.accumulate, tensors="torch"
)

step = 0
if os.path.exists(args.checkpoint):
    saved = torch.load(args.checkpoint)
    model.load_state_dict(saved["model"])
    loader.load_state_dict(saved["loader"])
    step = saved["step"]

parallel = torch.nn.parallel.DistributedDataParallel(model)
while step < args.steps:
    for number, batch in enumerate(loader, 1):
        ends_step = number % args.accumulate == 0
        with nullcontext() if ends_step else parallel.no_sync():
            batch.loss(parallel).backward()  # Already scaled for ranks and accumulation.
        if ends_step:
            optimiser.step()
            optimiser.zero_grad()
            if (step := step + 1) == args.steps:
                break

if dist.get_rank() == 0:
    torch.save(
        {"model": model.state_dict(), "loader": loader.state_dict(), "step": step}, args.checkpoint
    )
    print(f"Saved step {step}, in epoch {loader.epoch}.")
del parallel  # If it outlives the process group, gloo can hang as the process ends.
dist.destroy_process_group()
