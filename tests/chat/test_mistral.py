import json
import random
import re
from importlib.resources import files

import pytest

from tests.support import assistant, call, chat, codes, marked, result, system, tokens, tool, user
from tests.support.vocabularies import odd_text

pytest.importorskip("mistral_common")

TOOLS = [tool("weather", "city"), tool("clock", "zone")]
ERRAND = [
    user("Weather and time in Oslo?"),
    assistant(tool_calls=[call("weather", "call_1", city="Oslo")]),
    result("cold", tool_call_id="call_1"),
    assistant(tool_calls=[call("clock", zone="CET"), call("clock", zone="UTC")]),
    result("9:00"),
    result("8:00"),
    assistant("Cold, at nine."),
    user("Thanks"),
    assistant("Welcome."),
]


def test_the_known_value_for_v3_with_joined_history(build):
    record = chat(system("Be brief."), "Hi", "Hello", "Bye", "Ciao")
    ((ids, labels),) = tokens(build([record], tokenizer="mistral:v3", history="joined"))
    expected = "1 3 16127 4 23325 2 3 2507 7585 29491 781 781 2698 29474 4 1102 24753 2"
    assert ids == list(map(int, expected.split()))
    assert "".join(str(int(label != -100)) for label in labels) == "000011000000000111"


def test_a_trained_call_has_no_id_and_in_history_keeps_one(build):
    texts = marked(build([chat(*ERRAND, tools=TOOLS)], tokenizer="mistral:v3"))
    trained = [
        text.split("⟦")[1].removeprefix("[TOOL_CALLS]").removesuffix("</s>⟧") for text in texts
    ]
    assert json.loads(trained[0]) == [{"name": "weather", "arguments": {"city": "Oslo"}}]
    assert [each["arguments"] for each in json.loads(trained[1])] == [
        {"zone": "CET"},
        {"zone": "UTC"},
    ]
    history = json.loads(texts[1].split("[TOOL_CALLS]")[1].split("</s>")[0])
    assert len(history[0]["id"]) == 9
    assert f'"call_id": "{history[0]["id"]}"' in texts[1]


@pytest.mark.parametrize("version", ["v3", "v7", "tekken"])
@pytest.mark.slow
def test_a_conversation_gives_the_examples_of_its_prefixes(build, version):
    prefixes = [chat(*ERRAND[:end], tools=TOOLS, only_last=True) for end in (2, 4, 7, 9)]
    whole = build([chat(*ERRAND, tools=TOOLS)], tokenizer=f"mistral:{version}")
    assert len(whole) == 4
    assert tokens(whole) == tokens(build(prefixes, tokenizer=f"mistral:{version}"))


@pytest.mark.parametrize(("version", "examples"), [("v1", 1), ("v2", 2), ("v3", 2), ("v7", 1)])
def test_ids_are_those_of_mistral_commons_public_interface(build, version, examples):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    record = chat(system("Be brief."), "Hi", "Hello", "Bye", "Ciao")
    reference = getattr(MistralTokenizer, version)()
    prompt = reference.encode_chat_completion(
        ChatCompletionRequest(messages=record["messages"][:-1])
    )
    store = build([record], tokenizer=reference)
    ids, labels = tokens(store)[-1]
    assert len(store) == examples
    assert ids[: len(prompt.tokens)] == prompt.tokens
    assert labels[len(prompt.tokens) - 1 :] == [-100, *ids[len(prompt.tokens) :]]


def test_text_beside_a_call_is_bad_where_the_version_cannot_hold_it(build, refusal):
    records = [chat(user("a"), assistant("b", tool_calls=[call("weather", city="x")]), tools=TOOLS)]
    (error,) = refusal(records, tokenizer="mistral:v3")
    assert "text and a tool call" in error.message
    assert len(build(records, tokenizer="mistral:v7")) == 1


def test_a_stray_key_of_a_tool_is_dropped_with_a_warning(build):
    stray = {**TOOLS[0]["function"], "required": ["city"]}
    store = build(
        [chat("a", "b", tools=[stray]), chat("a", "b", tools=TOOLS[:1])], tokenizer="mistral:v3"
    )
    assert tokens(store)[0] == tokens(store)[1]
    assert codes(store.findings) == ["dropped-tool-keys"]


def test_text_and_replies_with_no_user_turn(build):
    assert marked(build([{"text": "Hi there"}], tokenizer="mistral:v3")) == ["<s>⟦Hi there</s>⟧"]
    store = build([chat(system("s"), assistant("b"))], tokenizer="mistral:v3")
    assert marked(store)[0].endswith("[/INST]⟦b</s>⟧")


def tekken(folder, version):
    """Tekken's first ranks, with the special tokens and the rules of a later version."""
    from mistral_common.tokens.tokenizers.base import SpecialTokens

    stated = json.loads(files("mistral_common").joinpath("data/tekken_240718.json").read_bytes())
    names = dict.fromkeys(["<unk>", "<s>", "</s>", *(each.value for each in SpecialTokens)])
    special = [{"rank": n, "token_str": name, "is_control": True} for n, name in enumerate(names)]
    config = stated["config"] | {"version": version, "default_vocab_size": 3000}
    content = {"config": config, "vocab": stated["vocab"][:2000], "special_tokens": special}
    (path := folder / "tekken.json").write_text(json.dumps(content))
    return path


def test_v13_encodes_calls_and_reasoning_as_mistral_common_does(build, tmp_path):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.protocol.instruct.validator import ValidationMode
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    v13, made = tekken(tmp_path, "v13"), call("weather", "abcdefghi", city="Oslo")
    messages = [
        user("Weather?"),
        assistant(None, tool_calls=[made], reasoning_content="Look."),
        result("cold", tool_call_id="abcdefghi", name="weather"),
        assistant("Cold.", reasoning_content="Say it."),
    ]
    request = ChatCompletionRequest.from_openai(messages, TOOLS)
    expected = MistralTokenizer.from_file(v13, ValidationMode.finetuning).encode_chat_completion(
        request
    )
    store = build([chat(*messages, tools=TOOLS)], tokenizer=v13)
    assert [ids for ids, _ in tokens(store)] == [expected.tokens]
    assert re.findall("⟦(.*?)⟧", marked(store)[0]) == [
        '[THINK]Look.[/THINK][TOOL_CALLS]weather[ARGS]{"city": "Oslo"}</s>',
        "[THINK]Say it.[/THINK]Cold.</s>",
    ]


def random_conversation(rng):
    def text():
        return odd_text(rng, ["[INST]", "word ", '{"a": [1]}', "12", "null"], 4) + rng.choice("a  ")

    def maybe(chance, **keys):
        return keys if rng.random() < chance else {}

    messages = [system(text())] * (rng.random() < 0.4)
    for _ in range(rng.randint(1, 3)):
        messages += [user(text()) for _ in range(rng.choice([1] * 12 + [0, 2]))]
        for _ in range(rng.choice([0, 0, 1, 2])):
            ids = [f"c{rng.random()}" for _ in range(rng.randint(1, 2))]
            calls = [call("weather", each, **maybe(0.8, city=text())) for each in ids]
            more = maybe(0.2, content=text()) | maybe(0.2, reasoning_content=text())
            messages += [assistant(tool_calls=calls) | more]
            answers = (rng.choice([text(), '{"b":"é"}', "7", ""]) for _ in ids)
            ids = ids[:: rng.choice([1, 1, -1])]
            messages += [result(a, tool_call_id=each) for a, each in zip(answers, ids, strict=True)]
        more = maybe(0.2, reasoning_content=text()) | maybe(0.2, weight=rng.choice([0, 0.5]))
        messages += [assistant(text(), **more)]
    kept = messages[: len(messages) - rng.choice([0, 0, 0, 1, 2])]
    return chat(*kept, **maybe(0.6, tools=TOOLS[: rng.randint(1, 2)]))


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v7", "v11", "v13"])
@pytest.mark.slow
def test_the_fast_format_gives_what_mistral_common_does(build, tmp_path, monkeypatch, version):
    from tokenloom.chat.mistral.encoder import MistralChatEncoder
    from tokenloom.chat.mistral.reference import MistralReference

    rng, asked, encode = random.Random(version), [], MistralReference._encode
    monkeypatch.setattr(
        MistralReference, "_encode", lambda *args, **more: asked.append(1) or encode(*args, **more)
    )
    tokenizer = tekken(tmp_path, version) if len(version) > 2 else f"mistral:{version}"
    for options in ({}, {"history": "joined"}, {"prompts": True}):
        records = [random_conversation(rng) for _ in range(150)]
        outcomes, counts = [], []
        for is_fast in (True, False):
            with monkeypatch.context() as patch:
                if not is_fast:
                    patch.setattr(MistralChatEncoder, "_knows_format", False)
                store = build(records, tokenizer=tokenizer, on_error="skip", **options)
            outcomes.append((tokens(store), store.fingerprint, list(map(str, store.findings))))
            counts.append(len(asked) - sum(counts))
        assert outcomes[0] == outcomes[1]
        assert len(store) > 20
        assert counts[0] < counts[1] * (1 if version in ("v1", "v2") else 0.8)
        asked.clear()
