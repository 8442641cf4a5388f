"""Pairs to train on, and the losses of a plain loop over single sequences."""

import itertools
import random

from tests.support import assistant, system, user


def pairs(count, seed=0, *, margins=False):
    """Some sides take two turns, and some begin alike."""
    rng = random.Random(seed)

    def said():
        return "".join(rng.choices("klm", k=rng.randint(1, 9)))

    def side(name):
        more = [user(said()), assistant(said())] * (rng.random() < 0.4)
        return [assistant(said() + name), *more]

    return [
        {"prompt": [system("Be brief."), user(said())], "chosen": side("+"), "rejected": side("-")}
        | ({"margin": rng.choice([None, 0.5, 2])} if margins else {})
        for _ in range(count)
    ]


def by_pair(store):
    """For each record, the examples of its chosen side, and of its rejected one."""
    for _, examples in itertools.groupby(store, lambda each: each["line"]):
        examples = list(examples)
        yield [
            [each for each in examples if each["side"] == side] for side in ("chosen", "rejected")
        ]


def token_logprobs(model, example):
    import torch

    ids, labelled = torch.tensor(example["input_ids"]), torch.tensor(example["labels"] != -100)
    each = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0]
    return torch.cat([each.new_zeros(1), each]) * labelled


def logprob(model, examples):
    return sum(token_logprobs(model, each).sum() for each in examples)


def dpo_leads(model, reference, store, beta):
    import torch

    def reward(side):
        return beta * (logprob(model, side) - logprob(reference, side).detach())

    return torch.stack([reward(chosen) - reward(rejected) for chosen, rejected in by_pair(store)])


def reward_leads(model, store):
    """Beyond each pair's margin."""
    import torch

    def reward(side):
        return model(torch.tensor(side[-1]["input_ids"])[None]).logits[0, 0]

    return torch.stack(
        [reward(good) - reward(bad) - (good[0]["margin"] or 0) for good, bad in by_pair(store)]
    )


def pair_loss(leads):
    return -leads.sigmoid().log().mean()
