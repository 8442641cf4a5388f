from tests.support import GPT2, SMOLLM2, codes, marked, real_data, tokens, vocabularies


def test_a_document_is_its_text_and_eos_with_every_token_but_the_first_labelled(build):
    assert tokens(build([{"text": "hi"}, {"content": "x"}])) == [
        ([107, 108, 2], [-100, 108, 2]),
        ([123, 2], [-100, 2]),
    ]


def test_bos_comes_only_if_the_tokenizer_adds_one(build, templated):
    tokenizer = templated(None, post_processor=vocabularies.adding_bos())
    assert marked(build([{"text": "hi"}], tokenizer=tokenizer)) == ["<s>⟦hi</s>⟧"]


def test_a_tokenizer_that_closes_texts_itself_gives_one_eos(build):
    ((ids, _),) = tokens(build([{"text": "Hello"}], tokenizer="FacebookAI/roberta-base"))
    assert ids == [0, 31414, 2]


def test_special_tokens_in_documents_are_parsed_and_counted(build):
    store = build([{"text": "a"}, {"text": "a</s>b"}, {"text": "<s>"}])
    assert tokens(store)[1][0] == [100, 2, 101, 2]
    assert [(f.code, f.line, f.count) for f in store.findings] == [("special-token-in-text", 2, 2)]


def test_an_empty_document_is_bad(refusal):
    assert codes(refusal([{"text": "a"}, {"text": ""}])) == ["empty-text"]


def test_max_length_cuts_a_document_into_pieces_that_lose_no_label(build):
    store = build([{"text": "abcdefg"}], max_length=4)
    assert marked(store) == ["a⟦bcd⟧", "d⟦efg⟧", "g⟦</s>⟧"]
    assert (store.report["targets"], store.report["filtered"]) == (7, 0)


def test_as_reply_renders_an_assistant_turn(build):
    assert marked(build([{"text": "hi"}], as_reply=True)) == [
        "<|im_start|>assistant\n⟦hi<|im_end|>⟧\n"
    ]
    (text,) = marked(build([{"text": "hi"}], as_reply=True, tokenizer=SMOLLM2))
    assert text.endswith("Hugging Face<|im_end|>\n<|im_start|>assistant\n⟦hi<|im_end|>⟧\n")


def test_wikipedia_has_the_references_ids(build):
    path = real_data("text/wiki_demo.txt")
    lines = [line for line in path.read_text("utf-8").split("\n") if line.strip()]
    expected = vocabularies.reference(vocabularies.from_hub(GPT2)).encode_batch(lines)
    assert [ids for ids, _ in tokens(build(path, tokenizer=GPT2))] == [
        [*e.ids, 50256] for e in expected
    ]


def test_a_document_that_spells_out_its_own_bos_and_eos_has_one_of_each(build):
    texts = ["Hello", "<s>Hello</s>", "<s>Hello", "Hello</s>"]
    store = build([{"text": text} for text in texts], tokenizer="FacebookAI/xlm-roberta-base")
    assert [ids for ids, _ in tokens(store)] == [[0, 35378, 2]] * 4


def test_so_has_a_prompt_and_completion_whose_special_tokens_are_parsed(build, templated):
    options = {"tokenizer": templated(None, post_processor=vocabularies.adding_bos())}
    store = build([{"prompt": "<s>a", "completion": "b</s>"}], special_tokens="parse", **options)
    assert marked(store) == ["<s>a⟦b</s>⟧"]
