"""Label properties on every template that TRL ships, with transformers as the renderer to match."""

import copy
import datetime
import json
import random
import re

import pytest

import tokenloom
from tests.support import assistant, call, chat, marked, result, system, tokens, tool, user
from tests.support.stock_templates import CASES, stock_templates, tokenizer_for
from tests.support.vocabularies import odd_text
from tokenloom.chat.replies.skeletons import Skeletons

rendering = pytest.importorskip("transformers.utils.chat_template_utils")
pytest.importorskip("trl")

TEMPLATES = stock_templates()
TODAY = datetime.date.today().isoformat()
REPLY = re.compile("⟦(.*?)⟧", re.DOTALL)
# Each family's stop tokens, from its model card. The rest end with the tokenizer's EOS.
STOPS = {
    "cohere": ["<|END_OF_TURN_TOKEN|>"],
    # These close a list of calls only if it has two or more, so a lone call ends at its own marker.
    "deepseek_r1|deepseekv3_v[35]": ["<｜end▁of▁sentence｜>", "<｜tool▁call▁end｜>"],
    "deepseek": ["<｜end▁of▁sentence｜>"],
    "diffusion_gemma|gemma4": ["<turn|>", "<|tool_response>"],
    "gemma": ["<end_of_turn>"],
    "glm": ["<|user|>", "<|observation|>"],
    "gptoss": ["<|return|>", "<|call|>"],
    "idefics|smolvlm": ["<end_of_utterance>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "laguna": ["</assistant>"],
    "lfm2|nemotron|qwen|smollm2|phi4$": ["<|im_end|>"],
    "llama3": ["<|eot_id|>"],
    "muse": ["<|eot|>"],
    "": ["</s>"],
}


# A template's tests stay on one worker, so that they share what is built and compiled.
@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in TEMPLATES],
)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def options(name, tmp_path_factory):
    folder = tokenizer_for(TEMPLATES[name], tmp_path_factory.mktemp("tokenizer"))
    return {"tokenizer": folder, "on_error": "skip", "template_date": TODAY}


@pytest.fixture(scope="module")
def stores(options, tmp_path_factory):
    """Each case, as it is built by default."""
    folder = tmp_path_factory.mktemp("cases")
    return {case: tokenloom.build([CASES[case]], out=folder / case, **options) for case in CASES}


def renderings(name, record, count, *, prompt):
    """What transformers makes of the first `count` messages, in each way that it might be asked."""
    template = rendering._compile_jinja_template(TEMPLATES[name])
    for parts, as_text, null in ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1)):
        messages, waiting = copy.deepcopy(record["messages"][:count]), []
        for message in messages:
            if message["role"] == "tool":
                answered = waiting.pop(0)
                message.update(tool_call_id=answered["id"], name=answered["function"]["name"])
            for made in message.get("tool_calls", []):
                waiting.append(made)
                if as_text:
                    made["function"]["arguments"] = json.dumps(made["function"]["arguments"])
            if parts:
                message["content"] = [{"type": "text", "text": message["content"]}]
            if null and not message["content"]:
                message["content"] = None
        try:
            yield template.render(
                messages=rendering._alias_reasoning_fields(messages),
                tools=record.get("tools"),
                add_generation_prompt=prompt,
                bos_token="<s>",
                eos_token="</s>",
                pad_token="<pad>",
                documents=None,
            )
        except Exception:
            continue


def test_trl_ships_over_a_hundred():
    assert len(TEMPLATES) > 100


@pytest.mark.slow
def test_each_reply_is_labelled_once_after_its_prompt_and_through_its_stop(name, stores):
    stops = tuple(next(stops for family, stops in STOPS.items() if re.match(family, name)))
    for case, record in CASES.items():
        store = stores[case]
        found = {finding.code for finding in store.findings}
        if store.report["rejected"]:
            wanted = re.findall(r"Say-\d", json.dumps(record))
            whole = renderings(name, record, 9, prompt=False)
            assert case not in ("plain", "reasoning")
            assert not any(all(part in text for part in wanted) for text in whole), case
            continue

        replies = [(text, match) for text in marked(store) for match in REPLY.finditer(text)]
        numbers = [n for n, each in enumerate(record["messages"]) if each["role"] == "assistant"]
        assert len(replies) == len(numbers), case
        for number, (text, match) in zip(numbers, replies, strict=True):
            said = json.dumps(record["messages"][number])
            kinds = r"(?:Ask|Say)-\w+" if "dropped-reasoning" in found else r"(?:Ask|Say|Muse)-\w+"
            assert sorted(re.findall(kinds, match[1])) == sorted(re.findall(kinds, said)), case
            assert match[1].endswith(stops), case
            context = re.sub("[⟦⟧]", "", text[: match.start()])
            prompts = list(renderings(name, record, number, prompt=True))
            if "prompt-mismatch" in found:
                assert any(
                    p.startswith(context) and "Ask" not in p[len(context) :] for p in prompts
                )
            else:
                assert context in prompts, case


@pytest.mark.slow
def test_joined_history_is_the_full_text_with_every_reply_labelled(name, stores, options, build):
    for case, record in CASES.items():
        if not len(split := stores[case]):
            continue
        joined = build([record], history="joined", **options)
        (text,) = marked(joined)
        plain = re.sub("[⟦⟧]", "", text).removesuffix("<|user|>")
        assert plain in renderings(name, record, 9, prompt=False), case
        labelled = "".join(REPLY.findall(text))
        assert re.findall(r"(?:Ask|Say)-\w+", labelled) == re.findall(r"Say-\d", json.dumps(record))
        if [ids for ids, _ in tokens(split)] == [tokens(joined)[0][0]]:
            assert marked(joined) == marked(split), case


def odd_conversations(seed):
    """Several of each shape, so that the fast path gets its turn."""
    rng = random.Random(seed)
    extra = ["<think>", "</think>", "<tool_response>", "</s>", "/no_think", "word", "word"]

    def text():
        return "word" if rng.random() < 0.5 else odd_text(rng, extra, 4) or "x"

    for _ in range(6):
        yield chat(text(), text(), text(), text())
        yield chat(system(text()), text(), assistant(text(), reasoning_content=text()))
        calling = assistant(tool_calls=[call("look", key=text())])
        yield chat(user(text()), calling, result(text()), assistant(text()), tools=[tool("look")])


@pytest.mark.slow
def test_the_fast_path_gives_what_the_plain_path_gives(name, options, build, monkeypatch):
    records = list(odd_conversations(name))
    fast = build(records, **options)
    monkeypatch.setattr(Skeletons, "label", lambda *_: None)
    plain = build(records, **options)
    assert len(plain) >= 4
    assert tokens(fast) == tokens(plain)
    assert fast.findings == plain.findings


def test_a_call_with_null_content_gets_no_empty_message_before_it(build, tmp_path):
    record = chat(user("a"), assistant(None, tool_calls=[call("f", "c1", x=1)]), tools=[tool("f")])
    expected = rendering._compile_jinja_template(TEMPLATES["inkling"]).render(**record)
    (text,) = marked(build([record], tokenizer=tokenizer_for(TEMPLATES["inkling"], tmp_path / "t")))
    assert re.sub("[⟦⟧]", "", text) == expected
