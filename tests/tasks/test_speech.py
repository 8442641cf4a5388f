import itertools
import json
import shutil
import tarfile

import numpy as np
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import chat, codes, marked, real_data, vocabularies, write_lines
from tokenloom import Loader
from tokenloom.cli import app

soundfile = pytest.importorskip("soundfile")

RATE = 8000
AUDIO = {"audio_tag": "<s>"}


def turn(who, value, **clip):
    return {"from": who, "type": "audio" if "." in value[-5:-2] else "text", "value": value, **clip}


def heard(*clips, reply="ok", name="x"):
    return {"id": name, "conversations": [*clips, turn("Assistant", reply)]}


@pytest.fixture
def sound(tmp_path):
    """Writes noise that 16 bits hold exactly, and returns it."""

    def write(name, seconds, rate=RATE, channels=1):
        rng = np.random.default_rng(list(name.encode()))
        samples = rng.integers(-(2**15), 2**15, (round(seconds * rate), channels), np.int16)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, samples, rate)
        return (samples / 2**15).mean(axis=1).astype(np.float32)

    return write


@pytest.fixture
def manifest(tmp_path):
    return lambda *rows: write_lines(tmp_path / "manifest.jsonl", rows)


def waves(store, **options):
    batches = Loader(store, shuffle=False, **{"sample_rate": RATE} | options)
    return [
        wave[:n]
        for batch in batches
        for wave, n in zip(batch["audio"], batch["audio_lengths"], strict=True)
    ]


def everything(store, **options):
    return [
        {key: np.asarray(value).tolist() for key, value in b.items()}
        for b in Loader(store, **options)
    ]


def from_tars(build, source, folder, **options):
    tokenloom.convert(source, to="nemo-tar", out=folder, **options)
    return build(folder / "manifest_*.jsonl", audio_tars=folder / "audio_*.tar", **AUDIO)


def test_a_clip_is_unlabelled_slots_counted_in_exact_arithmetic(build, sound, manifest):
    sound("a.wav", 0.56)
    path = manifest(
        heard(turn("User", "Say <s>"), turn("User", "a.wav", duration=0.56), turn("User", "now"))
    )
    store = build(path, **AUDIO, audio_start="[", audio_end="]")
    assert marked(store) == [
        f"<|im_start|>user\nSay <s> [{'<s>' * 7}] now<|im_end|>\n"
        "<|im_start|>assistant\n⟦ok<|im_end|>⟧\n"
    ]
    (batch,) = Loader(store)
    assert np.flatnonzero(batch["input_ids"][0] == 1).tolist() == list(range(15, 22))
    assert [batch[f"audio_{key}"].tolist() for key in ("rows", "starts", "slots", "lengths")] == [
        [0],
        [15],
        [7],
        [8960],
    ]
    assert (batch["audio"].dtype, batch.info[0]["id"]) == (np.float32, "x")
    assert "[[♪ 0.56 s, 7 slots]] now" in CliRunner().invoke(app, ["show", str(store.path)]).stdout


def test_a_typed_tag_stays_text_even_if_the_token_is_not_special(build, sound, manifest, tmp_path):
    sound("a.wav", 0.16)
    content = vocabularies.definition([*vocabularies.CHATML, "<audio>"])
    content["added_tokens"][-1]["special"] = False
    options = {"tokenizer": vocabularies.save(tmp_path / "t", content), "chat_template": "chatml"}
    store = build(
        manifest(*[heard(turn("User", "<audio>"), turn("User", "a.wav"))] * 3),
        audio_tag="<audio>",
        **options,
    )
    assert [example["input_ids"].tolist().count(261) for example in store] == [2, 2, 2]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_any_format_and_rate_is_mixed_down_and_resampled(build, manifest, tmp_path, name):
    def tone(rate):
        return 0.4 * np.sin(2 * np.pi * 220 * np.arange(rate) / rate)

    soundfile.write(tmp_path / name, np.stack([2 * tone(44_100), 0 * tone(44_100)], axis=1), 44_100)
    store = build(manifest({"audio_filepath": name, "text": "a tone", "duration": 1.0}), **AUDIO)
    (wave,) = waves(store, sample_rate=16_000)
    assert len(wave) == 16_000
    assert np.abs(wave - tone(16_000))[2000:-2000].max() < 0.03


def test_parts_of_one_file_and_files_of_one_name_through_tar_shards_too(
    build, sound, manifest, tmp_path
):
    long, a, b = sound("long.wav", 9), sound("a/1.wav", 0.561), sound("b/1.wav", 0.3, channels=2)
    parts = (
        turn("User", "long.wav", offset=0, duration=3),
        turn("User", "long.wav", offset=5, duration=2),
    )
    rows = (
        heard(*parts),
        heard(turn("User", "text")),
        heard(turn("User", "a/1.wav", duration=0.56)),
        heard(turn("User", "b/1.wav")),
    )
    plain = build(path := manifest(*rows), **AUDIO)
    for size in (1, 100):
        tarred = from_tars(build, path, tmp_path / f"shards-{size}", shard_size=size)
        for found, expected in zip(
            waves(tarred), [long[: 3 * RATE], long[5 * RATE : 7 * RATE], a, b], strict=True
        ):
            np.testing.assert_array_equal(found, expected)
        assert everything(tarred, batch_size=3) == everything(plain, batch_size=3)


@pytest.mark.parametrize(
    ("clip", "code"),
    [
        ({"value": "gone.wav"}, "missing-audio"),
        ({"value": "junk.wav"}, "unreadable-audio"),
        ({"duration": 0.5}, "invalid-duration"),
        ({"duration": 1.2}, "invalid-duration"),
        ({"offset": 0.5, "duration": 0.6}, "invalid-duration"),
        ({"offset": 2}, "invalid-duration"),
    ],
)
def test_a_clip_that_cannot_be_is_an_error_that_names_it(
    refusal, sound, manifest, tmp_path, clip, code
):
    sound("a.wav", 1)
    (tmp_path / "junk.wav").write_text("junk")
    rows = heard(turn("User", "a.wav", duration=1.07)), heard(bad := turn("User", "a.wav") | clip)
    (error,) = refusal(manifest(*rows), **AUDIO)
    assert (error.line, error.code, bad["value"] in error.message) == (2, code, True)


def test_part_of_an_mp3_is_what_a_full_decode_has_there_and_a_cut_one_is_an_error(
    build, manifest, tmp_path
):
    soundfile.write(path := tmp_path / "a.mp3", 0.4 * np.sin(np.arange(96_000) / 9), 16_000)
    whole = soundfile.read(path, dtype="float32")[0]
    store = build(
        manifest(*(heard(turn("User", "a.mp3", offset=at, duration=0.5)) for at in (1, 5))), **AUDIO
    )
    for wave, at in zip(waves(store, sample_rate=16_000), (16_000, 80_000), strict=True):
        np.testing.assert_allclose(wave, whole[at : at + 8000], atol=1e-3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(tokenloom.DataError, match="unreadable-audio"):
        waves(store)


def test_another_sound_is_never_served_for_a_clip(build, sound, manifest, tmp_path):
    sound("a/1.wav", 0.2), sound("b/1.wav", 0.2)
    store = build(manifest(*(heard(turn("User", f"{folder}/1.wav")) for folder in "ab")), **AUDIO)
    with pytest.raises(tokenloom.DataError, match="both"):
        waves(store, audio_root=tmp_path / "a")
    sound("a/1.wav", 0.6)
    with pytest.raises(tokenloom.DataError, match="has changed"):
        waves(store)


def test_weight_zero_keeps_a_reply_as_context_through_tar_shards_too(
    build, sound, manifest, tmp_path
):
    sound("a.wav", 0.2)
    path = manifest(
        heard(turn("User", "a.wav"), turn("Assistant", "no", weight=0), turn("User", "q"))
    )
    for store in (build(path, **AUDIO), from_tars(build, path, tmp_path / "shards")):
        assert marked(store)[0].split("⟦")[1:] == ["ok<|im_end|>⟧\n"]


def test_the_tag_must_be_one_token(build, sound, manifest):
    sound("a.wav", 1)
    with pytest.raises(tokenloom.UsageError, match="audio tag '<audio>' is not one token"):
        build(manifest(heard(turn("User", "a.wav"))), audio_tag="<audio>")


def test_changed_audio_is_rebuilt_and_moved_audio_is_found(build, sound, manifest, tmp_path):
    path = manifest(heard(turn("User", "clips/a.wav")))
    for seconds in (0.2, 0.4):
        expected = sound("clips/a.wav", seconds)
        store = build(path, **AUDIO, out=tmp_path / "out")
    shutil.move(tmp_path / "clips", tmp_path / "elsewhere")
    with pytest.raises(tokenloom.DataError, match="audio_root"):
        waves(store)
    np.testing.assert_array_equal(waves(store, audio_root=tmp_path / "elsewhere")[0], expected)


def test_a_manifest_and_tar_that_disagree_show_both_sides(
    build, refusal, sound, manifest, tmp_path
):
    sound("a.wav", 0.5)
    rows = [heard(turn("User", "a.wav"))] * 2 + [heard(turn("User", "text"))]
    from_tars(build, manifest(*rows), folder := tmp_path / "shards", shard_size=2)
    (folder / "audio_1.tar").unlink()
    with tarfile.open(tar := folder / "audio_0.tar") as members:
        last = members.getmembers()[-1]
    tar.write_bytes(tar.read_bytes()[: last.offset_data + 512])
    options = {"audio_tars": folder / "audio_{0..1}.tar", **AUDIO}
    assert len(waves(build(folder, **options))) == 2

    written = (first := folder / "manifest_0.jsonl").read_text()
    for edited, both in (
        (written.replace("001-0.flac", "001-7.flac"), ("001-7.flac", "001-0.flac")),
        (written.replace("0.5", "0.52", 1), ("0.52 s", "0.5 s")),
        (written.splitlines()[0], ("1 audio turn", "has 2")),
    ):
        first.write_text(edited)
        (error,) = refusal(folder, **options)
        assert codes([error]) == ["tar-mismatch"]
        assert all(side in error.message for side in both)


def test_lhotse_reads_our_shards_and_we_read_lhotses(build, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    from lhotse.shar import AudioTarWriter
    from lhotse.shar.readers.tar import TarIterator

    paths = sorted(real_data("audio").resolve().glob("*.wav"))
    originals = [soundfile.read(path, dtype="float32")[0] for path in paths]
    tokenloom.convert(
        [heard(turn("User", str(path))) for path in paths], to="nemo-tar", out=tmp_path / "ours"
    )
    theirs = [
        recording.load_audio()[0] for recording, _ in TarIterator(tmp_path / "ours" / "audio_0.tar")
    ]
    assert all(np.array_equal(a, b) for a, b in zip(theirs, originals, strict=True))

    recordings = [lhotse.Recording.from_file(path) for path in paths]
    with AudioTarWriter(str(tar := tmp_path / "audio_0.tar"), shard_size=None) as writer:
        for each in recordings:
            writer.write(each.id, each.load_audio(), each.sampling_rate, each)
    rows = [heard(turn("User", f"{each.id}.flac", duration=each.duration)) for each in recordings]
    ours = waves(build(write_lines(tmp_path / "manifest_0.jsonl", rows), audio_tars=tar, **AUDIO))
    expected = [recording.load_audio()[0] for recording, _ in TarIterator(tar)]
    assert all(np.array_equal(a, b) for a, b in zip(ours, expected, strict=True))


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
def test_a_clip_is_never_cut_from_its_slots(build, sound, manifest):
    sound("a.wav", 0.8)
    speaking = [turn("Assistant", "so"), turn("Assistant", "a.wav")]
    path = manifest(
        heard(turn("User", "a.wav"), turn("Assistant", "b"), turn("User", "c"), *speaking)
    )
    whole, seen = build(path, **AUDIO), set()
    assert whole[0]["answer_length"] == len("so ") + 10 + len(" ok$\n")
    for limit in range(31, len(whole[0]["input_ids"]) + 1, 3):
        cut = (
            Loader(whole, limit, batching="pack", overflow="fit"),
            Loader(build(path, **AUDIO, max_length=limit)),
        )
        for (batch,) in cut:
            assert (batch["input_ids"] == 1).sum() == 10 * len(batch["audio"])
            assert batch["labels"][batch["labels"] != -100][-1] == 260
            seen.add(len(batch["audio"]))
    assert 1 in seen


@pytest.mark.parametrize(
    "options", [{"batching": "pad"}, {"batching": "pack", "seq_len": 99}, {"max_tokens": 99}]
)
def test_mixed_with_text_the_rank_and_resume_properties_hold(build, sound, manifest, options):
    expected = [sound(f"{n}.wav", 0.1 + n / 20) for n in range(9)]
    speech = build(manifest(*(heard(turn("User", f"{n}.wav")) for n in range(9))), **AUDIO)
    stores = {speech: 2, build([chat("a", "b"), chat("c", "d")]): 1}

    def served(loader, count):
        for batch in itertools.islice(loader, count):
            own = [number for store, number in batch.examples if store == 0]
            for clip, number in enumerate(own):
                row, start, slots, length = (
                    batch[f"audio_{k}"][clip] for k in ("rows", "starts", "slots", "lengths")
                )
                assert batch["input_ids"][row, start - 1 : start + slots + 1].tolist() == [
                    13,
                    *[1] * slots,
                    260,
                ]
                np.testing.assert_array_equal(batch["audio"][clip, :length], expected[number])
            assert len(batch["audio"]) == len(own)
            yield batch.examples

    whole = list(served(Loader(stores, **options, sample_rate=RATE), 20))
    running = Loader(stores, **options, sample_rate=RATE)
    for done, _ in enumerate(itertools.islice(running, 6), 1):
        for rank in range(2):
            resumed = Loader(stores, **options, sample_rate=RATE, rank=rank, world_size=2)
            resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
            assert list(served(resumed, 5)) == whole[done + rank :: 2][:5]


def test_prompts_are_left_padded_with_their_clips_and_answers(build, sound, manifest):
    sound("a.wav", 0.16)
    rows = (
        heard(turn("User", "a.wav"), reply="no"),
        {"conversations": [turn("User", "a longer one")]},
    )
    store = build(manifest(*rows), **AUDIO, prompts=True)
    (batch,) = Loader(store, batch_size=2, shuffle=False, prompts_only=True)
    prompt = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n".format
    assert list(map(store.tokenizer.decode, batch["input_ids"])) == [
        "<pad>" * 10 + prompt("<s><s>"),
        prompt("a longer one"),
    ]
    assert (batch["attention_mask"].sum(axis=1).tolist(), batch["audio_starts"].tolist()) == (
        [21, 31],
        [16],
    )
    assert (batch.answers, "labels" in batch) == ([[113, 114, 260], None], False)
    lengths = [
        [info[f"{part}_length"] for part in ("context", "answer", "total")] for info in batch.info
    ]
    assert lengths == [[21, 4, 25], [31, 0, 31]]


def test_clips_of_one_name_in_two_folders_are_no_duplicates(build, small, sound, manifest):
    names = "spk1/yes.wav", "spk2/yes.wav", "spk1/yes.wav"
    for name in names:
        sound(name, 0.1)
    source = manifest(*({"audio_filepath": name, "text": "yes"} for name in names))
    assert [each["line"] for each in build(source, dedupe=True, **AUDIO)] == [1, 2]
    findings = tokenloom.check(source, tokenizer=small, **AUDIO).findings
    assert [(each.code, each.line) for each in findings] == [("duplicate", 3)]


def test_a_manifest_whose_text_has_another_name_is_still_speech(build, sound, manifest):
    sound("a.wav", 0.1)
    source = manifest({"audio_filepath": "a.wav", "answer": "yes", "speaker": 4})
    store = build(source, columns={"text": "answer"}, **AUDIO)
    assert (store.task, "⟦yes" in marked(store)[0]) == ("speech", True)
    assert "'speaker' in 1 record" in store.findings[0].message


def test_resuming_at_another_sample_rate_is_refused_by_name(build, sound, manifest):
    sound("a.wav", 0.1)
    store = build(manifest({"audio_filepath": "a.wav", "text": "yes"}), **AUDIO)
    with pytest.raises(tokenloom.UsageError, match="sample_rate was 16000"):
        Loader(store, sample_rate=RATE).load_state_dict(Loader(store).state_dict())
