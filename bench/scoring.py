"""`score` beside the plain loops that people write. Both sides start from a loaded model."""

import json
import random
import string
import sys
import time

import torch
import transformers
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2

import tokenloom
from bench.common import Bench, watch

NER, BERT = "dslim/bert-base-NER", "google-bert/bert-base-cased"
CLOZE_ITEMS = 400


def score(bench: Bench) -> None:
    transformers.logging.set_verbosity_error()
    with torch.no_grad():
        _tagging(bench)
        _cloze(bench)
    _memory(bench)


def _ours(bench: Bench, source, tokenizer, model, name: str, **options) -> tuple[dict, float]:
    start = time.perf_counter()
    store = tokenloom.build(source, tokenizer=tokenizer, out=bench.work / f"{name}.store")
    run = tokenloom.score(store, model, bench.work / f"{name}.run", **options)
    return run.metrics, len(store) / (time.perf_counter() - start)


def _tagging(bench: Bench) -> None:
    path = bench.public("tagging/en_ewt-ud-dev.iob2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(NER)
    model = transformers.AutoModelForTokenClassification.from_pretrained(NER)
    sentences, predicted = list(tokenloom.read(path)), []
    random.Random(0).shuffle(sentences)
    start = time.perf_counter()
    for first in range(0, len(sentences), 8):
        words = [each.words for each in sentences[first : first + 8]]
        inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        for row, best in enumerate(model(**inputs).logits.argmax(-1).tolist()):
            firsts = map(inputs.word_ids(row).index, range(len(words[row])))
            predicted.append([model.config.id2label[best[place]] for place in firsts])
    peer = len(sentences) / (time.perf_counter() - start)

    metrics, ours = _ours(bench, path, tokenizer, model, "tagging")
    gold = [each.tags for each in sentences]
    theirs = f1_score(gold, predicted, mode="strict", scheme=IOB2), f1_score(gold, predicted)
    _same("F1, strict and lenient", (metrics["f1"], metrics["lenient"]["f1"]), theirs)
    bench.ratio("Score tagging, against shuffled batches of 8", ours, peer, "sentences/s", 2)


def _cloze(bench: Bench) -> None:
    lines = bench.public("cloze/winogrande_dev.jsonl").read_bytes().splitlines()
    items, right = [json.loads(line) for line in lines[:CLOZE_ITEMS]], 0.0
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    model = transformers.AutoModelForMaskedLM.from_pretrained(BERT)
    start = time.perf_counter()
    for first in range(0, len(items), 8):
        batch = items[first : first + 8]
        texts = [item["sentence"].replace("_", tokenizer.mask_token) for item in batch]
        inputs = tokenizer(texts, padding="max_length", max_length=128, return_tensors="pt")
        gaps = model(**inputs).logits[inputs.input_ids == tokenizer.mask_token_id]
        for item, logits in zip(batch, gaps, strict=True):
            options = (tokenizer.tokenize(item[key]) for key in ("option1", "option2"))
            longest = [
                max(each, key=lambda p: len(p.strip(string.punctuation))) for each in options
            ]
            best = logits[tokenizer.convert_tokens_to_ids(longest)]
            best = best == best.max()
            right += (best[int(item["answer"]) - 1] / best.sum()).item()
    peer = len(items) / (time.perf_counter() - start)

    metrics, ours = _ours(bench, items, tokenizer, model, "cloze", method="longest-piece")
    _same("Accuracy", (metrics["accuracy"],), (right / len(items),))
    bench.ratio("Score longest-piece cloze, against rows of 128", ours, peer, "items/s", 5)


def tiny_tagger():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.AutoConfig.from_pretrained(NER, num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    return transformers.AutoModelForTokenClassification.from_config(config)


def _memory(bench: Bench) -> None:
    """With a tiny model, so that what grows with the store would show."""
    tiny_tagger().save_pretrained(bench.work / "tiny")
    peaks, path = [], bench.public("tagging/en_ewt-ud-dev.iob2")
    for copies in (10, 100):
        (source := bench.work / "copies.iob2").write_bytes(path.read_bytes() * copies)
        store = tokenloom.build(source, tokenizer=BERT, out=bench.work / "copies.store")
        flags = (
            "--model",
            bench.work / "tiny",
            "--out",
            bench.work / "copies.run",
            "--hidden-states",
        )
        peaks.append(watch(sys.executable, "-m", "tokenloom", "score", store.path, *flags)[1])
    figures = " and ".join(f"{peak:,.0f} MB" for peak in peaks)
    growth = peaks[1] / peaks[0]
    bench.report(
        "Memory to score 0.35 M and 3.5 M tokens",
        figures,
        "",
        f"{growth:.2f}×",
        "flat",
        growth < 1.15,
    )


def _same(name: str, ours, theirs) -> None:
    print(f"{name}: {ours} here, {theirs} from the plain loop.")
    if any(abs(a - b) > 1e-3 for a, b in zip(ours, theirs, strict=True)):
        raise AssertionError(f"{name} differs from the plain loop's")
