import collections
import itertools
import tarfile
import textwrap

import pytest

import tokenloom
from tests.support import marked, write_lines
from tests.support.stores import conversations, documents
from tokenloom import TokenloomWarning, UsageError

pytestmark = pytest.mark.filterwarnings("error::tokenloom.TokenloomWarning")

WHOLE = """
    model:
      pretrained_llm: {tokenizer}
      prompt_format: llama2
      audio_locator_tag: <|clip|>
      encoder: ???
      width: ${{multiply:2,3}}
    trainer: {{max_steps: 20, accumulate_grad_batches: 2}}
    data:
      train_ds:
        prompt_format: ${{model.prompt_format}}
        token_equivalent_duration: 0.25
        sample_rate: 8000
        input_cfg:
          - type: lhotse_as_conversation
            manifest_filepath: speech.json
            audio_locator_tag: ${{model.audio_locator_tag}}
            tags: {{system_prompt: Be brief., context: Write it.}}
          - {{type: nemo_sft_jsonl, paths: chats.jsonl}}
        seed: 42
        shuffle: true
        shard_seed: randomized
        num_workers: 1
        batch_size: 4
        max_duration: 0.6
      validation_ds:
        prompt_format: ${{model.prompt_format}}
        batch_size: 2
        datasets:
          heard: {{manifest_filepath: {heard}, batch_size: 3}}
          read:
            input_cfg: [{{type: txt_jsonl, paths: a.jsonl}}, {{type: txt_jsonl, paths: b.jsonl}}]
"""


@pytest.fixture
def config(tmp_path):
    write_lines(tmp_path / "chats.jsonl", conversations(40))
    write_lines(tmp_path / "a.jsonl", documents([10] * 5))
    write_lines(tmp_path / "b.jsonl", documents([40] * 7))
    return lambda text, name="config.yaml": write_lines(tmp_path / name, [textwrap.dedent(text)])


@pytest.fixture
def load(config, small):
    return lambda text, **more: tokenloom.from_recipe(config(text), tokenizer=small, **more)


@pytest.fixture
def speech(tmp_path):
    """Clips of 0.25, 0.5 and 0.75 seconds."""
    soundfile = pytest.importorskip("soundfile")
    for n in 1, 2, 3:
        soundfile.write(tmp_path / f"{n}.wav", [0.25] * 2000 * n, 8000)
    rows = [{"audio_filepath": f"{n}.wav", "text": f"no. {n}", "cased": "N"} for n in (1, 2, 3)]
    write_lines(tmp_path / "speech.json", rows)
    return rows


def weights(loader):
    return [source.weight for source in loader.sources]


def test_a_whole_config_gives_its_tokenizer_prompts_batches_and_steps(config, speech, small):
    path = config(WHOLE.format(tokenizer=small, heard="speech.json"))
    loader = tokenloom.from_recipe(path)
    assert marked(loader.stores[0]) == [
        f"<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nWrite it. {'<|clip|>' * n} [/INST]"
        f"⟦ no. {n} </s>⟧"
        for n in (1, 2)
    ]
    assert [store.tokenizer.single_id("<|clip|>") for store in loader.stores] == [261, 261]
    assert [(source.seed, source.shuffle) for source in loader.sources] == [(42, True)] * 2
    batch = next(iter(loader))
    assert (len(batch.examples), sorted(batch["audio_lengths"])) == (4, [2000, 4000])
    plan = tokenloom.plan(path)
    assert [source["examples"] for source in plan["sources"]] == [20 * 2 * 4 / 2] * 2
    assert [each["split"] for each in tokenloom.check(path).summary["sources"]].count("eval") == 3


def test_each_validation_set_is_a_source_of_the_eval_split(config, speech, small):
    path = config(WHOLE.format(tokenizer=small, heard="speech.json"))
    loaders = tokenloom.from_recipe(path, "eval", by_source=True)
    sizes = {name: [len(batch.examples) for batch in own] for name, own in loaders.items()}
    assert sizes == {"heard": [3], "read": [2] * 6}
    assert (
        marked(loaders["heard"].stores[0])[0] == f"<s>[INST] {'<|clip|>' * 4} [/INST]⟦ no. 1 </s>⟧"
    )
    assert sum(len(batch.examples) for batch in tokenloom.from_recipe(path, "eval")) == 15


def test_a_validation_set_that_is_not_set_stops_evaluation_alone(config, speech, small):
    path = config(WHOLE.format(tokenizer="???", heard="'???'"))
    unset = r"data.validation_ds.datasets.heard.manifest_filepath is \?\?\?"
    with pytest.warns(TokenloomWarning, match=unset):
        assert len(tokenloom.from_recipe(path, tokenizer=small).stores) == 2
    with pytest.warns(TokenloomWarning), pytest.raises(UsageError, match=unset):
        tokenloom.from_recipe(path, "eval", tokenizer=small)


def test_groups_share_their_weight_and_pass_on_their_tags(load):
    with pytest.warns(TokenloomWarning, match="trng"):
        loader = load("""
            seed: 4
            num_workers: 8
            input_cfg:
              - {type: txt, paths: a.jsonl, weight: 0.2, shard_seed: 9, shuffle_shards: false}
              - type: group
                weight: 0.8
                tags: {team: a, level: 1}
                input_cfg:
                  - {type: txt, paths: "_OP_a,b_CL_.jsonl", weight: 3, tags: {level: 2}}
                  - {type: nemo_sft_jsonl, paths: chats.jsonl, weight: 1, shard_seed: trng}
        """)
    assert [(s.weight, s.shuffle, s.seed, s.tags, len(s.stores[0])) for s in loader.sources] == [
        (0.2, False, 9, {}, 5),
        (0.6, True, 4, {"team": "a", "level": 2}, 12),
        (0.2, True, 4, {"team": "a", "level": 1}, 40),
    ]


def test_shuffle_is_handed_down_and_in_a_whole_config_is_off_by_default(load):
    loader = load("""
        train_ds:
          input_cfg:
            - {type: txt, paths: a.jsonl}
            - {type: group, shuffle: true, input_cfg: [{type: txt, paths: b.jsonl}]}
    """)
    assert [source.shuffle for source in loader.sources] == [False, True]


def test_weights_are_shares_of_examples_though_rows_hold_different_numbers(load):
    text = "[{type: txt, paths: a.jsonl, weight: 1}, {type: txt, paths: b.jsonl, weight: 3}]"
    batches = itertools.islice(load(text, seq_len=64), 320)
    counts = collections.Counter(store for batch in batches for store, _ in batch.examples)
    assert counts[1] / counts.total() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [
        ("1", [1 / 10, 9 / 10 * 1 / 17, 9 / 10 * 16 / 17]),
        ("0.5", [1 / 4, 3 / 4 * 1 / 5, 3 / 4 * 4 / 5]),
        ("[0, 0.25]", [1 / 2, 1 / 2 * 1 / 3, 1 / 2 * 2 / 3]),
    ],
)
def test_a_temperature_is_a_power_of_each_levels_weights(load, temperature, expected):
    loader = load(f"""
        reweight_temperature: {temperature}
        input_cfg:
          - {{type: txt, paths: a.jsonl, weight: 1}}
          - type: group
            weight: 9
            input_cfg: [{{type: txt, paths: a.jsonl}}, {{type: txt, paths: b.jsonl, weight: 16}}]
    """)
    assert weights(loader) == pytest.approx(expected)


def test_max_tokens_leaves_a_longer_example_out_whole(load):
    text = "{max_tokens: 20, input_cfg: [{type: txt, paths: [a.jsonl, b.jsonl]}]}"
    with pytest.warns(TokenloomWarning, match=r"at most 20 tokens.* 7 of 12 .*b\.jsonl:1\."):
        loader = load(text, batch_size=12)
    assert {info["file"][-7:] for info in next(iter(loader)).info} == {"a.jsonl"}


def test_an_input_cfg_may_be_another_file_with_paths_of_its_own(
    load, config, tmp_path, monkeypatch
):
    monkeypatch.setenv("CORPUS", str(tmp_path))
    write_lines(tmp_path / "blend/own.jsonl", [{"body": "ab", "text": "ab"}])
    config(
        """
        - {type: txt_jsonl, paths: own.jsonl, text_field: body}
        - {type: txt_jsonl, paths: "${oc.env:CORPUS}/a.jsonl"}
        - {type: txt_jsonl, paths: b.jsonl}
        """,
        "blend/inner.yaml",
    )
    loader = load("{folder: blend, input_cfg: '${folder}/inner.yaml'}")
    assert [len(store) for store in loader.stores] == [1, 5, 7]
    assert loader.stores[0].manifest.options["columns"] == {"text": "body"}


def test_listed_manifests_have_their_own_tars_and_are_joined_or_weighted(load, speech, tmp_path):
    for bucket, rows in ("x", speech[:1]), ("y", speech[1:]):
        write_lines(tmp_path / bucket / "manifest.json", [row | {"shard_id": 0} for row in rows])
        with tarfile.open(tmp_path / bucket / "audio_0.tar", "w") as tar:
            for name in (row["audio_filepath"] for row in rows):
                tar.add(tmp_path / name, name)
    text = """
        - type: nemo_tarred
          text_field: cased
          manifest_filepath: [[x/manifest.json{}], [y/manifest.json{}]]
          tarred_audio_filepaths: [[x/audio_0.tar], [y/audio_0.tar]]
    """
    (joined,) = load(text.format("", "")).sources
    assert [len(store) for store in joined.stores] == [1, 2]
    assert marked(joined.stores[0])[0].endswith("⟦N<|im_end|>⟧\n")
    assert weights(load(text.format(", 3", ", 1"))) == [0.75, 0.25]


def test_a_converters_tags_hold_for_all_inside_it_and_a_tag_that_is_a_token_is_not_added(
    load, speech, tmp_path
):
    turns = [{"from": "human", "value": "<audio>"}, {"from": "gpt", "value": "ok"}]
    write_lines(tmp_path / "shared.jsonl", [{"sound": "1.wav", "conversations": turns}])
    loader = load("""
        audio_locator_tag: "#"
        token_equivalent_duration: 1
        input_cfg:
          - {type: share_gpt, manifest_filepath: shared.jsonl, audio_placeholders: [<audio>]}
          - type: lhotse_as_conversation
            tags: {context: Outer}
            input_cfg: [{type: nemo, manifest_filepath: speech.json, tags: {context: Inner}}]
    """)
    prompts = [marked(store)[0].split("\n")[1] for store in loader.stores]
    assert prompts == ["#<|im_end|>", "Outer #<|im_end|>"]
    assert loader.stores[0].manifest.options["add_tokens"] is None


def test_keys_that_have_no_effect_are_named_unless_they_are_off(load):
    with pytest.warns(TokenloomWarning) as caught:
        load("""
            train_ds:
              use_bucketing: true
              channel_selector: 0
              perturb_speed: false
              noise_path: null
              measure_total_length: true
              prompt_format: phi2_chat
              input_cfg: [{type: txt, paths: a.jsonl, wieght: 2}]
        """)
    template, top, source = (str(each.message) for each in caught)
    assert "prompt_format: phi2_chat" in template
    assert top.endswith("have no effect: 'use_bucketing', 'channel_selector'.")
    assert source.startswith("These keys of train_ds.input_cfg[0] ")
    assert source.endswith("'wieght'. Did you mean 'weight'?")


def test_the_models_tokenizer_serves_a_bare_input_cfg_too(config, small):
    text = f"{{model: {{pretrained_llm: {small}}}, input_cfg: [{{type: txt, paths: a.jsonl}}]}}"
    assert len(tokenloom.from_recipe(config(text)).stores[0]) == 5


def test_a_models_folder_is_not_taken_for_the_prompt_format_of_its_name(load, speech, tmp_path):
    (tmp_path / "llama2").mkdir()
    loader = load("train_ds: {prompt_format: llama2, manifest_filepath: speech.json}")
    assert marked(loader.stores[0])[0].startswith("<s>[INST] ")


def test_our_own_audio_tag_comes_before_the_usual_one(load, speech):
    loader = load("{build: {audio_tag: '#'}, train_ds: {manifest_filepath: speech.json}}")
    assert "\n####<|im_end|>" in marked(loader.stores[0])[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("loaders: {seq_len: 64}", "Did you mean 'loader'"),
        ("validation_ds: [{manifest_filepath: a}]", "validation_ds must be a mapping, not a list"),
        ("validation_ds: {datasets: [a]}", "validation_ds.datasets must be a mapping"),
    ],
)
def test_what_a_whole_config_says_in_vain_is_warned_of(load, more, message):
    with pytest.warns(TokenloomWarning, match=message):
        load(f"{{train_ds: {{input_cfg: [{{type: txt, paths: a.jsonl}}]}}, {more}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- type: lhotse_shar\n  shar_path: ???", r"input_cfg\[0\] has the type 'lhotse_shar'"),
        ("- type: lhotse_as_conversation\n  shar_path: ???", "the type 'lhotse_shar'"),
        ("- {type: lhotse, cuts_path: a}", "'lhotse'.*write type: lhotse_as_conversation"),
        ("- {paths: a}", "has no type"),
        ("- {type: txt}", "needs paths"),
        ("- type: txt\n  paths: ???", r"input_cfg\[0\].paths is \?\?\?"),
        ("- {type: txt, paths: '${root}/a'}", r"paths: .*'root' not found"),
        ("- {type: txt, paths: a, weight: -1}", r"input_cfg\[0\].weight: .* >= 0"),
        ("- {type: txt, paths: 5}", r"input_cfg\[0\].paths: Expected"),
        ("data: {train_ds: [a]}", "data.train_ds must be a mapping, not a list"),
        ("data: {validation_ds: {batch_size: 1}}", "needs a train_ds"),
        ("- {type: group}", "needs an input_cfg"),
        ("input_cfg: config.yaml", "includes itself"),
        ("input_cfg: gone.yaml", "gone.yaml, which cannot be read"),
        ("- {type: nemo, manifest_filepath: [[a, 1], [b]]}", r"each as \[path, weight\]"),
        ("{reweight_temperature: [1, 1], input_cfg: [{type: txt}]}", "2 values.* 1 level"),
        ("train_ds: {multi_config: true}", "multi_config is not read"),
    ],
)
def test_a_faulty_config_says_where_and_what_to_mend(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)
