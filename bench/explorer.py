"""The explorer on a large run, and its suspects on planted errors."""

import random
import statistics
import time
from functools import partial

import torch
import transformers

import tokenloom
from bench.common import RUNS, Bench
from bench.scoring import NER, tiny_tagger
from tests.support.browser import chromium, exploring
from tokenloom.explorer import queries

SEEDS, PLANTED, TOP = range(5), 100, 200


def explorer(bench: Bench) -> None:
    transformers.logging.set_verbosity_error()
    sentences = list(tokenloom.read(bench.public("tagging/en_ewt-ud-dev.iob2")))
    _speed(bench, sentences)
    model = _remembering(transformers.AutoModelForTokenClassification.from_pretrained(NER))
    for name, only_entities, target in ("any word", False, 95), ("entity words", True, 75):
        counts = [_found(bench, sentences, model, seed, only_entities) for seed in SEEDS]
        ours, by_loss = map(statistics.mean, zip(*counts, strict=True))
        title = f"Of {PLANTED} errors planted on {name}, in the top {TOP} suspects"
        bench.report(title, f"{ours:.1f}", f"{by_loss:.1f}", "", str(target), ours >= target)


def _speed(bench: Bench, sentences) -> None:
    rng = random.Random(0)
    pairs = (rng.choices(sentences, k=2) for _ in range(152_000))
    rows = [{"tokens": a.words + b.words, "tags": a.tags + b.tags} for a, b in pairs]
    store = tokenloom.build(rows, tokenizer=NER, out=bench.work / "large.store")
    assert store.summary["tokens"] >= 5e6
    path = bench.work / "large.run"
    tokenloom.score(store, tiny_tagger(), path, hidden_states=True, max_tokens=8192)
    with chromium() as browser:
        seconds = statistics.median(_first_page(browser, path) for _ in range(RUNS))
    bench.at_most("Explorer: first page of a run of 5 M tokens", seconds, " s", 3)

    run = tokenloom.open_run(path)
    asked = {
        "examples by loss": partial(queries.ranked, run),
        "a confusion cell": partial(queries.ranked, run, label="B-LOC", prediction="O"),
        "a page's tokens": partial(queries.tokens_in, run, range(0, len(store), len(store) // 10)),
        "loss by token": partial(queries.loss_by, run, "token"),
        "loss by label": partial(queries.loss_by, run, "label"),
        **{
            f"{kind} entities": partial(queries.errors, run, kind) for kind in run.metrics["errors"]
        },
        "suspects": partial(queries.suspects, run, limit=2000),
        "embeddings": lambda: queries.project(queries.hidden_states(run).states),
        "comparison": partial(queries.changes, run, run, "fixed"),
        "raw rows": partial(queries.rows, run, "tokens", offset=4_000_000),
        "search": partial(queries.search, store, "new york"),
        "exact duplicates": partial(queries.exact_duplicates, store),
        "near duplicates": partial(queries.near_duplicates, store),
    }
    times = {
        name: statistics.median(_seconds(ask) for _ in range(RUNS)) for name, ask in asked.items()
    }
    print(", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items()))
    slowest = max(times, key=times.get)
    bench.at_most(f"… the slowest of its {len(times)} queries ({slowest})", times[slowest], " s", 1)


def _seconds(function) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _first_page(browser, path) -> float:
    """From asking a new server for it, in a browser with an empty cache."""
    with exploring(path) as (address, _), browser.new_context() as context:
        page = context.new_page()
        return _seconds(lambda: (page.goto(address), page.locator(".tl-matrix").wait_for()))


def _remembering(model):
    """Planting changes labels and no token, so each batch needs to be run only once."""
    forward, known = model.forward, {}

    def remembered(input_ids: torch.Tensor, **more):
        key = input_ids.shape, input_ids.numpy().tobytes()
        known[key] = known.get(key) or forward(input_ids, **more)
        return known[key]

    model.forward = remembered
    return model


def _found(bench: Bench, sentences, model, seed: int, only_entities: bool) -> tuple[int, int]:
    """How many planted errors are among the top suspects, and among the words of highest loss."""
    rng, rows = random.Random(seed), [{"tokens": s.words, "tags": list(s.tags)} for s in sentences]
    tags = sorted({tag for each in sentences for tag in each.tags})
    places = [
        (number, word)
        for number, each in enumerate(sentences)
        for word, tag in enumerate(each.tags)
        if tag != "O" or not only_entities
    ]
    planted = rng.sample(places, PLANTED)
    for number, word in planted:
        rows[number]["tags"][word] = rng.choice(
            [t for t in tags if t != sentences[number].tags[word]]
        )
    store = tokenloom.build(rows, tokenizer=NER, out=bench.work / "planted.store")
    run = tokenloom.score(store, model, bench.work / "planted.run")
    by_loss = queries.sql(run, f"from words order by loss desc limit {TOP}")
    return tuple(
        sum((row["example"], row["word_id"]) in planted for row in top.to_pylist())
        for top in (queries.suspects(run, limit=TOP), by_loss)
    )
