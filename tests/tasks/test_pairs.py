import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import GPT2, codes, marked, real_data, tokens, vocabularies, write_lines
from tokenloom.cli import app

T5 = "google-t5/t5-small"


@pytest.fixture
def files(tmp_path):
    return lambda **texts: [write_lines(tmp_path / name, lines) for name, lines in texts.items()]


def test_a_pair_is_a_turn_and_its_reply_with_its_languages(build, tmp_path):
    (tmp_path / "en").write_bytes("\ufeff one\u2028still \r\n\r\nthree".encode())
    (tmp_path / "de").write_bytes(b"eins\nzwei\ndrei\n")
    store = build(
        tmp_path / "en", target=tmp_path / "de", source_lang="en", target_lang="de", on_error="skip"
    )
    turn = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n⟦{}<|im_end|>⟧\n".format
    assert marked(store) == [turn("one\u2028still", "eins"), turn("three", "drei")]
    assert [(f.line, f.code) for f in store.findings] == [(2, "empty-text")]
    (info,) = next(iter(tokenloom.Loader(store, shuffle=False))).info
    assert (info["source_lang"], info["target_lang"], info["answer_length"]) == ("en", "de", 6)


def test_unequal_counts_are_an_error_with_both_even_when_skipping(refusal, files):
    source, target = files(en="abc", de="abcde")
    (error,) = refusal(source, target=target, on_error="skip")
    assert codes([error]) == ["unequal-lines"]
    assert f"3 lines, but {target} has 5" in error.message


def test_shard_patterns_and_several_targets_on_the_command_line(build, files, tmp_path, small):
    paths = files(en0="a", en1="b", de0="c", de1="d")
    flags = (
        "--tokenizer",
        f"en={small}",
        "--source-lang",
        "en",
        "--target-lang",
        "en",
        "--layout",
        "seq2seq",
    )
    command = "build", *paths[:2], "--target", *paths[2:], *flags, "--out", tmp_path / "s"
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    patterned = build(tmp_path / "en{0..1}", target=tmp_path / "de_OP_0..1_CL_", layout="seq2seq")
    assert (
        tokens(tokenloom.open(tmp_path / "s"))
        == tokens(patterned)
        == [([100], [102]), ([101], [103])]
    )
    assert "a⟦c⟧" in CliRunner().invoke(app, ["show", str(patterned.path)]).stdout


def test_a_question_is_drawn_by_the_seed(build, files):
    source, target, questions = files(en="x" * 30, de="y" * 30, q=["A:", "", "B:"])

    def asked(**options):
        store = build(source, target=target, questions=questions, layout="seq2seq", **options)
        return [store.tokenizer.decode(ids) for ids, _ in tokens(store)]

    assert set(asked()) == {"A: x", "B: x"}
    assert asked() == asked(shard_bytes=50) != asked(seed=1)


@pytest.mark.slow
def test_each_text_is_encoded_by_its_languages_tokenizer(build, files, small):
    source, target, questions = files(en=["a</s>"], de=["Hallo Welt"], q=["Hallo"])
    both, size = {"en": small, "de": GPT2}, 261
    german = vocabularies.reference(vocabularies.from_hub(GPT2))
    hallo, welt = ([size + n for n in german.encode(text).ids] for text in ("Hallo", " Welt"))
    options = {"tokenizer": both, "target": target, "source_lang": "en", "target_lang": "de"}
    english = [byte + 3 for byte in b" a</s>"]

    pairs = build(source, **options, layout="seq2seq", questions=questions, questions_lang="de")
    assert tokens(pairs) == [(hallo + english, hallo + welt)]
    turns = build(source, **options)
    assert marked(turns) == [
        "<|im_start|>user\na</s><|im_end|>\n<|im_start|>assistant\n⟦Hallo Welt<|im_end|>⟧\n"
    ]
    assert [label for label in tokens(turns)[0][1] if label != -100] == [*hallo, *welt, 260]
    text = build(target, tokenizer=both, language="de")
    assert tokens(text)[0][0] == [*hallo, *welt, 2]
    assert (
        len(
            tokenloom.Loader(
                [turns, text, build([{"prompt": "a", "completion": "b"}], tokenizer=both)]
            )
        )
        == 3
    )
    with pytest.raises(tokenloom.UsageError, match="--language"):
        build(target, tokenizer=both)


def test_without_a_template_a_line_end_keeps_the_sides_apart(build, files):
    source, target = files(en=["Good morning"], de=["es ist gut"])
    assert marked(build(source, target=target, tokenizer=GPT2)) == [
        "Good morning\n⟦es ist gut<|endoftext|>⟧"
    ]


def test_a_long_target_must_fit_too(build, files):
    source, target = files(en=["a", "b"], de=["c", "long" * 5])
    assert build(source, target=target, layout="seq2seq", max_length=8).report["filtered"] == 1
    with pytest.raises(tokenloom.DataError, match="overflow"):
        tokenloom.Loader(build(source, target=target, layout="seq2seq"), 8)


@pytest.mark.slow
def test_newstest_is_t5s_own_encoding_and_t5_trains_on_it(build, files):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    paths = real_data("pairs/newstest2019-src.eng.txt"), real_data("pairs/newstest2019-ref.deu.txt")
    (prefix,) = files(prefix=["translate English to German:"])
    store = build(paths[0], target=paths[1], tokenizer=T5, layout="seq2seq", questions=prefix)
    english, german = (
        [line.strip() for line in path.read_bytes().decode().split("\n")[:-1]] for path in paths
    )
    reference = transformers.AutoTokenizer.from_pretrained(T5)
    expected = reference(
        [f"translate English to German: {line}" for line in english], text_target=german
    )
    assert len(store) == 1997
    assert tokens(store) == list(zip(expected["input_ids"], expected["labels"], strict=True))

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    batch = next(iter(tokenloom.Loader(store, batch_size=2, shuffle=False, tensors="torch")))
    torch.testing.assert_close(before := batch.loss(model), model(**batch).loss)
    before.backward()
    torch.optim.SGD(model.parameters(), 0.01).step()
    assert batch.loss(model) < before
