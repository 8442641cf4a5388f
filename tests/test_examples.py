"""The scripts in examples/, run as a user would run them."""

import json
import re

import pytest

from tests.support import ROOT, SMOLLM2, python, real_data, write_lines
from tests.support.preloaded import run, torchrun
from tests.support.stores import conversations, tiny_model
from tests.support.training import by_hand

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


def run_afresh(*arguments):
    done = python(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def first_lines(name, count):
    return (EXAMPLES / name).read_text("utf-8").splitlines()[:count]


@pytest.fixture
def model(tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_the_demos_loss_falls(build):
    store = build(map(json.loads, first_lines("weaving.jsonl", 3)), tokenizer=SMOLLM2)
    output = run_afresh(EXAMPLES / "quickstart.py", store.path)
    losses = list(map(float, re.findall(r"loss (\S+)", output)))
    assert losses[-1] < losses[0] / 2


def test_dpos_margin_rises(tmp_path):
    pairs = write_lines(tmp_path / "pairs.jsonl", first_lines("preferences.jsonl", 4))
    output = run(EXAMPLES / "dpo.py", tmp_path, pairs)
    first, second, third = map(float, re.findall(r"margin (\S+)", output))
    assert 0 <= first < second < third


def test_one_process_two_and_accumulation_end_at_the_same_weights(build, model, tmp_path):
    store = build(conversations(16))

    def train(name, processes, *flags):
        script = EXAMPLES / "torchrun_loop.py", store.path, tmp_path / name, "--model", model
        torchrun(processes, *script, *flags)
        return torch.load(tmp_path / name)["model"]

    alone = train("alone", 1, "--steps=5", "--batch-size=4")
    # Two ranks for two steps, and then one that accumulates.
    halfway = train("resumed", 2, "--steps=2", "--batch-size=1", "--accumulate=2")
    resumed = train("resumed", 1, "--steps=5", "--batch-size=1", "--accumulate=4")
    torch.testing.assert_close(resumed, alone)
    assert not torch.allclose(halfway["lm_head.weight"], alone["lm_head.weight"], atol=1e-4)


def test_the_trainer_example_resumes(build, model, tmp_path):
    command = (
        EXAMPLES / "hf_trainer.py",
        build(conversations(30)).path,
        tmp_path / "out",
        "--model",
        model,
    )
    assert run(*command, "--steps=2").count("'loss'") == 2
    output = run(*command, "--steps=3")
    assert (output.count("'loss'"), "eval_loss" in output) == (1, True)


@pytest.mark.parametrize("script", ["accelerate_loop.py", "lightning_trainer.py"])
def test_two_ranks_and_then_one_end_where_a_plain_loop_does(build, model, tmp_path, script):
    store, is_lightning = build(conversations(30)), "lightning" in script
    command = EXAMPLES / script, store.path, tmp_path / "saved", "--model", model
    torchrun(2, *command, "--steps=2", "--accumulate=2", *["--devices=2"] * is_lightning)
    run(*command, "--steps=6", "--accumulate=4")
    if is_lightning:
        saved = torch.load(tmp_path / "saved")["state_dict"]
        weights = {name.removeprefix("model."): value for name, value in saved.items()}
    else:
        weights = pytest.importorskip("safetensors.torch").load_file(
            tmp_path / "saved/model.safetensors"
        )
    trained = store.split(0.2)[0] if is_lightning else store
    torch.testing.assert_close(weights, by_hand(trained, 6, rate=0.02))


def test_the_trl_example_resumes(build, model, tmp_path):
    stores = (build(conversations(9, seed)).path for seed in range(2))
    command = EXAMPLES / "trl_sft.py", *stores, tmp_path / "out", "--model", model
    assert [run(*command, f"--steps={steps}").count("'loss'") for steps in (2, 3)] == [2, 1]


def test_the_data_loader_example_resumes(build):
    output = run_afresh(EXAMPLES / "dataloader_workers.py", build(conversations(9)).path)
    first, second, resumed = (line.partition(": ")[2] for line in output.splitlines())
    assert first == resumed != second


def test_the_speech_projections_loss_falls(tmp_path):
    clips = sorted(real_data("audio").resolve().glob("*_theo_0.wav"))[:4]
    rows = ({"audio_filepath": str(clip), "text": f"That is {clip.name[0]}."} for clip in clips)
    output = run(
        EXAMPLES / "speech_projection.py", write_lines(tmp_path / "a.jsonl", rows), tmp_path / "s"
    )
    losses = list(map(float, re.findall(r"loss (\S+)", output)))
    assert losses[-1] < 0.8 * losses[0]


def test_one_input_cfg_mixes_all_four_kinds(tmp_path):
    expected = "{'chat': 3, 'pair': 2, 'speech': 3, 'text': 2} audio: (3, 16000)"
    assert run(EXAMPLES / "mixed_input_cfg.py", tmp_path / "data").splitlines() == [expected] * 2


def test_the_molecule_writer_learns_to_write_valid_smiles(tmp_path):
    pytest.importorskip("rdkit")
    rows = [f"{'C' * n}{end}" for n in range(1, 9) for end in ("O", "N", "c1ccccc1", "(=O)O")]
    table = write_lines(tmp_path / "a.smi", rows)
    output = run(EXAMPLES / "conditional_molecules.py", table, tmp_path / "s", 3)
    assert min(map(int, re.findall(r"(\d+) of 200 valid", output))) > 100
