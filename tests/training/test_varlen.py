"""Packed examples stay apart under every kind of attention, in a batch of any number of rows."""

import sys
import types

import pytest

import tokenloom
from tests.support import SMOLLM2, real_data
from tests.support.stores import conversations, documents, tiny_model
from tests.support.training import gradient, loss_alone, torch, transformers, use_attention
from tokenloom import Loader

ATTENTIONS = "eager", "sdpa", "flash_attention_2"
pytestmark = pytest.mark.filterwarnings("error::tokenloom.TokenloomWarning")


def examples_of(batch, store):
    return [store[number] for _, number in batch.examples]


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("rows", [1, 2, 8])
def test_the_loss_and_gradients_are_those_of_the_examples_alone(
    build, monkeypatch, attention, rows
):
    store, model = build(conversations(40)), tiny_model(initializer_range=0.2)
    batch = next(iter(Loader(store, 200, rows, tensors="torch", varlen=True)))
    (expected := loss_alone(model, examples_of(batch, store))).backward()
    gradients = gradient(model)
    use_attention(model, attention, monkeypatch)
    for run in batch.loss, lambda model: model(**batch).loss:
        (loss := run(model)).backward()
        torch.testing.assert_close((loss, gradient(model)), (expected, gradients))


@torch.no_grad()
@pytest.mark.slow
def test_so_they_are_for_smollm2_on_gsm8k(build, monkeypatch):
    store = build(real_data("chat/gsm8k_train.jsonl"), tokenizer=SMOLLM2)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        SMOLLM2, dtype="float32", num_hidden_layers=2
    )
    batch = next(iter(Loader(store, 640, 2)))
    expected = loss_alone(model, examples_of(batch, store))
    for attention in ATTENTIONS:
        torch.testing.assert_close(
            batch.loss(use_attention(model, attention, monkeypatch)), expected
        )


def test_the_boundaries_run_over_all_rows_and_count_the_padding(build):
    (batch,) = Loader(build(documents([5, 3, 6])), 8, 2, shuffle=False)
    assert list(batch) == ["input_ids", "labels", "position_ids", "use_cache"]
    for found in batch.varlen, batch.to("cpu").varlen:
        assert (
            found["cu_seq_lens_q"].tolist() == found["cu_seq_lens_k"].tolist() == [0, 5, 8, 14, 16]
        )
        assert found["max_length_q"] == found["max_length_k"] == 6


def test_they_are_in_the_mapping_where_a_flash_kernel_is_installed(build, monkeypatch):
    store = build(documents([5]))
    monkeypatch.setitem(sys.modules, "flash_attn", types.ModuleType("flash_attn"))
    assert "cu_seq_lens_q" in next(iter(Loader(store, 8)))
    assert "cu_seq_lens_q" not in next(iter(Loader(store, 8, varlen=False)))
    assert "cu_seq_lens_q" not in next(iter(Loader(store, batching="pad")))
    with pytest.raises(tokenloom.UsageError, match="varlen is for packed"):
        Loader(store, batching="pad", varlen=True)


class WithoutKeywords(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, input_ids, position_ids=None, attention_mask=None, use_cache=False):
        return self.inner(input_ids, attention_mask, position_ids, use_cache=use_cache)


def test_a_wrapper_that_drops_the_boundaries_is_found_out_only_under_flash(build, monkeypatch):
    store, inner = build(conversations(6)), tiny_model(initializer_range=0.2)
    model, expected = WithoutKeywords(inner), loss_alone(inner, store)
    (batch,) = Loader(store, 256, 2)
    assert tokenloom.check_packing(model)
    torch.testing.assert_close(batch.loss(model), expected)
    model = WithoutKeywords(use_attention(inner, "flash_attention_2", monkeypatch))
    assert not tokenloom.check_packing(model)
    with pytest.warns(tokenloom.TokenloomWarning, match="padded"):
        torch.testing.assert_close(batch.loss(model), expected)
