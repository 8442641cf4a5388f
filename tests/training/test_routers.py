import pytest

from tests.support.stores import conversations, tiny_model
from tests.support.training import gradient, loss_alone, torch, transformers
from tokenloom import Loader


def mixtral():
    routing = {"output_router_logits": True, "router_aux_loss_coef": 0.5, "num_local_experts": 4}
    return tiny_model("Mixtral", initializer_range=0.2, **routing)


@pytest.mark.parametrize("options", [{"seq_len": 400}, {"batching": "pad", "batch_size": 2}])
def test_over_accumulation_and_ranks_it_is_each_examples_own(build, options):
    store, model = build(conversations(9)), mixtral()
    (expected := loss_alone(model, store)).backward()
    gradients = gradient(model)
    ranks = (Loader(store, **options, accumulate=3, rank=rank, world_size=2) for rank in range(2))
    (loss := sum(batch.loss(model) for loader in ranks for batch in loader) / 2).backward()
    torch.testing.assert_close((loss, gradient(model)), (expected, gradients))
    model.config.output_router_logits = False
    assert loss_alone(model, store) < expected - 0.5


def test_an_encoder_and_decoder_of_experts_keeps_its_own_terms(build):
    torch.manual_seed(0)
    sizes = {"vocab_size": 261, "d_model": 16, "num_experts": 2, "router_aux_loss_coef": 0.5}
    for side in "encoder", "decoder":
        sizes |= {f"{side}_{name}": 2 for name in ("layers", "attention_heads", "ffn_dim")}
        sizes[f"{side}_sparse_step"] = 1
    config = transformers.NllbMoeConfig(**sizes)
    model = transformers.NllbMoeForConditionalGeneration(config).eval()
    store = build([{"source_text": "abc", "target_text": "de"}], layout="seq2seq")
    (batch,) = Loader(store, tensors="torch")
    without = batch.loss(model)
    model.config.output_router_logits = True
    torch.testing.assert_close(batch.loss(model), model(**batch).loss)
    assert batch.loss(model) > without
