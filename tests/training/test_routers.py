import pytest

from tests.support.stores import conversations, tiny_model
from tests.support.training import gradient, torch, transformers
from tokenloom import Loader


def mixtral():
    routing = {"output_router_logits": True, "router_aux_loss_coef": 0.5, "num_local_experts": 4}
    return tiny_model("Mixtral", initializer_range=0.2, **routing)


def own_loss(model, store, batch):
    """The model's own, router's included, on the batch's examples as padded rows."""
    pad = torch.nn.utils.rnn.pad_sequence
    ids, labels = (
        [torch.tensor(store[number][key]) for _, number in batch.examples]
        for key in ("input_ids", "labels")
    )
    mask = pad(list(map(torch.ones_like, ids)), True)
    return model(pad(ids, True), mask, labels=pad(labels, True, -100)).loss


@pytest.mark.parametrize("options", [{"seq_len": 400}, {"batching": "pad"}])
def test_the_routers_loss_is_added_and_padding_does_not_count(build, options):
    store, model = build(conversations(9)), mixtral()
    batch = next(iter(Loader(store, batch_size=3, **options)))
    (expected := own_loss(model, store, batch)).backward()
    gradients = gradient(model)
    (loss := batch.loss(model)).backward()
    torch.testing.assert_close((loss, gradient(model)), (expected, gradients))


def test_over_accumulation_and_ranks_it_is_the_mean_for_a_label(build):
    store, model = build(conversations(5)), mixtral()
    batches = [
        batch
        for rank in range(2)
        for batch in Loader(store, batching="pad", accumulate=3, rank=rank, world_size=2)
    ]
    expected = sum(
        own_loss(model, store, batch) * int((batch["labels"] != -100).sum())
        for batch in batches
        if batch.examples
    )
    found = sum(batch.loss(model) for batch in batches) / 2
    torch.testing.assert_close(found, expected / store.report["targets"])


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
