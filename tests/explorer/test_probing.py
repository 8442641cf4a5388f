import pytest

import tokenloom
from tests.support.stores import tiny_model
from tokenloom.explorer.probing import load_model, probed
from tokenloom.explorer.subject import Subject


def scored(store, model, out):
    return Subject("run", store, tokenloom.score(store, model, out))


def test_a_typed_text_is_in_the_stores_language(build, small, tmp_path):
    tiny_model(vocab_size=2 * 261).save_pretrained(tmp_path / "model")
    store = build([{"text": "ab"}], tokenizer={"en": small, "de": small}, language="de")
    subject = scored(store, tmp_path / "model", tmp_path / "run")
    with probed(subject, load_model(subject), {"text": "ab"}) as probe:
        assert probe.store[0]["input_ids"].tolist() == store[0]["input_ids"].tolist()


def test_a_model_that_has_moved_is_asked_for_whatever_its_name(build, tmp_path):
    tiny_model().save_pretrained(model := tmp_path / "extraction")
    subject = scored(build([{"text": "ab"}]), model, tmp_path / "run")
    model.rename(tmp_path / "moved")
    with pytest.raises(tokenloom.UsageError, match="--model"):
        load_model(subject)
