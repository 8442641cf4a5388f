import shutil
import statistics
from collections import defaultdict

import pytest

import tokenloom
from tests.support import ROOT, chat, write_lines
from tests.support.stores import REWRITING, tagger, tiny_model
from tests.support.wording import removals

ROWS = [
    chat("q", "a" * (n + 1), topic=topic, info={"by": {"name": f"n{n % 2}"}, "rank": n}, tags=tags)
    for n, (topic, tags) in enumerate(
        [("math", ["x"]), ("it's", []), ("math", ["x", "y"]), ("art", [])]
    )
]


@pytest.fixture
def store(build):
    return build(
        ROWS, keep=["topic", "info.by.name", "info.rank", "tags"], shard_bytes=200, workers=1
    )


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ("topic = 'math'", [1, 3]),
        ("TOPIC = 'it''s' or targets > 4 -- a comment", [2, 4]),
        ("info.by.name = 'n1' and info.rank < 2", [2]),
        ('"info.rank" - targets < 0 and line > 3', [4]),
        ("'y' in tags", [3]),
        ("file like '%iter%' and example = 1", [2]),
        ("length > (select median(length) from examples)", [3, 4]),
        ("row_number() over (partition by topic order by length desc) = 1", [2, 3, 4]),
        ("false", []),
    ],
)
@pytest.mark.once
def test_expressions(store, where, lines):
    assert tokenloom.select(store, where=where).lines.tolist() == lines


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("reward > 0", "The columns are .*topic.*\n.*--keep"),
        ("length", "true or false"),
        ("unnest([true, false])", "true or false"),
        ("true; drop table examples", "more than one statement"),
        ("true) from examples --", "syntax"),
        ("(select count(*) from read_text('FILE')) > 0", "no file"),
        ("(select count(*) from 'FILE') > 0", "no file"),
        ("exists (from glob('*'))", "no file"),
        ("exists (from ROWS)", "ROWS"),
        (" ", "takes an expression"),
    ],
)
@pytest.mark.once
def test_refusals(store, tmp_path, where, cause):
    file = write_lines(tmp_path / "secret.csv", ["a,b", "1,2"])
    with pytest.raises(tokenloom.UsageError, match=cause):
        tokenloom.select(store, where=where.replace("FILE", str(file)))


@pytest.mark.once
def test_a_record_stays_only_if_all_its_examples_pass(build):
    store = build([chat("a", "b", "c", "d" * 9), chat("a", "b", "c", "d")], chat_template=REWRITING)
    assert tokenloom.select(store, where="targets < 9").lines.tolist() == [2, 2]


@pytest.mark.once
def test_a_missing_value_fails_with_a_warning(build):
    store = build([{"text": "a", "reward": 1}, {"text": "b"}], keep="reward")
    with pytest.warns(tokenloom.TokenloomWarning, match="null for 1 example"):
        assert removals(tokenloom.select(store, where="reward > 0")) == [(2, "where")]


def test_a_runs_columns_serve_its_store_and_any_view_of_it(build, tmp_path):
    rows = [row | {"loss": n} for n, row in enumerate(ROWS)]
    store, model = build(rows, keep=["topic", "loss"]), tiny_model()
    torch = pytest.importorskip("torch")
    means = [
        model(**{k: torch.tensor(each[k])[None] for k in ("input_ids", "labels")}).loss.item()
        for each in store
    ]
    run = tokenloom.score(store, model, tmp_path / "run")
    table = run.examples().to_pydict()
    assert table["mean_loss"] == pytest.approx(means, rel=1e-4)
    assert (table["topic"], table["meta_loss"]) == (["math", "it's", "math", "art"], [0, 1, 2, 3])

    limit = sum(sorted(means)[1:3]) / 2
    low = [n + 1 for n, mean in enumerate(means) if mean < limit]
    for given, where, lines in (
        (store, f"mean_loss < {limit}", low),
        (store[1:], f"run_loss / scored < {limit}", [n for n in low if n > 1]),
        (store, "loss = 3", [4]),
    ):
        assert tokenloom.select(given, where=where, run=run.path).lines.tolist() == lines

    saved = store[2:].save(tmp_path / "late.view")
    of_view = tokenloom.score(saved.view_path, model, tmp_path / "late.run")
    where = f"abs(mean_loss - {means[3]}) < 1e-4"
    assert tokenloom.select(store[3:], where=where, run=of_view).lines.tolist() == [4]
    with pytest.raises(tokenloom.UsageError, match="does not have the examples"):
        tokenloom.select(store, where=where, run=of_view)


@pytest.mark.once
def test_a_run_of_the_release_gains_mean_loss(tmp_path):
    shutil.copytree(ROOT / "tests/released/v1", tmp_path, dirs_exist_ok=True)
    rows = tokenloom.open_run(tmp_path / "run").examples(["loss", "scored"]).to_pylist()
    means = [row["loss"] / row["scored"] for row in rows]
    where = f"mean_loss >= {max(means) - 1e-9}"
    view = tokenloom.select(tmp_path / "store", where=where, run=tmp_path / "run")
    assert view.numbers.tolist() == [n for n, mean in enumerate(means) if mean == max(means)]


@pytest.mark.parametrize("is_of_release", [False, True])
def test_a_taggers_mean_loss_is_for_each_labelled_word(build, tmp_path, is_of_release):
    if is_of_release:
        run = tokenloom.open_run(ROOT / "tests/released/v0.1/tagging.run")
    else:
        store = build([{"tokens": ["ab", "cde", "f"][:n], "tags": ["B-X"] * n} for n in (1, 2, 3)])
        run = tokenloom.score(store, tagger(store.label_names), tmp_path / "run")
    losses = defaultdict(list)
    for token in run.tokens(["example", "loss"]).drop_null().to_pylist():
        losses[token["example"]].append(token["loss"])
    assert max(map(len, losses.values())) > 1
    means = [statistics.mean(own) for own in losses.values()]
    assert run.examples()["mean_loss"].to_pylist() == pytest.approx(means, rel=1e-5)
