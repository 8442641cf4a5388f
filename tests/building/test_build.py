import json
import os
import pickle

import pytest

import tokenloom
from tests.support import chat, codes, marked, python, tokens, vocabularies, write_lines
from tests.support.stores import contents, conversations


@pytest.mark.slow
def test_the_store_is_the_same_byte_for_byte_for_any_number_of_workers(build, tmp_path):
    rows = conversations(400)
    rows[7], rows[300] = "{broken", chat("a <|im_end|>", "b", "c")
    path = write_lines(tmp_path / "a.jsonl", rows)
    stores = [build(path, workers=count, shard_bytes=4000, on_error="skip") for count in (1, 3)]
    assert len(stores[0].shards) > 10
    assert contents(stores[0].path) == contents(stores[1].path)
    whole = build(path, on_error="skip")
    assert (tokens(whole), whole.report) == (tokens(stores[1]), stores[1].report)
    assert [example["line"] for example in stores[1]] == [n for n in range(1, 401) if n != 8]


@pytest.mark.slow
def test_workers_need_no_main_guard_and_get_the_scripts_own_dialect(tmp_path, small):
    write_lines(tmp_path / "a.jsonl", [{"line": f"number {n}"} for n in range(200)])
    script = f"""
import os, tokenloom
print("started")
parse = lambda row: {{"text": f"{{row['line']}} from {{os.getpid()}}"}}
tokenloom.register_dialect("lines", task="text", matches=lambda row: "line" in row, parse=parse)
store = tokenloom.build("a.jsonl", tokenizer={str(small)!r}, out="s", workers=2, shard_bytes=500)
print(len(store), str(os.getpid()) in store.tokenizer.decode(store[-1]["input_ids"]))
"""
    (tmp_path / "script.py").write_text(script)
    done = python("script.py", cwd=tmp_path)
    assert (done.stdout.split(), done.stderr) == (["started", "200", "False"], "")


def test_the_core_imports_neither_torch_nor_transformers(tmp_path, small):
    script = f"""
import sys, tokenloom
store = tokenloom.build([{chat("a", "b")}], tokenizer=sys.argv[1], out=sys.argv[2])
list(tokenloom.Loader(store, 64))
print({{"torch", "transformers", "pandas"}} & set(sys.modules))
"""
    assert python("-c", script, small, tmp_path / "s").stdout == "set()\n"


def test_every_bad_record_of_every_file_is_listed_and_nothing_is_written(build, tmp_path):
    first = write_lines(tmp_path / "a.jsonl", ["{", "oops"])
    second = write_lines(tmp_path / "b.jsonl", [chat("a", "b"), chat("a")])
    with pytest.raises(tokenloom.DataError, match="3 bad records of 4") as caught:
        build([first, second], out=tmp_path / "out")
    findings = pickle.loads(pickle.dumps(caught.value)).findings
    assert [(f.file, f.line) for f in findings] == [
        (str(first), 1),
        (str(first), 2),
        (str(second), 2),
    ]
    assert not (tmp_path / "out").exists()


def test_the_counts_add_up_under_max_length(build):
    rows = [chat("a", "b"), chat("moss " * 300, "green"), chat("a", "b", "c" * 40, "d"), chat("a")]
    store = build(rows, max_length=48, on_error="skip")
    counts = [
        store.report[name] for name in ("records", "rejected", "filtered", "examples", "targets")
    ]
    assert counts == [4, 1, 1, 2, 4]
    assert codes(store.findings) == ["too-long", "shortened", "nothing-to-train"]
    assert marked(store)[1].endswith("⟦b<|im_end|>⟧")


def test_an_edited_file_tokenizer_or_template_is_rebuilt(build, tmp_path):
    path, template = write_lines(tmp_path / "a.jsonl", [chat("a", "b")]), tmp_path / "t.jinja"
    template.write_text("{% for m in messages %}{{ m.content }}</s>{% endfor %}")
    folder = vocabularies.save(tmp_path / "t", vocabularies.definition())
    options = {"tokenizer": folder, "chat_template": template, "out": tmp_path / "out"}
    old = build(path, **options)

    times = path.stat()
    write_lines(path, [chat("a", "c")])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert tokens(build(path, **options))[0][0] == [100, 2, 102, 2]
    template.write_text("{% for m in messages %}{{ m.content * 2 }}</s>{% endfor %}")
    assert tokens(build(path, **options))[0][0] == [100, 100, 2, 102, 102, 2]
    vocabularies.save(folder, vocabularies.definition(merges=[("a", "a")]))
    assert tokens(build(path, **options))[0][0] == [259, 2, 102, 102, 2]

    assert tokens(old)[0][0] == [100, 2, 101, 2]
    assert contents(tmp_path / "out") == contents(
        build(path, **options | {"out": tmp_path / "new"}).path
    )


def test_a_rebuild_redoes_only_what_changed_and_a_failed_one_keeps_the_store(
    build, tmp_path, monkeypatch
):
    from tokenloom.building import shards

    write_lines(tmp_path / "in" / "b.jsonl", conversations(5))
    out = build(tmp_path / "in").path
    encoded, encode = [], shards.encode_chunks
    monkeypatch.setattr(
        shards, "encode_chunks", lambda *args: encoded.append(args[2][0].file) or encode(*args)
    )
    added = write_lines(tmp_path / "in" / "a.jsonl", conversations(2, seed=1))
    assert (len(build(tmp_path / "in", out=out)), encoded) == (7, [str(added)])

    before = contents(out)
    write_lines(added, ["{"])
    with pytest.raises(tokenloom.DataError):
        build(tmp_path / "in", out=out)
    assert contents(out) == before


def test_a_folder_that_is_not_a_store_is_never_written_into(build, tmp_path):
    mine = write_lines(tmp_path / "mine" / "manifest.json", [{"my": "file"}])
    for out in (mine.parent, mine):
        with pytest.raises(tokenloom.UsageError, match="not a store"):
            build([chat("a", "b")], out=out)
    assert [json.loads(data) for data in contents(mine.parent).values()] == [{"my": "file"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_lenght": 5}, "Did you mean 'max_length'"),
        ({"history": "join"}, "Did you mean 'joined'"),
        ({"task": "chats"}, "Did you mean 'chat'"),
        ({"max_length": "5"}, "Expected `int"),
        ({"chat_template": "{% for %}"}, "broken at line 1"),
        ({"chat_template": "nonesuch"}, "chatml"),
    ],
)
def test_options_that_cannot_work_are_usage_errors(build, options, message):
    with pytest.raises(tokenloom.UsageError, match=message):
        build([chat("a", "b")], **options)


def test_after_a_bad_last_line_the_rerun_reuses_the_finished_shards(build, refusal, tmp_path):
    source = write_lines(tmp_path / "data/a.jsonl", [*conversations(30), "{"]).parent
    options = {"out": source / "out", "shard_bytes": 500}
    assert codes(refusal(source, **options)) == ["invalid-json"]
    finished = {path: path.stat().st_ino for path in options["out"].glob("*.arrow")}
    assert len(build(source, on_error="skip", **options)) == 30
    assert len(finished) > 5
    assert {path: path.stat().st_ino for path in options["out"].glob("*.arrow")} == finished


def test_a_registered_task_cannot_return_a_key_that_would_be_lost(build):
    example = {"input_ids": [4, 5], "labels": [-100, 5], "attention_mask": [1, 1]}
    tokenloom.register_task("own", lambda record, tokenizer: example)
    tokenloom.register_dialect("own", task="own", matches=bool, parse=lambda _: tokenloom.Record())
    assert len(build([{"a": 1}])) == 1
    example["advantage"] = 0.5
    with pytest.raises(tokenloom.UsageError, match="advantage"):
        build([{"a": 1}])
