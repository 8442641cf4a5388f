"""The fast path against the plain one, on templates that look at the text in every way they can."""

import itertools
import random

import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, result, tokens, tool, user
from tests.support.vocabularies import odd_text
from tokenloom import Conversation, Message, ToolCall
from tokenloom.chat.replies.skeletons import Skeletons
from tokenloom.chat.templates.template import BUILT_IN, Template

FRAME = (
    "{%% macro twice(x) %%}{{ x }}{{ x }}{%% endmacro %%}{%% set ns = namespace(last='') %%}"
    "{%% for m in messages %%}{%% set c = m.content %%}"
    "<|im_start|>{{ m.role }}\n%s{{ c }}<|im_end|>\n"
    "{%% set ns.last = c %%}{%% endfor %%}"
    "{%% if add_generation_prompt %%}<|im_start|>assistant\n{%% endif %%}"
)
SPLICED = [
    "",
    "{{ c | trim }}",
    "{{ c.strip() ~ '!' }}",
    "{{ c | tojson }}",
    "{{ m | tojson }}",
    "{{ m }}",
    "{{ twice(c) }}",
    "{{ 'Y' if 'secret' in c }}",
    "{{ 'Y' if c.startswith('secret') }}",
    "{{ 'Y' if c == 'secret' }}",
    "{{ 'Y' if c == ns.last }}",
    "{{ 'Y' if c | trim | length > 0 }}",
    "{{ c.split('secret')[-1] }}",
    "{{ c | replace('secret', '*') }}",
    "{{ 'Y' if 'tse' in ns.last + c }}",
    "{{ 'Y' if c is in ['secret'] }}",
    "{{ {'secret': 'Y'}[c] }}",
    "{{ messages[:loop.index] | selectattr('content', 'eq', 'secret') | list | length }}",
    "{{ messages[:loop.index] | map(attribute='content') | join(',') }}",
    "{{ '%s!' % c }}",
]
OTHERS = [
    "{{ c | upper }}",
    "{{ c[:3] }}",
    "{{ c[0] }}",
    "{{ c | length }}",
    "{{ 'Y' if c | length > 7 }}",
    "{{ 'Y' if 3 < c | length < 7 }}",
    "{{ c | first }}{{ c | last }}{{ c | reverse }}",
    "{{ c | list | length }}",
    "{{ c | e }}",
    "{{ '<' | safe + c }}",
    "{% autoescape true %}{{ c }}{% endautoescape %}",
    "{% for letter in c %}{{ letter }}.{% endfor %}",
    "{% filter upper %}{{ c }}{% endfilter %}",
    "{% set held %} {{ c }}{% endset %}{{ held | trim }}",
    "{{ '{!r}'.format(c) }}",
    "{{ '%r' % c }}",
    "{{ '%5s' | format(c) }}",
    "{{ [c] ~ '' }}",
    "{{ [c, 'm'] | sort | first }}",
    "{{ [c, ns.last] | unique | list | length }}",
    "{{ {c: 1, 'secret': 2} | length }}",
    "{{ {'secret': 'Y'}.get(c, '') }}",
    "{{ loop.changed(c) }}",
    "{{ c | int }}{{ c | wordcount }}{{ c | indent(2) }}",
    "{{ c.encode() | length }}",
    "{{ c is lower }}{{ c < 'm' }}",
    "{{ m | map('string') | list }}{{ m.values() | list | last | last }}",
    "{{ c | attr('title') is callable }}{{ (c | attr('title'))() }}",
    "{{ c['upper']() }}",
    "{{ raise_exception('no') if 'secret' in c }}",
    "{{ ns }}",
]


def conversations(seed):
    rng = random.Random(seed)

    def text():
        odd = odd_text(rng, ["secret", "secret", "se", "<|im_end|>"], 4)
        return rng.choice(["secret", "word", "7", f"plain {rng.random()}", odd, odd])

    return [chat(*(text() for _ in range(rng.choice([2, 4])))) for _ in range(120)]


@pytest.mark.parametrize("body", SPLICED + OTHERS)
@pytest.mark.slow
@pytest.mark.once
def test_both_paths_agree(build, templated, monkeypatch, body):
    tokenizer, records = templated(FRAME % body), conversations(body)
    served, label = [], Skeletons.label
    monkeypatch.setattr(Skeletons, "label", lambda *args: served.append(label(*args)) or served[-1])
    fast = build(records, tokenizer=tokenizer, on_error="skip")
    monkeypatch.setattr(Skeletons, "label", lambda *_: None)
    plain = build(records, tokenizer=tokenizer, on_error="skip")
    assert len(plain) > 20
    assert tokens(fast) == tokens(plain)
    assert fast.findings == plain.findings
    if body in SPLICED:
        assert sum(map(bool, served)) > 10


def test_the_template_is_not_run_again_for_a_shape_that_it_has_seen(build, monkeypatch):
    renders, render = [], Template.render
    monkeypatch.setattr(Template, "render", lambda *a, **k: renders.append(1) or render(*a, **k))

    def cost(count):
        renders.clear()
        calls = (assistant(tool_calls=[call(f"f{n}", x=n)]) for n in range(count))
        records = [
            chat(user(f"q{n}"), made, result(f"r{n}"), assistant(f"a{n}"), tools=[tool(f"f{n}")])
            for n, made in enumerate(calls)
        ]
        assert len(build(records)) == count
        return len(renders)

    assert cost(5) == cost(200)


def typed_conversations(rng):
    """Each of a few shapes many times, with every field of a message present or absent."""

    def message(role, present):
        def text(field):
            return f"{field}{rng.randrange(1000)}" if field in present else ""

        made = ToolCall(
            f"f{rng.randrange(99)}", {"x": rng.random()} if "x" in present else {}, text("id")
        )
        calls = (made,) if role == "assistant" and "call" in present else ()
        texts = {name: text(name) for name in ("content", "reasoning", "tool_call_id", "name")}
        return Message(role, tool_calls=calls, weight=int("weight" in present), **texts)

    fields = "content", "reasoning", "call", "x", "id", "tool_call_id", "name", "weight"
    roles = "system", "user", "assistant", "tool"
    for _ in range(60):
        shape = [(role, [each for each in fields if rng.random() < 0.55]) for role in roles]
        for _ in range(4):
            yield Conversation([*itertools.starmap(message, shape), Message("assistant", "end")])


@pytest.mark.parametrize("template", ["chatml", FRAME % "{{ m | tojson }}"])
def test_both_paths_agree_on_typed_messages(build, monkeypatch, template):
    records = list(typed_conversations(random.Random(0)))
    tokenloom.register_dialect("typed", matches=bool, parse=lambda row: records[row["n"]])
    rows, served, label = [{"n": n} for n in range(len(records))], [], Skeletons.label
    monkeypatch.setattr(Skeletons, "label", lambda *args: served.append(label(*args)) or served[-1])
    fast = build(rows, chat_template=template)
    monkeypatch.setattr(Skeletons, "label", lambda *_: None)
    assert tokens(fast) == tokens(build(rows, chat_template=template))
    assert sum(map(bool, served)) >= len(rows) * 3 // 4


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_template_takes_the_fast_path(build, name):
    assert "slow-path" not in codes(
        build([chat("a" * 4000, "b")] * 300, chat_template=name).findings
    )
