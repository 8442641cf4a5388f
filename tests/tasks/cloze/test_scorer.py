"""Each method against a plain loop over one item at a time."""

import itertools
import json
import string

import pytest

import tokenloom
from tests.support import GPT2, real_data, vocabularies

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

BERT = "google-bert/bert-base-cased"
WRITTEN = [
    ("She stirred the soup with a _.", ["spoon", "xylophone", "wooden paddle"], 0),
    ("_ is the capital of France.", ["Paris", "Zorvania"], 0),
    ("भारत की राजधानी _ है।", ["नई दिल्ली", "मुंबई", "कोलकाता", "चेन्नई"], 0),
    ("बुनकर करघे पर _ बुनता है।", ["पानी", "कपड़ा", "पहाड़", "किताब"], 1),
]


def records(items):
    return [
        {"question": text, "options": options, "answer": options[n]} for text, options, n in items
    ]


def logits_at(model, ids, place):
    """The head runs at one place, since it costs more than the layers do."""
    head = model.cls if hasattr(model, "cls") else model.lm_head
    return head(model.base_model(ids).last_hidden_state[0, place])


def longest_piece(model, tokenizer, text, option):
    pieces = tokenizer.tokenize(option) or [tokenizer.unk_token]
    piece = max(pieces, key=lambda each: len(each.strip(string.punctuation)))
    ids = tokenizer(text.replace("_", tokenizer.mask_token))["input_ids"]
    logits = logits_at(model, torch.tensor([ids]), ids.index(tokenizer.mask_token_id))
    return logits[tokenizer.convert_tokens_to_ids(piece)].item()


def pll(model, tokenizer, text, option):
    before, after = text.split("_")
    encoded, scores = tokenizer(before + option + after, return_offsets_mapping=True), []
    ids, start = encoded["input_ids"], len(before)
    for word in option.split(" "):
        spans = enumerate(encoded["offset_mapping"])
        places = [n for n, (a, b) in spans if b > start and a < start + len(word)]
        for done, place in enumerate(places):
            masked = torch.tensor([ids])
            masked[0, places[done:]] = tokenizer.mask_token_id
            scores.append(logits_at(model, masked, place).log_softmax(-1)[ids[place]].item())
        start += len(word) + 1
    return sum(scores) / len(scores)


def shallow(name, kind=transformers.AutoModelForMaskedLM, **layers):
    """The real model's first two layers, which is enough to tell a wrong input from a right one."""
    return kind.from_pretrained(name, **layers or {"num_hidden_layers": 2})


@torch.no_grad()
@pytest.mark.parametrize("name", [BERT, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
@pytest.mark.slow
def test_both_methods_agree_with_a_plain_loop(build, tmp_path, name):
    lines = real_data("cloze/winogrande_dev.jsonl").read_bytes().splitlines()[:400:50]
    rows = map(json.loads, lines)
    items = WRITTEN + [
        (r["sentence"], [r["option1"], r["option2"]], int(r["answer"]) - 1) for r in rows
    ]
    store, model = build(records(items), tokenizer=name), shallow(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for method, plain in ("longest-piece", longest_piece), ("pll", pll):
        run = tokenloom.score(store, model, tmp_path / method, method=method)
        found = itertools.chain(*run.examples()["scores"].to_pylist())
        expected = [
            plain(model, tokenizer, text, option)
            for text, options, _ in items
            for option in options
        ]
        assert list(found) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("method", ["pll", "longest-piece"])
def test_a_tie_counts_its_share_and_is_reported(build, tmp_path, method):
    # BERT knows none of these signs, so each is its unknown token.
    items = [("A _ here.", ["☃", "☄", "⚗", "⚘"], 2), ("A _ here.", ["☃", "\u200b"], 0)]
    run = tokenloom.score(
        build(records(items), tokenizer=BERT), shallow(BERT), tmp_path / "run", method=method
    )
    assert [run.metrics[name] for name in ("accuracy", "chance", "ties")] == [0.375, 0.375, 2]
    assert json.loads((run.path / "test_results.txt").read_text()) == {"test_acc": 0.375}


@torch.no_grad()
@pytest.mark.slow
def test_a_causal_model_scores_the_filled_in_text(build, tmp_path):
    from scipy.stats import binomtest

    model = shallow(GPT2, transformers.AutoModelForCausalLM, n_layer=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    run = tokenloom.score(build(records(WRITTEN), tokenizer=GPT2), model, tmp_path / "run")
    right = 0
    for (text, options, answer), found in zip(
        WRITTEN, run.examples()["scores"].to_pylist(), strict=True
    ):
        start = tokenizer.bos_token if text.startswith("_") else ""
        rows = [
            tokenizer(start + text.replace("_", each), return_tensors="pt").input_ids
            for each in options
        ]
        expected = [-model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in rows]
        assert found == pytest.approx(expected, rel=1e-4)
        right += expected.index(max(expected)) == answer
    assert run.metrics["accuracy"] == right / 4
    assert run.metrics["interval"] == pytest.approx(
        list(binomtest(right, 4).proportion_ci(method="wilson"))
    )


def tiny_masked(kind):
    torch.manual_seed(0)
    sizes = {"vocab_size": 261, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    if kind == "Bart":
        sizes |= {"decoder_layers": 1, "decoder_attention_heads": 2}
    config = getattr(transformers, f"{'Bert' if kind.islower() else kind}Config")(**sizes)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    if kind == "lora":
        peft = pytest.importorskip("peft")
        return peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False)).eval()
    return torch.compile(model, backend="eager") if kind == "compiled" else model


@torch.no_grad()
@pytest.mark.parametrize("kind", ["lora", "compiled", "Bart", "XLM"])
def test_a_masked_model_is_known_by_what_it_does(build, tmp_path, kind):
    content = vocabularies.definition(("<mask>", "<spare>"))
    tokenizer, model = vocabularies.save(tmp_path / "t", content), tiny_masked(kind)
    store = build(records([("a _ b", ["c", "d"], 0)]), tokenizer=tokenizer)
    run = tokenloom.score(store, model, tmp_path / "run")
    logits = model(input_ids=torch.tensor(store[0]["input_ids"])[None]).logits[0, 2]
    expected = logits.log_softmax(-1)[[ord("c") + 3, ord("d") + 3]].tolist()
    assert run.metrics["method"] == "pll"
    assert run.examples()["scores"][0].as_py() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(tokenloom.UsageError, match="both sides"):
        tokenloom.score(build([{"text": "ab"}], tokenizer=tokenizer), model, tmp_path / "text")
