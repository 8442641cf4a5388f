import collections
import itertools
import subprocess
import sys

import pytest

import tokenloom
from tests.support import chat, marked, tool, write_lines
from tests.support.stores import conversations, documents


@pytest.fixture
def recipe(tmp_path):
    write_lines(tmp_path / "chats.jsonl", conversations(40))
    write_lines(tmp_path / "web" / "a.jsonl", documents([30] * 5))
    write_lines(tmp_path / "web" / "b.jsonl", documents([40] * 5))

    def write(text):
        (tmp_path / "recipe.yaml").write_text(text)
        return tmp_path / "recipe.yaml"

    return write


def first(loader, count=6):
    return [batch["input_ids"].tolist() for batch in itertools.islice(loader, count)]


def test_a_recipe_gives_the_loader_that_the_same_calls_would(recipe, build, small, tmp_path):
    path = recipe(f"""
        tokenizer: {small}
        sources:
          - {{path: chats.jsonl, weight: 3, only_last: always}}
          - {{path: web, shuffle: false}}
        validation: 0.2
        loader: {{seq_len: 128, batch_size: 2, seed: 5}}
    """)
    chats = build(tmp_path / "chats.jsonl", only_last="always").split(0.2)
    web = build(tmp_path / "web").split(0.2)
    train = tokenloom.Loader({chats[0]: 3, web[0]: 1}, 128, 2, seed=5, shuffle=[True, False])
    assert first(tokenloom.from_recipe(path)) == first(train)
    evaluation = tokenloom.Loader([chats[1], web[1]], 128, 3, shuffle=False)
    assert first(tokenloom.from_recipe(path, split="eval", batch_size=3), 99) == first(
        evaluation, 99
    )


PHASED = """
    tokenizer: {}
    sources: [{{path: chats.jsonl, weight: 3}}, {{path: web, name: pages}}]
    validation: 0.3
    steps: 10
    loader:
      seq_len: 128
      batch_size: 2
      weight_by: tokens
      drop_last: true
      phases: [{{at: 0.8, weights: {{chats: 0, pages: 1}}}}]
"""


def test_a_phase_starts_at_a_share_of_the_steps_and_names_its_sources(recipe, small):
    loader = tokenloom.from_recipe(recipe(PHASED.format(small)), accumulate=2)
    sources = [{each["source"] for each in b.info} for b in itertools.islice(loader, 20)]
    assert "chats" in sources[15]
    assert sources[16:] == [{"pages"}] * 4
    for old, new, message in (
        ("steps: 10", "", "needs the length of the run"),
        ("at: 0.8", "at: 80", "share of the run"),
        ("pages: 1", "page: 1", "Did you mean 'pages'"),
        ("weight: 3", "weight: 3, name: pages", "Two sources are named 'pages'"),
    ):
        with pytest.raises(tokenloom.UsageError, match=message):
            tokenloom.from_recipe(recipe(PHASED.format(small).replace(old, new)))


def test_evaluation_can_give_a_loader_for_each_source(recipe, build, small, tmp_path):
    loaders = tokenloom.from_recipe(recipe(PHASED.format(small)), "eval", by_source=True)
    assert list(loaders) == ["chats", "pages"]
    for loader, source in zip(loaders.values(), ["chats.jsonl", "web"], strict=True):
        held_out = build(tmp_path / source).split(0.3)[1]
        assert first(loader, 99) == first(tokenloom.Loader(held_out, 128, 2, shuffle=False), 99)


@pytest.mark.slow
def test_plan_gives_what_each_phase_then_serves(recipe, small):
    path = recipe(PHASED.format(small))
    plan = tokenloom.plan(path, world_size=3)
    ranks = [tokenloom.from_recipe(path, rank=rank, world_size=3) for rank in range(3)]
    tokens = collections.Counter()
    for step, batches in enumerate(itertools.islice(zip(*ranks, strict=True), 10)):
        for batch in batches:
            for info, (_, _, length) in zip(batch.info, batch.places, strict=True):
                tokens[8 * (step >= 8), info["source"]] += length
    assert tokens == collections.Counter(
        {
            (phase["from_step"], source["name"]): source["tokens"]
            for phase in plan["phases"]
            for source in phase["sources"]
        }
    )
    assert plan["phases"][0]["sources"][0]["share"] == pytest.approx(0.75, abs=0.02)
    later = tokenloom.plan(path, phases=[{"at": 0.5, "weights": [1, 1]}])
    assert later["phases"][1]["from_step"] == 5
    assert tokenloom.plan(recipe(PHASED.format(small) + "      world_size: 3")) == plan
    assert tokenloom.plan(path, 5)["findings"][-1]["code"] == "unreached-phase"


@pytest.mark.parametrize("weight_by", ["rows", "labels"])
def test_plan_by_default_runs_until_every_source_has_been_seen(build, weight_by):
    stores = {build(conversations(90)): 1, build(documents([30] * 50)): 1}
    phases = [{"from_row": 20, "weights": [1, 4]}]
    plan = tokenloom.plan(stores, seq_len=128, weight_by=weight_by, phases=phases)
    assert 1 <= min(source["epochs"] for source in plan["sources"]) < 1.05


def test_plan_leaves_out_what_drop_last_does(build):
    loader = tokenloom.Loader(build(conversations(23)), None, 5, "pad", drop_last=True)
    batches = [*loader, *loader, next(iter(loader))]
    plan = tokenloom.plan(loader, 9)
    assert (plan["rows"], plan["dropped_rows"]) == (45, 3)
    assert plan["labels"] == sum(batch.targets for batch in batches)


def test_an_edited_source_is_rebuilt(recipe, small, tmp_path):
    path = recipe(f"tokenizer: {small}\nsources: [chats.jsonl]\nloader: {{batching: pad}}")
    assert len(tokenloom.from_recipe(path)) == 40
    write_lines(tmp_path / "chats.jsonl", conversations(7))
    assert len(tokenloom.from_recipe(path)) == 7


def test_ranks_that_start_together_build_once(recipe, small, tmp_path):
    path = recipe(f"tokenizer: {small}\nsources: [chats.jsonl]\nloader: {{batching: pad}}")
    script = (
        "import sys, tokenloom, tokenloom.building.shards as shards; encode = shards.encode_chunks;"
        "shards.encode_chunks = lambda *args: print('encoded') or encode(*args);"
        "loader = tokenloom.from_recipe(sys.argv[1], rank=int(sys.argv[2]), world_size=4);"
        "print(*(n for batch in loader for _, n in batch.examples))"
    )
    commands = ([sys.executable, "-c", script, path, str(rank)] for rank in range(4))
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    words = [word for rank in ranks for word in rank.communicate()[0].split()]
    assert sorted(words) == sorted(["encoded", *map(str, range(40))])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tokeniser: x\nsources: [a]", "Did you mean 'tokenizer'"),
        ("tokenizer: x\nsources: [{path: a, wieght: 1}]", "Did you mean 'weight'"),
        ("tokenizer: x\nsources: [a]\nseq_len: 8", "belongs under loader"),
        ("sources: [a]", "needs a tokenizer"),
        ("sources: [a\n", "line 1"),
        ("just words", "is a mapping"),
    ],
)
def test_a_faulty_recipe_says_what_to_mend(recipe, text, message):
    with pytest.raises(tokenloom.UsageError, match=message):
        tokenloom.from_recipe(recipe(text))


def test_a_file_of_tools_lies_beside_the_recipe_and_its_changes_are_built(recipe, small, tmp_path):
    template = "{{ tools[0].function.name }}{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    (tmp_path / "template.jinja").write_text(template)
    path = recipe(f"""
        tokenizer: {small}
        sources: [{{path: chats.jsonl, tools: tools.json, chat_template: template.jinja}}]
    """)
    for name in "search", "fetch":
        write_lines(tmp_path / "tools.json", [[tool(name, "x")]])
        assert marked(tokenloom.from_recipe(path, seq_len=128).stores[0])[0].startswith(name)


@pytest.mark.parametrize(
    ("name", "message"), [("gone.yaml", "No such recipe"), ("chats.jsonl", "is data, not a recipe")]
)
def test_a_path_that_is_no_recipe_is_told_so(recipe, tmp_path, name, message):
    for use in tokenloom.from_recipe, tokenloom.plan:
        with pytest.raises(tokenloom.UsageError, match=message):
            use(tmp_path / name)


def test_plan_says_what_the_loader_would_warn_of(build):
    stores = [build([chat("q", "a")], chat_template=name) for name in ("chatml", "plain")]
    codes = [each["code"] for each in tokenloom.plan(stores, seq_len=64)["findings"]]
    assert codes == ["mixed-templates"]


def test_the_source_that_loses_most_to_overflow_is_named(build):
    long, short = build([chat("q", "a" * 99), chat("q", "a")]), build([chat("q", "a")] * 500)
    with pytest.warns(tokenloom.TokenloomWarning, match=f"{long.name} loses the most: 98.0%"):
        tokenloom.Loader({long: 1, short: 1}, 64, overflow="fit")


def test_a_recipe_leaves_cleaning_to_select(tmp_path, small):
    recipe = {"tokenizer": str(small), "sources": [{"path": "a.jsonl", "dedupe": "near"}]}
    with pytest.raises(tokenloom.UsageError, match="tokenloom select"):
        tokenloom.from_recipe(write_lines(tmp_path / "recipe.yaml", [recipe]))


def test_a_cache_may_be_under_the_home_folder(recipe, small, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    path = recipe(f"{{tokenizer: {small}, sources: [chats.jsonl], loader: {{seq_len: 128}}}}")
    tokenloom.from_recipe(path, cache="~/cache")
    assert ((tmp_path / "home/cache").is_dir(), (tmp_path / "~").exists()) == (True, False)
