"""In any layout, a batch's loss and gradients are those of its examples run one at a time."""

import copy
import warnings

import pytest

import tokenloom
from tests.support import ROOT
from tests.support.preloaded import torchrun
from tests.support.stores import documents, tiny_model
from tests.support.training import gradient, loss_alone, torch, use_attention
from tokenloom import Loader, TokenloomWarning, UsageError
from tokenloom.training import attention, head

WINDOW = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "output_router_logits": True,
    "router_aux_loss_coef": 0.5,
}
CAPS = {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 4}
SHARING = {
    "Llama": {},
    "Qwen3": {"head_dim": 8, "num_key_value_heads": 1},
    "Gemma3Text": {"head_dim": 8, **WINDOW},
    "Gemma2": {"head_dim": 8, **WINDOW, **CAPS},
    "GptOss": {"head_dim": 8, **WINDOW, **EXPERTS},
    "Mixtral": {"sliding_window": 11, **EXPERTS},
    "GPT2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "Cohere": {"logit_scale": 0.3},
    "Phi": {},
}
LEAKY = {"Mamba": {}, "Lfm2": {"layer_types": ["conv", "full_attention"]}, "Bloom": {}}
BATCHINGS = {
    "tree": {"batching": "tree", "seq_len": 100, "batch_size": 2},
    "pack": {"seq_len": 100, "batch_size": 4},
    "pad": {"batching": "pad", "batch_size": 7},
}

pytestmark = pytest.mark.filterwarnings("error::tokenloom.TokenloomWarning")


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(attention, "_BLOCK", 5)
    monkeypatch.setattr(head, "_FEWEST_ROWS", 50)
    monkeypatch.setattr(head, "_MOST_LOGITS", {"cpu": 1})


def model_of(kind="Llama"):
    return tiny_model(kind, initializer_range=0.2, **(SHARING | LEAKY)[kind])


def reference(model, store):
    (loss := loss_alone(model, store)).backward()
    return loss.detach(), gradient(model)


def step(model, store, batching="tree"):
    """The whole store as one optimiser step."""
    options = BATCHINGS[batching]
    total = 0
    for batch in Loader(store, **options, accumulate=len(Loader(store, **options))):
        (loss := batch.loss(model)).backward()
        total += loss.detach()
    return total, gradient(model)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def tokens_computed(model, run):
    run()  # The trials come first.
    seen = []
    with model.get_input_embeddings().register_forward_pre_hook(
        lambda _, given: seen.append(given[0].numel())
    ):
        run()
    return sum(seen)


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("kind", SHARING)
def test_each_kind_of_model_in_each_layout(forked, kind, batching):
    store, model = forked(6), model_of(kind)
    assert_same(step(model, store, batching), reference(model, store))
    computed = tokens_computed(model, lambda: step(model, store, batching))
    assert (
        computed < 0.7 * store.lengths.sum()
        if batching == "tree"
        else computed == store.lengths.sum()
    )


@pytest.mark.parametrize("kind", ["Qwen3", "Gemma3Text"])
@pytest.mark.parametrize("own", ["eager", "flash_attention_2"])
def test_under_the_models_other_kinds_of_attention(forked, monkeypatch, kind, own):
    store, model = forked(6), model_of(kind)
    expected = reference(model, store)
    assert_same(step(use_attention(model, own, monkeypatch), store), expected)
    assert model.config._attn_implementation == own


@pytest.mark.parametrize("batching", ["tree", "pack"])
@pytest.mark.parametrize("kind", LEAKY)
def test_a_model_that_cannot_share_falls_back_with_one_warning(forked, kind, batching):
    store, model = forked(6), model_of(kind)
    with pytest.warns(TokenloomWarning, match="padded") as caught:
        found = step(model, store, batching)
    assert sum(each.category is TokenloomWarning for each in caught) == 1
    assert_same(found, reference(model, store))


def test_a_model_that_can_only_pack_gets_packed_rows(forked):
    store, model = forked(6), model_of()
    model.config.attention_chunk_size = 4096
    with pytest.warns(TokenloomWarning, match="packed rows"):
        assert_same(step(model, store), reference(model, store))


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("kind", ["longrope", "dynamic"])
def test_a_long_example_does_not_rescale_the_others_positions(forked, kind, batching):
    rope = {"rope_type": kind, "factor": 8.0}
    if kind == "longrope":
        rope |= {
            "original_max_position_embeddings": 40,
            "short_factor": [1.0] * 8,
            "long_factor": [9.0] * 8,
        }
    store = forked(6)
    model = tiny_model(
        initializer_range=0.2,
        rope_parameters=rope,
        max_position_embeddings=320 if kind == "longrope" else 40,
    )
    assert store.lengths.min() < 40 < store.lengths.max()
    # Shortest first, since dynamic scaling remembers a long example.
    expected = reference(model, sorted(store, key=lambda each: each["total_length"]))
    assert_same(step(model, store, batching), expected)


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("kind", ["Llama 4", "activated LoRA"])
def test_a_model_that_goes_by_places_in_the_row_is_padded(forked, kind, batching):
    store = forked(6)
    if kind == "Llama 4":
        sizes = {
            "intermediate_size_mlp": 64,
            "head_dim": 8,
            "num_local_experts": 2,
            "no_rope_layers": [0, 0],
        }
        model = tiny_model(
            "Llama4Text", initializer_range=0.2, floor_scale=64, attn_scale=2.0, **sizes
        )
    else:
        peft = pytest.importorskip("peft")
        invocation = {"alora_invocation_tokens": store.tokenizer.encode(["?"]).values.tolist()}
        config = peft.LoraConfig(
            task_type="CAUSAL_LM", target_modules=["v_proj"], init_lora_weights=False, **invocation
        )
        model = peft.get_peft_model(model_of(), config)
    with warnings.catch_warnings(action="ignore"):
        assert_same(step(model, store, batching), reference(model, store))


def test_padded_rows_can_be_asked_for(forked, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_LAYOUT", "padded")
    store, model = forked(6), model_of()
    with pytest.warns(TokenloomWarning, match="padded"):
        assert tokens_computed(model, lambda: step(model, store)) > store.lengths.sum()


def test_an_input_that_padded_rows_leave_out_is_warned_of(build, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_LAYOUT", "padded")
    batch = Loader(build(documents([5, 7])), 16, tensors="torch").batch_at(0)
    batch["token_type_ids"] = torch.zeros_like(batch["input_ids"])
    with pytest.warns(TokenloomWarning) as caught:
        batch.loss(tiny_model("GPT2"))
    assert any("does not get token_type_ids" in str(each.message) for each in caught)


def test_a_model_that_fails_on_packed_rows_is_padded(forked):
    def refuse(_, given, named):
        if named.get("position_ids") is not None:
            raise RuntimeError("no")

    store, model = forked(3), model_of()
    model.register_forward_pre_hook(refuse, with_kwargs=True)
    with pytest.warns(TokenloomWarning, match="padded"):
        assert_same(step(model, store), reference(model, store))


def test_a_vocabulary_that_has_grown_is_tried_again(forked):
    store, model = forked(3), model_of("Cohere")
    step(model, store)
    model.resize_token_embeddings(700, mean_resizing=False)
    assert_same(step(model, store), reference(model, store))


def test_a_second_derivative_is_refused_where_it_would_be_wrong(forked):
    pytest.importorskip("torch", "2.13", "An older one has no fused loss, which is what refuses.")
    (batch,), model = Loader(forked(2), 512), model_of()
    with pytest.raises(UsageError, match="logprobs"):
        torch.autograd.grad(batch.loss(model), list(model.parameters()), create_graph=True)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_can_sum_many_labels(build, dtype):
    (batch,), model = Loader(build(documents([64] * 256)), 16_384), tiny_model()
    with torch.no_grad():
        expected = batch.loss(model).item()
        assert batch.loss(model.to(getattr(torch, dtype))).item() == pytest.approx(expected, 1e-3)


def test_a_model_that_ignores_its_positions_is_padded(forked):
    store, model = forked(4), model_of("GPT2")
    model.transformer.register_forward_pre_hook(
        lambda _, given, named: (given, named | {"position_ids": None}), with_kwargs=True
    )
    with pytest.warns(TokenloomWarning, match="padded"):
        assert_same(step(model, store), reference(model, store))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("kind", ["Gemma2", "GPT2", "Mixtral"])
@pytest.mark.slow
def test_gradient_checkpointing_leaves_the_model_as_it_was(forked, kind, reentrant):
    store, model = forked(6), model_of(kind)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    before = model.config._attn_implementation, set(vars(model.lm_head))
    expected = reference(model, store)
    assert_same(step(model, store), expected)
    assert (model.config._attn_implementation, set(vars(model.lm_head))) == before

    # One backward pass through a tree and through the model's own calls.
    (batch,) = Loader(store, 512, batching="tree")
    loss = batch.loss(model)
    assert model.config._attn_implementation == before[0]
    (loss_alone(model, store) + loss).backward()
    assert_same(gradient(model) / 2, expected[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("targets", [["q_proj", "v_proj"], ["k_proj", "lm_head"]])
def test_lora(forked, targets):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=targets, init_lora_weights=False)
    store, model = forked(6), peft.get_peft_model(model_of(), config)
    model.gradient_checkpointing_enable()
    assert_same(step(model, store), reference(model, store))
    assert tokens_computed(model, lambda: step(model, store)) < 0.7 * store.lengths.sum()


@pytest.mark.slow
@pytest.mark.parametrize("checkpointing", [False, True])
def test_compiled(forked, checkpointing):
    store, model = forked(6), model_of()
    if checkpointing:
        model.gradient_checkpointing_enable()
    expected = reference(model, store)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    ids = torch.tensor(store[0]["input_ids"])[None]
    before = compiled(ids).logits
    for batching in BATCHINGS:
        assert_same(step(compiled, store, batching), expected)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(step(compiled, store), expected)
    assert_same(compiled(ids).logits, before)


@pytest.mark.parametrize("batching", BATCHINGS)
@pytest.mark.parametrize("kind", ["Phi", "Gemma2", "Mamba"])
def test_logprobs_are_each_examples_own(forked, kind, batching):
    store, model = forked(5), model_of(kind)
    for batch in Loader(store, **BATCHINGS[batching]):
        weights = torch.arange(len(batch.examples)) - 1.5
        examples = [store[number] for _, number in batch.examples]
        expected = torch.stack(
            [-loss_alone(model, [each]) * (each["labels"] >= 0).sum() for each in examples]
        )
        (weights @ expected).backward()
        gradients = gradient(model)
        with warnings.catch_warnings(action="ignore"):
            found = batch.logprobs(model)
        (weights @ found).backward()
        torch.testing.assert_close(
            (found, gradient(model)), (expected, gradients), rtol=1e-4, atol=1e-3
        )


@pytest.mark.parametrize("batching", BATCHINGS)
def test_a_rank_with_no_example_still_uses_every_weight(forked, batching):
    model = model_of("Mixtral")
    (batch,) = Loader(forked(1), **BATCHINGS[batching], rank=1, world_size=2)
    assert batch.logprobs(model).shape == (0,)
    (loss := batch.loss(model)).backward()
    assert loss.item() == 0
    assert all(each.grad is not None and not each.grad.any() for each in model.parameters())


def test_label_smoothing(forked):
    store, model = forked(3), model_of("Gemma2")
    total = sum(
        torch.nn.functional.cross_entropy(
            model(torch.tensor(each["input_ids"])[None]).logits[0, :-1],
            torch.tensor(each["labels"][1:]),
            reduction="sum",
            label_smoothing=0.2,
        )
        for each in store
    )
    (batch,) = Loader(store, 512, batching="tree")
    assert_same(batch.loss(model, label_smoothing=0.2), total / batch.targets)


def test_logits_that_the_model_treats_in_its_own_way_are_left_to_it(forked):
    store, model = forked(3), model_of()
    model.lm_head.register_forward_hook(lambda _, given, logits: logits.relu())
    assert_same(step(model, store), reference(model, store))


@pytest.mark.parametrize("kind", ["Llama", "Gemma2"])
def test_no_pass_holds_the_logits_of_all_labels(forked, kind):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
            return result

    store, model = forked(40), tiny_model(kind, vocab_size=2000, head_dim=8)
    (batch,) = Loader(store, 4096, batching="tree")
    batch.loss(model)
    with Largest() as largest:
        batch.loss(model).backward()
        batch.logprobs(model).sum().backward()
    assert 0 < largest.size < batch.targets * 2000 / 5


@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_shares_too(forked, autocast):
    store, model = forked(6), model_of()
    expected = reference(model, store)
    halved = model if autocast else copy.deepcopy(model).bfloat16()
    (batch,) = Loader(store, 512, batching="tree")
    with torch.autocast("cpu", enabled=autocast):
        loss = batch.loss(halved)
    loss.backward()
    assert loss.item() == pytest.approx(expected[0].item(), 0.01)
    assert torch.cosine_similarity(gradient(halved).float(), expected[1], 0) > 0.99


@pytest.mark.parametrize("kind", ["Llama", "GPT2", "Mamba", "Bloom"])
def test_a_model_that_is_called_on_a_tree_says_what_to_do(forked, kind):
    (batch,) = Loader(forked(2), 512, batching="tree", tensors="torch")
    with pytest.raises(UsageError, match=r"batch\.loss"):
        model_of(kind)(**batch)


def test_a_change_to_the_batchs_own_arrays_is_heeded(forked):
    model = model_of()
    (batch,) = Loader(forked(2), 512, tensors="torch")
    batch["labels"][0, :40] = -100
    batch["input_ids"][0, 50] = 9
    batch.step_targets = None
    assert_same(batch.loss(model), model(**batch).loss)
    (batch,) = Loader(forked(2), batching="pad", batch_size=9, tensors="torch")
    batch["attention_mask"][0, 3] = 0
    batch.step_targets = None
    assert_same(batch.loss(model), model(**batch).loss)


def test_scoring_shares_tokens_and_gives_each_labels_own_loss(forked, tmp_path):
    store, model, runs = forked(8), model_of("Gemma3Text"), []
    computed = tokens_computed(
        model, lambda: runs.append(tokenloom.score(store, model, tmp_path / str(len(runs))))
    )
    assert computed < 0.6 * store.lengths.sum()
    expected = [loss_alone(model, [each]).item() * (each["labels"] >= 0).sum() for each in store]
    assert runs[0].examples()["loss"].to_pylist() == pytest.approx(expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Llama", "Gemma2"])
def test_two_ranks_under_ddp_and_fsdp(forked, tmp_path, kind):
    store, model = (
        forked(6),
        tiny_model(kind, initializer_range=0.2, tie_word_embeddings=False, **SHARING[kind]),
    )
    assert len(Loader(store, 100, batching="tree")) <= 5
    model.save_pretrained(tmp_path / "model")
    torchrun(2, ROOT / "tests/support/ranks.py", store.path, tmp_path / "model", tmp_path / "out")
    found, expected = torch.load(tmp_path / "out"), reference(model, store)[1]
    assert len(found) == 10
    assert_same(found, dict.fromkeys(found, expected))
