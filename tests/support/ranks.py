"""Run under torchrun: one step under each wrapper, whose whole gradients rank 0 saves.

torchrun --nproc-per-node 2 -m tests.support.ranks STORE MODEL OUT
"""

import sys
import warnings

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel

import tokenloom


def sharded(model, *, head_too=False):
    mesh = init_device_mesh("cpu", (2,))
    for unit in [*model.model.layers, *[model.lm_head] * head_too, model]:
        fully_shard(unit, mesh=mesh)
    return model


def flat_sharded(model):
    policy = ModuleWrapPolicy([type(model.model.layers[0])])
    return FullyShardedDataParallel(
        model, auto_wrap_policy=policy, device_id=torch.device("cpu"), use_orig_params=True
    )


WRAPPERS = {
    "DDP": DistributedDataParallel,
    "DDP, finding unused weights": lambda model: DistributedDataParallel(
        model, find_unused_parameters=True
    ),
    "FSDP2": sharded,
    "FSDP2, with the output layer apart": lambda model: sharded(model, head_too=True),
    "FSDP": flat_sharded,
}


def whole_gradient(model):
    if isinstance(model, FullyShardedDataParallel):
        with FullyShardedDataParallel.summon_full_params(model, with_grads=True):
            return torch.cat([each.grad.ravel() for each in model.parameters()])
    parts = (each.grad for each in model.parameters())
    return torch.cat(
        [(each.full_tensor() if hasattr(each, "full_tensor") else each).ravel() for each in parts]
    )


def main(store, folder, out):
    dist.init_process_group("gloo")
    warnings.simplefilter("error", tokenloom.TokenloomWarning)
    found = {}
    for name, wrap in WRAPPERS.items():
        for checkpointing in False, True:
            model = transformers.AutoModelForCausalLM.from_pretrained(folder).train()
            if checkpointing:
                model.gradient_checkpointing_enable()
            wrapped = wrap(model)
            # The last batch of one rank is padding alone.
            for batch in tokenloom.Loader(store, 100, batching="tree", accumulate=3):
                (
                    -batch.logprobs(wrapped).sum() * 2 / batch.step_targets
                    if checkpointing
                    else batch.loss(wrapped)
                ).backward()
            found[name, checkpointing] = whole_gradient(wrapped)
    if dist.get_rank() == 0:
        torch.save(found, out)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
