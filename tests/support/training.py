"""Plain twins of what training does: one example at a time, and flash attention in plain torch."""

import itertools

import pytest

from tests.support.stores import tiny_model
from tokenloom import Loader

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def loss_alone(model, examples):
    """The mean loss of a label, by the model's own loss on one example at a time."""
    total = count = 0
    for example in examples:
        ids, labels = (torch.tensor(example[key])[None] for key in ("input_ids", "labels"))
        own = int((labels != -100).sum())
        output = model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=labels)
        total, count = total + output.loss * own, count + own
    return total / count


def by_hand(stores, steps, rate=0.1):
    """The weights after steps of four rows, with the model's own loss."""
    model, loader = tiny_model(), Loader(stores, 128, 4, tensors="torch")
    optimiser = torch.optim.SGD(model.parameters(), rate)
    for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.state_dict()


def gradient(model):
    learning = [each for each in model.parameters() if each.requires_grad]
    flat = torch.cat([(0 * each if each.grad is None else each.grad).ravel() for each in learning])
    model.zero_grad()
    return flat.detach()


def _flash(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1)):
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    # Where there are more keys than queries, the last of each are at the same position.
    back = torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])
    seen = ((back >= 0) | (not causal)) & ((back <= window_size[0]) | (window_size[0] < 0))
    return torch.nn.functional.scaled_dot_product_attention(
        q, k, v, seen, scale=softmax_scale, enable_gqa=True
    ).transpose(1, 2)


def _flash_varlen(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, window_size=(-1, -1), **options
):
    assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32
    assert (cu_seqlens_q[-1], cu_seqlens_q.diff().max()) == (len(q), max_seqlen_q)
    assert (cu_seqlens_k[-1], cu_seqlens_k.diff().max()) == (len(k), max_seqlen_k)
    queries, keys = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()
    parts = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
    return torch.cat(
        [_flash(*(x[None] for x in part), window_size=window_size, **options)[0] for part in parts]
    )


def use_attention(model, attention, monkeypatch):
    """Flash attention keeps transformers' own dispatch. Only its two kernels are replaced."""
    from transformers import modeling_flash_attention_utils as flash

    if attention.startswith("flash"):
        kernels = _flash, _flash_varlen, None, flash._pad_input, flash._unpad_input
        monkeypatch.setattr(flash, "_lazy_imports", lambda *_, **__: kernels)
        monkeypatch.setattr(flash, "_loaded_implementation", None)
    model.config._attn_implementation = attention
    return model
