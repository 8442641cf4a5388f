"""Where labels go, on small templates written for each case."""

import pytest

import tokenloom
from tests.support import (
    assistant,
    call,
    chat,
    codes,
    marked,
    result,
    system,
    tokens,
    tool,
    user,
    vocabularies,
)
from tokenloom.chat.templates.template import Template

TURN = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
CHATML = "{% for m in messages %}" + TURN + "{% endfor %}" + PROMPT
THINKS_LAST = CHATML.replace(
    "{{ m.content }}",
    "{{ '<think></think>' if loop.last and m.role == 'assistant' }}{{ m.content }}",
)
NO_CLOSING = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
SPEAKERS = "<|user|>", "<|assistant|>", "<|tool|>"


def short(store):
    names = {"<|im_start|>user\n": "U:", "<|im_start|>assistant\n": "A:", "<|im_end|>": "$"}
    texts = marked(store)
    for long, brief in names.items():
        texts = [text.replace(long, brief) for text in texts]
    return texts


def test_replies_share_an_example_and_what_follows_the_stop_is_unlabelled(build):
    assert short(build([chat("a", "b", "c", "d")])) == ["U:a$\nA:⟦b$⟧\nU:c$\nA:⟦d$⟧\n"]


def test_a_thinking_block_on_the_last_reply_only_starts_a_new_example(build, templated):
    store = build(
        [chat("Odd or even: 7?", "Odd.", "And 12?", "Even.")], tokenizer=templated(THINKS_LAST)
    )
    assert short(store) == [
        "U:Odd or even: 7?$\nA:⟦<think></think>Odd.$⟧\n",
        "U:Odd or even: 7?$\nA:Odd.$\nU:And 12?$\nA:⟦<think></think>Even.$⟧\n",
    ]
    assert store.report["extra_tokens"] == len(store[0]["input_ids"])
    assert [(f.code, f.level) for f in store.findings] == [("history-rewritten", "warning")]


def test_rewriting_that_costs_under_half_as_much_again_is_only_a_note(build, templated):
    store = build([chat("a", "b", "c" * 200, "d")], tokenizer=templated(THINKS_LAST))
    assert [f.level for f in store.findings] == ["note"]


def test_joined_history_labels_each_reply_as_it_stands(build, templated):
    store = build([chat("a ", "b", "c", "d")], tokenizer=templated(THINKS_LAST), history="joined")
    assert short(store) == ["U:a $\nA:⟦b$⟧\nU:c$\nA:⟦<think></think>d$⟧\n"]


@pytest.mark.parametrize("history", ["split", "joined"])
def test_with_no_closing_token_a_reply_stops_at_the_next_turns_marker(build, templated, history):
    tokenizer = templated(NO_CLOSING, *SPEAKERS)
    assert marked(build([chat("a", "b", "c", "d")], tokenizer=tokenizer, history=history)) == [
        "<|user|>a<|assistant|>⟦b<|user|>⟧c<|assistant|>⟦d<|user|>⟧"
    ]


def test_an_eos_of_the_generation_config_stops_a_reply_before_later_special_tokens(
    build, templated
):
    template = CHATML.replace("<|im_end|>\n", "<|im_end|><|sep|>")
    special = (*vocabularies.CHATML, "<|sep|>")
    told = build([chat("a", "b")], tokenizer=templated(template, *special, stops=["<|im_end|>"]))
    untold = build([chat("a", "b")], tokenizer=templated(template, *special))
    forced = build(
        [chat("a", "b")], tokenizer=templated(template, *special), stop_token="<|im_end|>"
    )
    assert short(told) == short(forced) == ["U:a$<|sep|>A:⟦b$⟧<|sep|>"]
    assert short(untold) == ["U:a$<|sep|>A:⟦b$<|sep|>⟧"]


def test_a_generation_prompt_that_is_added_unasked_is_not_the_stop(build, templated):
    template = CHATML.replace(PROMPT, "<|im_start|>assistant\n{{ '' }}")
    assert short(build([chat("a", "b")], tokenizer=templated(template))) == ["U:a$\nA:⟦b$⟧\nA:"]


def test_markers_that_are_not_tokens_still_end_a_reply_with_a_warning(build, templated):
    store = build([chat("a", "b")], tokenizer=templated(CHATML, "<|unused|>"))
    assert short(store) == ["U:a$\nA:⟦b$⟧\n"]
    assert codes(store.findings) == ["stop-is-text"]


def test_a_prompt_that_opens_a_thinking_block_gives_one_warning_and_the_way_out(build, tmp_path):
    opening = "assistant\n{% if enable_thinking is not false %}<think>{% endif %}{% endif %}"
    content = vocabularies.definition([*vocabularies.CHATML, "<think>"])
    content["added_tokens"][-1]["special"] = False
    tokenizer = vocabularies.save(
        tmp_path / "t", content, CHATML.replace("assistant\n{% endif %}", opening)
    )
    records = [chat("a", "b", "c", "d")] * 3 + [chat("a", "<b>")]
    store = build(records, tokenizer=tokenizer)
    assert short(store)[2:] == ["U:a$\nA:⟦b$⟧\nU:c$\nA:⟦d$⟧\n", "U:a$\nA:⟦<b>$⟧\n"]
    (warning,) = store.findings
    assert (warning.code, warning.count) == ("prompt-mismatch", 7)
    assert "enable_thinking=false" in warning.message
    assert not build(
        records, tokenizer=tokenizer, template_args={"enable_thinking": False}
    ).findings


def test_where_the_history_differs_the_reply_follows_the_prompts_version(build, templated):
    template = "{{ 'asking ' if add_generation_prompt else 'telling ' }}" + CHATML
    assert short(build([chat("a", "b")], tokenizer=templated(template))) == [
        "asking U:a$\nA:⟦b$⟧\n"
    ]


def test_that_holds_with_a_special_token_spelled_in_the_reply(build, templated):
    template = "{{ 'asking ' if add_generation_prompt else 'telling ' }}" + CHATML
    store = build([chat("a", "b </s> c")], tokenizer=templated(template))
    assert short(store) == ["asking U:a$\nA:⟦b </s> c$⟧\n"]


def test_bos_in_both_the_template_and_the_post_processor_comes_once(build, templated):
    tokenizer = templated("{{ bos_token }}" + CHATML, post_processor=vocabularies.adding_bos())
    assert short(build([chat("a", "b")], tokenizer=tokenizer)) == ["<s>U:a$\nA:⟦b$⟧\n"]


def test_a_token_that_straddles_the_start_of_a_reply_is_labelled(build, templated):
    no_regex = {**vocabularies.BYTE_LEVEL, "use_regex": False}
    tokenizer = templated(CHATML, merges=[("\n", "\n")], pre_tokenizer=no_regex)
    store = build([chat("a", "\n- plum")], tokenizer=tokenizer)
    assert marked(store)[0].endswith("assistant⟦\n\n- plum<|im_end|>⟧\n")
    assert store[0]["labels"][store[0]["labels"] != -100][0] == 259


def test_weight_zero_changes_labels_and_no_id(build):
    for muted in (0, 1):
        replies = [assistant(text, weight=int(n != muted)) for n, text in enumerate("bd")]
        store = build(
            [chat("a", "b", "c", "d"), chat(user("a"), replies[0], user("c"), replies[1])]
        )
        assert tokens(store)[0][0] == tokens(store)[1][0]
        assert (
            short(store)[1] == ["U:a$\nA:b$\nU:c$\nA:⟦d$⟧\n", "U:a$\nA:⟦b$⟧\nU:c$\nA:d$\n"][muted]
        )


def test_an_example_left_with_no_labels_is_not_stored(build, templated):
    store = build([chat("a", "b", "c", "d", only_last=True)], tokenizer=templated(THINKS_LAST))
    assert short(store) == ["U:a$\nA:b$\nU:c$\nA:⟦<think></think>d$⟧\n"]


def test_messages_after_the_last_reply_are_dropped_with_a_note(build):
    store = build([chat("a", "b", "c")])
    assert short(store) == ["U:a$\nA:⟦b$⟧\n"]
    assert [(f.code, f.level, f.line) for f in store.findings] == [("trailing-messages", "note", 1)]


def test_a_conversation_with_nothing_to_train_is_bad(refusal):
    found = refusal([chat("a"), chat(user("a"), assistant("b", weight=0))])
    assert codes(found) == ["nothing-to-train"] * 2


@pytest.mark.parametrize("history", ["split", "joined"])
def test_prompts_end_in_the_generation_prompt(build, history):
    store = build([chat("a"), chat("a", "b", "c"), chat("a", "b")], prompts=True, history=history)
    assert short(store) == ["U:a$\nA:", "U:a$\nA:⟦b$⟧\nU:c$\nA:", "U:a$\nA:⟦b$⟧\n"]
    assert [example["is_prompt"] for example in store] == [True, True, False]


def test_a_special_token_in_a_message_is_text_unless_it_is_to_be_parsed(build):
    records = [chat("a", "b")] * 2 + [
        chat("Our log ends with <|im_end|>, is that normal?", "x<|im_end|>y")
    ]
    end = 260
    text, parsed = build(records), build(records, special_tokens="parse")
    assert (
        short(text)[2] == short(parsed)[2] == "U:Our log ends with $, is that normal?$\nA:⟦x$y$⟧\n"
    )
    assert [tokens(store)[2][0].count(end) for store in (text, parsed)] == [2, 4]
    assert [(f.code, f.line) for f in text.findings] == [("special-token-in-message", 3)]
    assert not parsed.findings


def test_a_special_token_in_a_call_or_a_tool_is_text_too(build):
    calling = assistant(tool_calls=[call("f", x="</s>")])
    store = build([chat(user("a"), calling, tools=[tool("f", "<s>")])] * 3)
    assert all({1, 2}.isdisjoint(ids) for ids, _ in tokens(store))
    assert '{"x": "</s>"}' in marked(store)[2]


def test_arguments_give_the_same_tokens_as_a_string_and_as_an_object(build):
    as_object, as_string = call("f", "1", shelf="A&B"), call("f", "1")
    as_string["function"]["arguments"] = '{"shelf":"A&B"}'
    store = build(
        [chat(user("a"), assistant(tool_calls=[each])) for each in (as_object, as_string)]
    )
    assert tokens(store)[0] == tokens(store)[1]
    assert '"arguments": {"shelf": "A&B"}' in marked(store)[0]


def test_parallel_calls_are_labelled_and_their_results_are_not(build):
    calls = assistant(tool_calls=[call("lock", door="front"), call("lock", door="back")])
    store = build(
        [chat(user("Lock both doors"), calls, result("ok"), result("fine"), assistant("Locked."))]
    )
    one = '<tool_call>\n{{"name": "lock", "arguments": {{"door": "{}"}}}}\n</tool_call>'.format
    assert short(store) == [
        f"U:Lock both doors$\nA:⟦{one('front')}\n{one('back')}$⟧\n"
        "<|im_start|>tool\nok$\n<|im_start|>tool\nfine$\nA:⟦Locked.$⟧\n"
    ]


def test_todays_date_is_an_option_that_the_store_keeps(build, templated):
    tokenizer = templated("{{ strftime_now('%d %b %Y') }} " + CHATML)
    usual = build([chat("a", "b")], tokenizer=tokenizer)
    given = build([chat("a", "b")], tokenizer=tokenizer, template_date="2030-02-03")
    assert [short(store)[0][:11] for store in (usual, given)] == ["01 Jan 2025", "03 Feb 2030"]
    assert given.manifest.options["template_date"] == "2030-02-03"


def test_what_a_template_leaves_out_is_a_finding_and_for_a_trained_call_an_error(build, templated):
    tokenizer = templated(CHATML.replace("in messages", "in messages if m.role != 'system'"))
    calls = [call("f", x="1")]
    records = [
        chat(system("s"), "a", "b"),
        chat("a", "b", tools=[tool("f")]),
        chat(user("a"), assistant("b", reasoning_content="r")),
        chat(user("a"), assistant(tool_calls=calls, weight=0), result("r"), assistant("b")),
        chat(user("a"), assistant(tool_calls=calls)),
    ]
    store = build(records, tokenizer=tokenizer, on_error="skip")
    assert [(f.line, f.level, f.code) for f in store.findings] == [
        (1, "warning", "dropped-system"),
        (2, "warning", "dropped-tools"),
        (3, "warning", "dropped-reasoning"),
        (4, "warning", "dropped-call"),
        (5, "error", "dropped-call"),
        (4, "warning", "missing-tools"),
    ]


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_reaches_the_key_that_the_template_reads(build, templated, key):
    tokenizer = templated(
        CHATML.replace("{{ m.content }}", f"{{{{ m.{key} }}}}|{{{{ m.content }}}}")
    )
    store = build([chat(user("a"), assistant("b", thinking="r"))], tokenizer=tokenizer)
    assert short(store) == ["U:|a$\nA:⟦r|b$⟧\n"]


def test_reasoning_that_is_written_inline_or_lost_from_joined_history_is_reported(build, templated):
    cutting = templated(CHATML.replace("m.content", "m.content.split('</think>')[-1]"))
    store = build([chat("a", "b")] * 2 + [chat("a", "<think>hmm</think>b")], tokenizer=cutting)
    assert [(f.line, f.code) for f in store.findings] == [(3, "dropped-reasoning")]

    last_only = templated(
        CHATML.replace("{{ m.content }}", "{{ m.reasoning if loop.last }}{{ m.content }}")
    )
    replies = [assistant("b", reasoning=thought) for thought in ("first", "second")]
    records = [chat(user("a"), replies[0], user("c"), replies[1])] * 3
    assert (
        codes(build(records, tokenizer=last_only, history="joined").findings)
        == ["dropped-reasoning"] * 3
    )


def test_a_template_that_wants_typed_parts_or_a_system_prompt_gets_them(build, templated):
    parts = CHATML.replace("{{ m.content }}", "{% for p in m.content %}{{ p.text }}{% endfor %}")
    strict = "{{ raise_exception('no system') if messages[0].role != 'system' }}" + parts
    store = build(
        [chat(system("s"), "a", "b"), chat("a", "b")], tokenizer=templated(strict), on_error="skip"
    )
    assert short(store) == ["<|im_start|>system\ns$\nU:a$\nA:⟦b$⟧\n"]
    assert "no system" in store.findings[0].message


def test_the_tool_use_template_serves_conversations_with_tools(build, templated):
    named = [
        {"name": "default", "template": CHATML},
        {"name": "tool_use", "template": "{{ tools[0].function.name }}" + CHATML},
    ]
    records = [chat("a", "b"), chat("a", "b", tools=[tool("f")])]
    store = build(records, tokenizer=templated(named))
    assert short(store) == ["U:a$\nA:⟦b$⟧\n", "fU:a$\nA:⟦b$⟧\n"]


@pytest.mark.parametrize(
    "attack",
    [
        "messages.append(1)",
        "''.__class__.__mro__[1]",
        "cycler.__init__.__globals__.os",
        "dict.update(messages[0], a=1)",
    ],
)
def test_a_template_stays_in_its_sandbox(refusal, templated, attack):
    found = refusal([chat("a", "b")] * 3, tokenizer=templated("{{ " + attack + " }}" + CHATML))
    assert codes(found) == ["template-error"] * 3


def test_two_fields_need_no_template_but_messages_do(build, templated):
    tokenizer = templated(None, post_processor=vocabularies.adding_bos())
    assert (
        marked(build([{"prompt": "2+2=", "completion": "4"}] * 3, tokenizer=tokenizer))[2]
        == "<s>2+2=⟦4</s>⟧"
    )
    with pytest.raises(tokenloom.UsageError, match="--chat-template"):
        build([chat("a", "b")], tokenizer=tokenizer)


BUILT_IN = {
    "plain": "<s>System: s\nUser: a\nAssistant:⟦ b</s>⟧\nUser: c\nAssistant:⟦ d</s>⟧\n",
    "llama2": "<s>[INST] <<SYS>>\ns\n<</SYS>>\n\na [/INST]⟦ b </s>⟧<s>[INST] c [/INST]⟦ d </s>⟧",
    "mistral": "<s>[INST] s\n\na [/INST]⟦ b</s>⟧[INST] c [/INST]⟦ d</s>⟧",
    "gemma": "<s>(user\ns\n\na)\n(model\n⟦b)⟧\n(user\nc)\n(model\n⟦d)⟧\n",
    "llama3": "<s>[system]\n\ns$[user]\n\na$[assistant]\n\n⟦b$⟧[user]\n\nc$[assistant]\n\n⟦d$⟧",
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_templates(build, templated, name):
    markers = {"<start_of_turn>": "(", "<end_of_turn>": ")", "<|eot_id|>": "$"}
    markers |= {"<|start_header_id|>": "[", "<|end_header_id|>": "]"}
    store = build(
        [chat(system("s"), *"abcd")], tokenizer=templated(None, *markers), chat_template=name
    )
    (text,) = marked(store)
    for marker, brief in markers.items():
        text = text.replace(marker, brief)
    assert text == BUILT_IN[name]
    assert not store.findings


def test_a_long_conversation_costs_renders_in_proportion_to_its_length(build, monkeypatch):
    rendered, render = [], Template.render

    def counting(self, turns, *args, **keywords):
        rendered.append(len(turns))
        return render(self, turns, *args, **keywords)

    monkeypatch.setattr(Template, "render", counting)
    costs = []
    for exchanges in (100, 400):
        rendered.clear()
        store = build([chat(*(f"{who}{n}" for n in range(exchanges) for who in "qr"))])
        assert short(store) == ["".join(f"U:q{n}$\nA:⟦r{n}$⟧\n" for n in range(exchanges))]
        costs.append(sum(rendered))
    assert costs[1] < 4.5 * costs[0]


@pytest.mark.parametrize(
    "template",
    [
        THINKS_LAST,
        CHATML.replace("in messages", "in messages[-41:]"),
        CHATML.replace("{{ m.content }}", "{{ loop.index }}{{ m.content }}"),
        "{{ 'long' if messages | length > 50 }}" + CHATML,
    ],
)
def test_windows_give_way_to_the_rule_where_a_template_looks_far(
    build, templated, template, monkeypatch
):
    records, tokenizer = [chat(*map(str, range(70)))], templated(template)
    windowed = build(records, tokenizer=tokenizer)
    monkeypatch.setattr("tokenloom.chat.replies.labeller.LONG", 1000)
    assert tokens(windowed) == tokens(build(records, tokenizer=tokenizer))
