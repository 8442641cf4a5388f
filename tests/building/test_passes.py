import pytest

from tests.support import chat, write_lines
from tokenloom.building.passes import Passes

KINDS = {
    "text": lambda n: {"text": f"n{n}"},
    "chat": lambda n: chat("q", f"n{n}"),
    "tagging": lambda n: {"tokens": ["a"], "tags": [f"B-T{n % 7}"]},
    "cloze": lambda n: {"question": f"{n} _", "options": ["a", "b"], "answer": "a"},
}


def lines(store):
    return [example["line"] for example in store]


@pytest.mark.parametrize("task", KINDS)
def test_limit_takes_a_repeatable_random_sample(build, tmp_path, task):
    rows = list(map(KINDS[task], range(300)))
    path = write_lines(tmp_path / "a.jsonl", rows)
    store = build(path, limit=40)
    assert [store.report[name] for name in ("records", "filtered", "examples")] == [300, 260, 40]
    assert lines(store) == sorted(set(lines(store)))
    assert 10 <= sum(line > 150 for line in lines(store)) <= 30
    other = build(iter(rows), limit=40, shard_bytes=500, workers=2 if task == "tagging" else 1)
    assert (lines(other), other.label_names) == (lines(store), store.label_names)
    assert lines(build(path, limit=40, seed=1, out=store.path)) != lines(store)
    assert len(build(path, limit=999)) == 300


def test_dedupe_keeps_the_first_of_equal_records_across_shards(build):
    store = build(({"text": each} for each in "abacbad"), dedupe=True, shard_bytes=20, workers=1)
    assert [each["line"] for each in store] == [1, 2, 4, 7]
    assert (store.report["filtered"], store.findings[0].count) == (3, 3)


@pytest.mark.parametrize("options", [{"dedupe": True}, {"limit": 20}])
@pytest.mark.parametrize("lines", [0, 5, 10, 40])
def test_a_file_that_changes_between_passes_is_named(
    refusal, tmp_path, monkeypatch, options, lines
):
    files = [
        write_lines(tmp_path / f"{name}.txt", [f"{name}{n}" for n in range(10)]) for name in "abc"
    ]
    run = Passes.run

    def run_and_change(*arguments, **keywords):
        yield from run(*arguments, **keywords)
        write_lines(files[1], [f"x{n}" for n in range(lines)])

    monkeypatch.setattr(Passes, "run", run_and_change)
    (error,) = refusal(files, shard_bytes=12, workers=1, on_error="skip", **options)
    assert (error.code, error.file) == ("changed-input", str(files[1]))
