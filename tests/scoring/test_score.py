"""Chat and text, and what all runs share: batching, ranks, resuming and refusals."""

import math

import pytest

import tokenloom
from tests.support import GPT2, chat, codes, torchrun, write_lines
from tests.support.stores import conversations, documents, tiny_model

torch = pytest.importorskip("torch")


def losses(run):
    return run.tokens()["loss"].to_pylist()


@torch.no_grad()
def plain_losses(model, example):
    ids, labels = (torch.tensor(example[key]) for key in ("input_ids", "labels"))
    every = torch.nn.functional.cross_entropy(
        model(ids[None]).logits[0, :-1], labels[1:], reduction="none"
    )
    return every[labels[1:] != -100].tolist()


@pytest.mark.parametrize("kind", ["Llama", "Gemma2"])
def test_each_labels_loss_and_each_files_perplexity(build, tmp_path, monkeypatch, kind):
    files = [write_lines(tmp_path / f"{n}.jsonl", conversations(9, seed=n)) for n in range(2)]
    capped = {"final_logit_softcapping": 0.1, "head_dim": 16} if kind == "Gemma2" else {}
    store, model, sizes = build(files), tiny_model(kind, **capped), []
    expected = [plain_losses(model, example) for example in store]
    model.lm_head.register_forward_hook(lambda _, given, logits: sizes.append(logits.numel()))
    monkeypatch.setattr("tokenloom.scoring.model._MOST_LOGITS", 60 * 261)

    run = tokenloom.score(store, model, tmp_path / "run")
    assert (max(sizes), model.training) == (60 * 261, True)
    assert losses(run) == pytest.approx([loss for own in expected for loss in own], abs=1e-5)
    assert run.examples()["loss"].to_pylist() == pytest.approx(list(map(sum, expected)), rel=1e-5)
    second = [loss for own in expected[9:] for loss in own]
    perplexity = run.metrics["files"][str(files[1])]["perplexity"]
    assert perplexity == pytest.approx(math.exp(sum(second) / len(second)), rel=1e-5)


def test_past_the_models_limit_a_document_is_cut_and_a_conversation_reported(build, tmp_path):
    model = tiny_model(max_position_embeddings=32)
    run = tokenloom.score(build(documents([100])), model, tmp_path / "text")
    assert (run.tokens()["position"].to_pylist(), run.findings) == (list(range(1, 100)), [])
    run = tokenloom.score(build([chat("a" * 40, "b")]), model, tmp_path / "chat")
    assert (run.metrics["perplexity"], codes(run.findings)) == (None, ["not-scored"])


@pytest.mark.slow
def test_results_depend_on_neither_the_batch_size_nor_the_ranks(build, tmp_path):
    store = build(conversations(400), shard_bytes=20_000, workers=1)
    tiny_model().save_pretrained(model := tmp_path / "model")
    alone = tokenloom.score(store, model, tmp_path / "alone", batch_size=1)
    command = "-m", "tokenloom", "score", store.path, "--model", model, "--out", tmp_path / "shared"
    done = torchrun(2, *command)
    assert (done.returncode, done.stdout.count("Perplexity")) == (0, 1), done.stderr
    shared = tokenloom.open_run(tmp_path / "shared")
    assert shared.examples()["example"].to_pylist() == list(range(400))
    assert losses(shared) == pytest.approx(losses(alone), abs=1e-5)


def test_an_interrupted_run_resumes_and_another_model_starts_anew(build, tmp_path):
    store, model, done = build(conversations(400)), tiny_model(), []
    stop_at = [0.75 * (labels := store.targets.sum())]

    def count(_, given, logits):
        done.append(logits.shape[1])
        if sum(done) > stop_at[0]:
            raise KeyboardInterrupt

    model.lm_head.register_forward_hook(count)
    with pytest.raises(KeyboardInterrupt):
        tokenloom.score(store, model, tmp_path / "run")
    with pytest.raises(tokenloom.DataError, match="not-a-run"):
        tokenloom.open_run(tmp_path / "run")
    done[:], stop_at[0] = [], math.inf
    resumed = losses(tokenloom.score(store, model, tmp_path / "run"))
    assert 0.25 <= sum(done) / labels < 0.625
    assert resumed == losses(tokenloom.score(store, model, tmp_path / "whole"))
    model.lm_head.weight.data *= 2
    assert losses(tokenloom.score(store, model, tmp_path / "run")) != resumed


@pytest.mark.slow
def test_another_vocabulary_an_untrained_head_or_a_foreign_folder_is_refused(build, tmp_path):
    with pytest.raises(tokenloom.UsageError, match="vocabulary"):
        tokenloom.score(build([{"text": "a"}], tokenizer=GPT2), tiny_model(), tmp_path / "run")
    # RoBERTa's vocabulary is about as large as GPT-2's, and its ids mean other things.
    with pytest.raises(tokenloom.UsageError, match="vocabulary"):
        tokenloom.score(
            build([{"text": "a"}], tokenizer=GPT2), "FacebookAI/roberta-base", tmp_path / "run"
        )
    tagged = build([{"tokens": ["a"], "tags": ["B-X"]}], tokenizer=GPT2)
    with pytest.raises(tokenloom.UsageError, match="not trained for tagging"):
        tokenloom.score(tagged, GPT2, tmp_path / "run")
    with pytest.raises(tokenloom.UsageError, match="not a run"):
        tokenloom.score(store := build([{"text": "a"}]), tiny_model(), store.path)
