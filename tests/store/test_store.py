import json

import pyarrow as pa
import pytest

import tokenloom
from tests.support import chat, tokens, vocabularies
from tests.support.stores import conversations


def shard_tables(store):
    return [pa.ipc.open_stream(path).read_all() for path in sorted(store.path.glob("*.arrow"))]


def test_shards_are_plain_arrow_streams_in_input_order(build):
    store = build(conversations(60), shard_bytes=1000, workers=1)
    rows = pa.concat_tables(shard_tables(store)).to_pylist()
    assert [row["line"] for row in rows] == list(range(1, 61))
    for row, (ids, labels) in zip(rows, tokens(store), strict=True):
        assert (row["input_ids"], row["mask"]) == (ids, [label != -100 for label in labels])
        assert (row["length"], row["targets"]) == (len(ids), sum(row["mask"]))


@pytest.mark.parametrize(("size", "kind"), [(65_536, pa.uint16()), (65_537, pa.uint32())])
def test_ids_take_the_narrowest_type_that_holds_the_added_tokens_too(build, tmp_path, size, kind):
    content = vocabularies.definition(special=())
    content["model"]["vocab"] |= {f"filler{number}": number for number in range(259, size - 1)}
    content["added_tokens"].append(vocabularies.added("<last>", size - 1))
    store = build([{"text": "a<last>"}], tokenizer=vocabularies.save(tmp_path / "t", content))
    assert shard_tables(store)[0].schema.field("input_ids").type.value_type == kind
    assert tokens(store)[0][0] == [100, size - 1, 2]


def test_indexing_is_a_sequences(build):
    store = build(conversations(3))
    assert (store[-1]["line"], store[0]["file"], len(list(store))) == (3, "<iterable>", 3)
    with pytest.raises(IndexError):
        store[3]


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (lambda shard, manifest: shard.unlink(), "damaged-store"),
        (lambda shard, manifest: shard.write_bytes(shard.read_bytes()[:-9]), "damaged-store"),
        (lambda shard, manifest: manifest.unlink(), "not-a-store"),
        (
            lambda shard, manifest: manifest.write_text(
                json.dumps({"format": "tokenloom-store", "version": 99})
            ),
            "newer-store",
        ),
    ],
)
def test_a_store_is_complete_or_does_not_open(build, harm, code):
    folder = build(conversations(3)).path
    harm(next(folder.glob("*.arrow")), folder / "manifest.json")
    with pytest.raises(tokenloom.DataError, match=code):
        tokenloom.open(folder)


def test_a_split_goes_by_content_so_that_adding_data_moves_nothing(build):
    rows = [chat(f"q{n}", "a", "more", "b") for n in range(600)]
    rewriting = (
        "{% for m in messages %}{{ '!' if loop.last and m.role != 'user' }}"
        "{{ m.content }}</s>{% endfor %}"
    )

    def held_out(records, seed=0):
        train, validation = build(records, chat_template=rewriting).split(0.25, seed)
        sides = [
            {json.dumps(records[each["line"] - 1]) for each in side} for side in (train, validation)
        ]
        assert len(train) + len(validation) == 2 * len(records)
        assert sides[0].isdisjoint(sides[1])
        assert validation.report["examples"] == len(validation)
        return sides[1]

    few = held_out(rows[:300] + rows[:50])
    assert 55 < len(few) < 95
    assert few == held_out(rows[::-1]) & set(map(json.dumps, rows[:300]))
    assert few != held_out(rows[:300], seed=1)
