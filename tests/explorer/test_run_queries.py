import io
import math
import random
import statistics
from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import ROOT
from tests.support.stores import tagger
from tests.support.tagged import is_well_formed
from tokenloom.explorer import queries
from tokenloom.tasks.tagging.explorer.errors import errors_of_type
from tokenloom.tasks.tagging.explorer.proposals import proposals
from tokenloom.tasks.tagging.tags import spliced

NAMES = ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
PREDICTED = dict(zip("defgh", NAMES, strict=True))


@pytest.fixture
def scored(build, spaceless, tmp_path):
    """A run whose model tags each word by its first letter, in a folder with an awkward name."""

    def run(sentences, names=NAMES, out="a=[1]'s run", **options):
        rows = [{"tokens": words, "tags": tags} for words, tags in sentences]
        store = build(rows, tokenizer=spaceless, **options)
        return tokenloom.score(store, tagger(names), tmp_path / out, hidden_states=True)

    return run


def noise(count):
    rng = random.Random(0)
    sizes = (rng.randint(1, 9) for _ in range(count))
    return [
        ([rng.choice("ddefgh") + "x" for _ in range(n)], rng.choices(["O", *NAMES], k=n))
        for n in sizes
    ]


@pytest.mark.parametrize("options", [{}, {"label_pieces": "all", "max_length": 8}])
def test_cells_and_errors_agree_with_the_sentences(scored, options):
    run = scored(sentences := noise(400), **options)
    lines = {
        line
        for line, (words, tags) in enumerate(sentences, 1)
        if ("e", "I-PER") in ((word[0], tag) for word, tag in zip(words, tags, strict=True))
    }
    found = queries.ranked(run, label="I-PER", prediction="B-LOC", limit=999).rows
    assert set(found["line"].to_pylist()) == lines
    assert found["loss"].to_pylist() == sorted(found["loss"].to_pylist(), reverse=True)
    for kind, count in run.metrics["errors"].items():
        rows = queries.errors(run, kind, limit=9999).rows
        assert len(rows) == count > 0
        assert queries.errors(run, kind, limit=3, offset=2).rows == rows.slice(2, 3)


def test_each_kind_of_error_names_its_words(scored):
    words = ["d1", "d2", "e3", "d4", "g5", "d6", "e7", "d8"]
    run = scored([(words, ["B-PER", "O", "O", "O", "B-LOC", "O", "B-LOC", "I-LOC"])])
    texts = {
        kind: queries.errors(run, kind).rows["text"].to_pylist() for kind in run.metrics["errors"]
    }
    assert texts == {"missed": ["d1"], "spurious": ["e3"], "type": ["g5"], "boundary": ["e7 d8"]}


def test_loss_by_label_is_that_of_plain_python(scored):
    losses, total = defaultdict(list), math.log(math.exp(2) + 4)
    for words, tags in (sentences := noise(50)):
        for word, tag in zip(words, tags, strict=True):
            losses[tag].append(total - 2 * (PREDICTED[word[0]] == tag))
    rows = queries.loss_by(scored(sentences), "label").to_pylist()
    assert [row["label"] for row in rows] == sorted(losses, key=lambda tag: -sum(losses[tag]))
    for row in rows:
        own = losses[row.pop("label")]
        expected = len(own), statistics.mean(own), statistics.median(own), sum(own)
        assert tuple(row.values()) == pytest.approx(expected, rel=1e-5)


def test_each_sign_alone_makes_a_suspect(scored):
    usual = [(["dog", "eden", "fell"], ["O", "B-LOC", "I-LOC"])] * 6 + [(["dora"], ["B-PER"])] * 6
    odd = [(["ghost"], ["B-LOC"]), (["dora"], ["O"]), (["harry"], ["I-PER"])]
    rows = queries.suspects(scored(usual + odd), limit=3).to_pylist()
    assert {
        row["word"]: (row["suggestion"], row["otherwise"], row["ill_formed"]) for row in rows
    } == {
        "ghost": ("B-PER", 0, False),
        "dora": ("B-PER", 6, False),
        "harry": ("B-PER", 0, True),
    }


def test_two_taggers_are_compared_word_by_word(scored):
    other = ["O", "B-PER", "I-LOC", "B-LOC", "I-PER"]
    before, after = scored(sentences := noise(60)), scored(sentences, other, "other")
    changes = Counter(
        (PREDICTED[word[0]] == tag, other["defgh".index(word[0])] == tag)
        for words, tags in sentences
        for word, tag in zip(words, tags, strict=True)
    )
    assert queries.count_changes(before, after) == {
        "fixed": changes[False, True],
        "broken": changes[True, False],
    }
    assert (
        sum(queries.changes(before, after, "fixed", limit=99).rows["fixed"].to_pylist())
        == changes[False, True]
    )
    with pytest.raises(tokenloom.UsageError, match="different stores"):
        queries.count_changes(before, scored([(["new"], ["B-LOC"])], out="third"))


def test_the_sample_of_states_matches_the_run_and_neighbours_are_by_cosine(scored):
    run = scored(noise(40))
    sample = queries.hidden_states(run, 30)
    stored = {
        (row["example"], row["position"]): row["hidden_state"] for row in run.tokens().to_pylist()
    }
    states = np.array([stored[row["example"], row["position"]] for row in sample.words.to_pylist()])
    assert states.shape == (30, 8)
    np.testing.assert_array_equal(sample.states, states)
    cosines = sorted(a @ states[4] / np.linalg.norm(a) / np.linalg.norm(states[4]) for a in states)
    assert queries.neighbours(sample, 4, 3)["similarity"].to_pylist() == pytest.approx(
        cosines[-2:-5:-1], abs=1e-4
    )
    for method, centre in ("PCA", states.mean(axis=0)), ("SVD", 0):
        left, values, _ = np.linalg.svd(states - centre, full_matrices=False)
        np.testing.assert_allclose(
            abs(queries.project(sample.states, method)), abs(left * values)[:, :2], atol=1e-2
        )
    downloaded = pq.read_table(io.BytesIO(queries.as_parquet(run, "tokens")))
    assert downloaded.to_pylist() == run.tokens().drop_columns("hidden_state").to_pylist()


def test_runs_of_two_stores_are_matched_by_their_words(scored):
    twice = ["dog", "eden"], ["O", "B-PER"]
    before = scored([(["gone"], ["O"]), twice, twice, (["go"], ["B-PER"])])
    mended = twice[0], ["O", "B-LOC"]
    after = scored([(["go"], ["O"]), twice, mended, (["fresh"], ["O"])], out="after")
    assert queries.count_changes(before, after) == {"fixed": 1, "broken": 1, "relabelled": 2}
    pairs = {
        kind: queries.changes(before, after, kind).rows.select(["example", "other"]).to_pylist()
        for kind in ("fixed", "broken")
    }
    assert pairs == {"fixed": [{"example": 2, "other": 2}], "broken": [{"example": 3, "other": 0}]}


def test_the_errors_of_a_type_are_those_of_all_that_have_it(scored):
    run = scored(noise(100))
    every = [
        error | {"kind": kind}
        for kind in run.metrics["errors"]
        for error in queries.errors(run, kind, limit=9999).rows.to_pylist()
    ]
    found = errors_of_type(run, "PER").to_pylist()
    assert sorted(found, key=str) == sorted((e for e in every if e["type"] == "PER"), key=str) != []


@pytest.mark.parametrize("options", [{}, {"max_length": 8}])
def test_no_proposal_leaves_a_stray_tag_and_none_overlap(scored, options):
    sentences = [(words, spliced(tags, 0, tags)) for words, tags in noise(300)]
    listed = proposals(scored(sentences, **options))
    assert len(listed) > 100
    for suspect, start, words, new in listed:
        own_words, tags = sentences[suspect["line"] - 1]
        assert (own_words[start : start + len(new)], is_well_formed(tags)) == (words, True)
        assert tags[start : start + len(new)] != new
        tags[start : start + len(new)] = new
        assert is_well_formed(tags)


def test_a_release_cloze_run_is_ranked_by_the_lead_over_its_answer():
    run = tokenloom.open_run(ROOT / "tests/released/v0.1/cloze.run")
    leads = [max(e["scores"]) - e["scores"][e["answer"]] for e in run.examples().to_pylist()]
    assert queries.ranked(run).rows["loss"].to_pylist() == sorted(leads, reverse=True)
