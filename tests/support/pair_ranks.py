"""Run under torchrun: one step of each objective on pairs, whose gradients rank 0 saves.

torchrun --nproc-per-node 2 -m tests.support.pair_ranks STORE FOLDER
"""

import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

import tokenloom
from tests.support.ranks import whole_gradient
from tokenloom.objectives import DPO, Reward


def sharded(model):
    mesh = init_device_mesh("cpu", (2,))
    for unit in *model.model.layers, model:
        fully_shard(unit, mesh=mesh)
    return model


def main(store, folder):
    dist.init_process_group("gloo")
    language = AutoModelForCausalLM.from_pretrained
    cases = {
        "live": lambda: (language(f"{folder}/model"), DPO(language(f"{folder}/reference"), 0.3)),
        "stored": lambda: (language(f"{folder}/model"), DPO(f"{folder}/run", 0.3)),
        "reward": lambda: (
            AutoModelForSequenceClassification.from_pretrained(f"{folder}/rewarder"),
            Reward(),
        ),
    }
    found = {}
    for name, make in cases.items():
        for wrap in DistributedDataParallel, sharded:
            for batching in "tree", "pad":
                model, objective = make()
                model = wrap(model.train())
                # The last batches are padding alone.
                for batch in tokenloom.Loader(
                    store, 200, 1, batching, accumulate=3, objective=objective
                ):
                    batch.loss(model).backward()
                found[name, wrap.__name__, batching] = whole_gradient(model)
    if dist.get_rank() == 0:
        torch.save(found, f"{folder}/gradients")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
