import pytest

import tokenloom
from tests.support import ROOT, SMOLLM2
from tests.support.stores import conversations, documents, tagger, tiny_model
from tests.support.training import gradient, loss_alone, torch, transformers
from tokenloom import Loader

LEAKY = {
    "Mamba": {},
    "Lfm2": {"layer_types": ["conv", "full_attention"]},
    "Bloom": {"n_head": 2, "n_layer": 2},
}


@torch.no_grad()
@pytest.mark.slow
def test_smollm2_has_the_same_loss_packed_as_on_each_example_alone(build):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
    store = build(ROOT / "examples/weaving.jsonl", tokenizer=SMOLLM2)
    (batch,) = Loader(store, 256, batch_size=2, tensors="torch")
    assert tokenloom.check_packing(model)
    expected = loss_alone(model, store).item()
    assert batch.loss(model).item() == pytest.approx(expected, rel=1e-5)
    assert model(**batch).loss.item() == pytest.approx(expected, rel=1e-5)


@torch.no_grad()
def test_changing_one_packed_example_leaves_its_neighbours_logits(build):
    model = tiny_model().eval()
    (batch,) = Loader(
        build([{"text": "\x02\x03"}, {"text": "\x05"}]), 5, shuffle=False, tensors="torch"
    )
    before = model(**batch).logits
    batch["input_ids"][0, :3] = 77
    after = model(**batch).logits
    assert torch.equal(before[0, 3:], after[0, 3:])
    assert not torch.allclose(before[0, :3], after[0, :3])


@pytest.mark.parametrize("options", [{"seq_len": 128}, {"batching": "pad"}, {"max_tokens": 200}])
def test_accumulated_and_rank_averaged_gradients_are_those_of_one_big_batch(build, options):
    model, store = tiny_model(), build(conversations(7))
    loss_alone(model, store).backward()
    expected = gradient(model)
    for rank in range(3):
        for batch in Loader(store, **options, accumulate=3, rank=rank, world_size=3):
            batch.loss(model).backward()
    torch.testing.assert_close(gradient(model) / 3, expected)


@pytest.mark.parametrize("options", [{"seq_len": 8}, {"batching": "pad"}, {"max_tokens": 8}])
def test_a_rank_with_only_filler_has_a_loss_of_zero(build, options):
    (batch,), model = Loader(build(documents([3])), **options, rank=1, world_size=2), tiny_model()
    (loss := batch.loss(model)).backward()
    assert loss.item() == 0
    assert not gradient(model).any()


@pytest.mark.parametrize("kind", LEAKY)
def test_a_model_that_leaks_across_a_boundary_is_found_out_and_padded(build, kind):
    model, store = tiny_model(kind, **LEAKY[kind]), build(conversations(4))
    assert not tokenloom.check_packing(model)
    assert model.training
    (batch,) = Loader(store, 512)
    with pytest.warns(tokenloom.TokenloomWarning, match="padded"):
        torch.testing.assert_close(batch.loss(model), loss_alone(model, store))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PromptTuning", "PrefixTuning"])
@pytest.mark.parametrize("options", [{"seq_len": 512}, {"batching": "pad", "batch_size": 4}])
def test_virtual_tokens_before_the_prompt(build, kind, options):
    peft = pytest.importorskip("peft")
    config = getattr(peft, f"{kind}Config")(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model, store = peft.get_peft_model(tiny_model(), config), build(conversations(4))
    (batch,) = Loader(store, **options)
    torch.testing.assert_close(batch.loss(model), loss_alone(model, store))


def test_a_model_that_is_too_small_for_the_batch_is_told_what_to_do(build):
    (batch,) = Loader(build(conversations(1)), 128)
    with pytest.raises(tokenloom.UsageError, match="resize_token_embeddings"):
        batch.loss(tiny_model(vocab_size=259))
    with pytest.raises(tokenloom.UsageError, match="seq_len=16"):
        batch.loss(tiny_model("GPT2", max_position_embeddings=16))
    (batch,) = Loader(build([{"tokens": ["a"], "tags": ["B-X"]}]))
    with pytest.raises(tokenloom.UsageError, match="num_labels"):
        batch.loss(tagger(["O"]))
