"""Prompts, skip marks, tars of audio alone, ShareGPT and Lhotse's cuts."""

import tarfile

import numpy as np
import pytest

import tokenloom
from tests.support import codes, marked, write_lines

soundfile = pytest.importorskip("soundfile")

RATE = 8000
AUDIO = {"audio_tag": "<s>", "audio_frame": 0.5}
TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}"
TEMPLATE += "{{ 'a:' if add_generation_prompt }}"


@pytest.fixture
def sounds(tmp_path):
    """a.wav lasts half a second, b.wav one second, and c.wav two."""
    made = {}
    for name, frames in ("a.wav", 4000), ("b.wav", 8000), ("c.wav", 16_000):
        samples = np.random.default_rng(frames).integers(-(2**15), 2**15, frames, np.int16)
        soundfile.write(tmp_path / name, samples, RATE)
        made[name] = (samples / 2**15).tolist()
    return made


@pytest.fixture
def speech(build, sounds, tmp_path):
    def run(*rows, name="manifest.jsonl", **options):
        options = AUDIO | {"chat_template": TEMPLATE} | options
        return build(write_lines(tmp_path / name, rows), **options)

    return run


@pytest.fixture
def tar(tmp_path):
    def write(name, *members):
        with tarfile.open(tmp_path / name, "w") as file:
            for member in members:
                source, _, called = member.partition(" as ")
                file.add(tmp_path / source, called or source)
        return tmp_path / name

    return write


def said(name="a.wav", **more):
    return {"audio_filepath": name, "text": "ok", **more}


def talk(*turns, **more):
    typed = (
        {"from": who, "type": "audio" if value.endswith(".wav") else "text", "value": value}
        for who, value in turns
    )
    return {"conversations": [*typed, {"from": "Assistant", "value": "ok"}], **more}


def texts(store):
    return [text.replace("</s>", "|") for text in marked(store)]


def waves(store):
    batches = tokenloom.Loader(store, shuffle=False, sample_rate=RATE)
    return [batch["audio"][0].tolist() for batch in batches]


def errors(store):
    return [(each.line, each.code) for each in store.findings if each.level == "error"]


def test_a_rows_context_is_a_turn_and_its_answer_the_reply(speech):
    rows = said(context="Who?"), {"audio_filepath": "b.wav", "answer": "Ann"}, said(answer="Bo")
    store = speech(*rows)
    assert texts(store) == ["u:Who? <s>|a:⟦ok|⟧", "u:<s><s>|a:⟦Ann|⟧", "u:<s>|a:⟦Bo|⟧"]
    (finding,) = store.findings
    assert (finding.line, "'text' in 1 record" in finding.message) == (3, True)
    assert texts(speech(said(answer="Bo", cased="Ok"), columns={"text": "cased"})) == [
        "u:<s>|a:⟦Ok|⟧"
    ]


def test_a_context_moves_no_record_between_splits_and_makes_no_duplicate(speech):
    store = speech(said(), said(context="Who?"), said(context="Why?"), said(), dedupe=True)
    assert (len(store), len(set(store.hashes))) == (3, 1)


def test_given_prompts_replace_an_utterances_and_give_way_to_a_conversations(speech):
    rows = (
        said(context="Who?", system_prompt="Own"),
        talk(("User", "a.wav")),
        talk(("User", "Hi"), ("User", "a.wav")),
        talk(("System", "Own"), ("User", "a.wav")),
    )
    assert texts(speech(*rows, system_prompt="S", audio_context="C")) == [
        "s:S|u:C <s>|a:⟦ok|⟧",
        "s:S|u:C <s>|a:⟦ok|⟧",
        "s:S|u:Hi <s>|a:⟦ok|⟧",
        "s:Own|u:<s>|a:⟦ok|⟧",
    ]
    assert texts(speech(rows[0], audio_context="C")) == ["s:Own|u:C <s>|a:⟦ok|⟧"]


def test_a_skip_mark_filters_a_row_whatever_else_is_wrong_with_it(speech):
    store = speech(
        said("gone.wav", _skipme="too noisy"),
        said(_skipme=""),
        talk(("User", "a.wav"), custom={"_skipme": True}),
        talk(("User", "a.wav"), custom={"_skipme": 0}),
        {"conversations": 5, "_skipme": 1},
    )
    assert [each["line"] for each in store] == [2, 4]
    assert codes(store.findings) == ["marked-to-skip"] * 3
    assert (store.summary["filtered"], "too noisy" in store.findings[0].message) == (3, True)


def test_durations_are_limited_over_all_of_a_records_clips_and_text_is_exempt(speech):
    both = talk(("User", "b.wav"), ("User", "a.wav"))
    rows = said(), said("b.wav", id="b"), both, talk(("User", "Hi"), id="t"), said("c.wav")
    store = speech(*rows, min_duration=1, max_duration=1)
    assert [(each["line"], each["id"]) for each in store] == [(2, "b"), (4, "t")]
    assert codes(store.findings) == ["duration-out-of-range"] * 3
    assert speech(said(), max_duration=0.1).summary["filtered"] == 1


def test_sharegpt_has_its_sound_where_the_placeholder_is(speech, sounds):
    def row(text, **more):
        turns = {"from": "human", "value": text, **more.pop("turn", {})}, {"from": "gpt"}
        return {"conversations": [turns[0], turns[1] | {"value": "ok"}], **more}

    store = speech(
        row("Hear\n<sound>\nthis", sound="a.wav"),
        row("<speech>", ori_sound="c.wav", turn={"offset": 1, "duration": 0.5}),
        row("<sound>"),
        row("<sound> or <sound>", sound="a.wav"),
        row(["<sound>"], sound="a.wav"),
        on_error="skip",
    )
    assert texts(store) == ["u:Hear <s> this|a:⟦ok|⟧", "u:<s>|a:⟦ok|⟧"]
    assert waves(store) == [sounds["a.wav"], sounds["c.wav"][8000:12_000]]
    assert errors(store) == [(3, "missing-audio"), (4, "missing-audio"), (5, "invalid-field")]
    other = row("[audio]", sound="a.wav")
    assert texts(speech(other, audio_placeholders="[audio]")) == ["u:<s>|a:⟦ok|⟧"]
    (finding,) = speech(other).findings
    assert (finding.level, "'sound'" in finding.message) == ("warning", True)


@pytest.mark.parametrize("name", ["tarred_audio_manifest.json", "manifest_v1.json"])
def test_one_manifest_finds_its_clips_in_tars_of_audio_by_shard_and_name(
    speech, sounds, tar, tmp_path, name
):
    tar("audio_0.tar", "c.wav", "a.wav"), tar("audio_1.tar", "b.wav as ./b.wav")
    store = speech(
        said("b.wav", shard_id=1, duration=1),
        said("a.wav", shard_id=0),
        said("c-sub1.wav", shard_id=0, offset=0.25, duration=1),
        said("c.wav", shard_id=1),
        said("c.wav", shard_id=7),
        said("c.wav", shard_id=0, offset=1.5, duration=1.5),
        name=name,
        audio_tars=tmp_path / "audio__OP_0..1_CL_.tar",
        on_error="skip",
    )
    assert waves(store) == [sounds["b.wav"], sounds["a.wav"], sounds["c.wav"][2000:10_000]]
    assert errors(store) == [(4, "tar-mismatch"), (5, "tar-mismatch"), (6, "invalid-duration")]


def test_a_name_that_stands_for_two_sounds_in_a_tar_is_an_error(speech, tar):
    path = tar("audio.tar", "a.wav", "a.wav", "b.wav", "c.wav as b.wav")
    rows = talk(("User", "a.wav")), talk(("User", "b.wav"))
    assert errors(speech(*rows, audio_tars=path, on_error="skip")) == [(2, "tar-mismatch")]


def test_in_a_tar_with_json_an_offset_holds_and_a_skipped_row_keeps_its_member(
    speech, sounds, tmp_path
):
    source = write_lines(tmp_path / "in.jsonl", [said(), said("c.wav"), said("b.wav")])
    tokenloom.convert(source, to="nemo-tar", out=tmp_path / "shards")
    rows = [talk(("User", "a.wav")) for _ in range(2)]
    rows[0] |= {"custom": {"_skipme": True}}
    rows[1]["conversations"][0] |= {"value": "000000001-0.flac", "offset": 0.5, "duration": 1}
    turns = [{"from": "human", "value": "<sound>"}, {"from": "gpt", "value": "ok"}]
    rows.append({"sound": "000000002-0.flac", "conversations": turns})
    store = speech(*rows, audio_tars=tmp_path / "shards/audio_0.tar")
    assert waves(store) == [sounds["c.wav"][4000:12_000], sounds["b.wav"]]


def test_lhotses_cuts_give_the_audio_that_lhotse_loads_or_are_refused(build, sounds, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    soundfile.write(tmp_path / "stereo.wav", np.zeros((8000, 2)), RATE)

    def cut_of(name, **custom):
        cut = lhotse.Recording.from_file(tmp_path / name).to_cut()
        cut.supervisions = [lhotse.SupervisionSegment("s", cut.id, 0, 0.5, cut.channel, "ok")]
        cut.custom = custom
        return cut

    good = [cut_of("a.wav", context="Who?"), cut_of("c.wav").truncate(offset=0.25, duration=1)]
    changed = cut_of("b.wav").perturb_speed(1.1), cut_of("b.wav").pad(2)
    bad = [*changed, cut_of("stereo.wav").with_channels(1), cut_of("b.wav").move_to_memory()]
    bad[-1].recording.sources[0].source = "bytes"
    lhotse.CutSet([*good, *bad]).to_file(path := tmp_path / "cuts.jsonl.gz")
    store = build(path, **AUDIO, chat_template=TEMPLATE, on_error="skip")
    assert texts(store) == ["u:Who? <s>|a:⟦ok|⟧", "u:<s><s>|a:⟦ok|⟧"]
    assert waves(store) == [cut.load_audio()[0].tolist() for cut in good]
    assert codes(store.findings) == ["unsupported-cut"] * 4
