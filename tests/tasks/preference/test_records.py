"""Every shape of preference data gives the same pair."""

import csv
import json
import random

import pytest

import tokenloom
from tests.support import (
    assistant,
    call,
    chat,
    codes,
    marked,
    real_data,
    result,
    system,
    tokens,
    tool,
    user,
)
from tests.support.preferences import pairs
from tokenloom.tasks.preference.plain import plain_pair
from tokenloom.tasks.preference.records import parse

pytestmark = pytest.mark.once

HISTORY = [user("Hi"), assistant("Yes?"), user("2+2?")]
SHARE = [
    {"from": "human", "value": "Hi"},
    {"from": "gpt", "value": "Yes?"},
    {"from": "human", "value": "2+2?"},
]
GOOD, BAD = [assistant("4")], [assistant("5")]
TRANSCRIPT = "\n\nHuman: Hi\n\nAssistant: Yes?\n\nHuman: 2+2?\n\nAssistant: "


def typed(messages):
    return [
        {
            "role": each["role"],
            "content": [{"type": "text", "value": each["content"]}],
            "loss_weight": float(each["role"] == "assistant"),
        }
        for each in messages
    ]


SHAPES = {
    "TRL": {"prompt": HISTORY, "chosen": GOOD, "rejected": BAD},
    "TRL, with strings": {"prompt": HISTORY, "chosen": "4", "rejected": "5"},
    "TRL, with no prompt": {"chosen": HISTORY + GOOD, "rejected": HISTORY + BAD},
    "UltraFeedback": {
        "prompt": "Hi",
        "messages": HISTORY + GOOD,
        "chosen": HISTORY + GOOD,
        "rejected": HISTORY + BAD,
    },
    "a prompt that stops early": {
        "prompt": HISTORY[:1],
        "chosen": HISTORY[1:] + GOOD,
        "rejected": HISTORY[1:] + BAD,
    },
    "a prompt that ends in a reply": {
        "prompt": HISTORY[:2],
        "chosen": HISTORY[2:] + GOOD,
        "rejected": HISTORY[2:] + BAD,
    },
    "ShareGPT": {
        "conversations": SHARE,
        "chosen": {"from": "gpt", "value": "4"},
        "rejected": {"from": "gpt", "value": "5"},
    },
    "Alpaca": {
        "instruction": "2+2?",
        "input": "",
        "history": [["Hi", "Yes?"]],
        "chosen": "4",
        "rejected": "5",
    },
    "LLaMA-Factory": {
        "chosen_messages": typed(HISTORY + GOOD),
        "rejected_messages": typed(HISTORY + BAD),
    },
    "ms-swift": {"messages": HISTORY + GOOD, "rejected_response": "5"},
    "ms-swift, with messages": {"messages": HISTORY + GOOD, "rejected_messages": HISTORY + BAD},
    "OpenAI": {
        "input": {"messages": HISTORY, "tools": []},
        "preferred_output": GOOD,
        "non_preferred_output": BAD,
    },
    "hh-rlhf": {"chosen": TRANSCRIPT + "4", "rejected": TRANSCRIPT + "5"},
    "a prompt that overlaps the sides": {
        "prompt": HISTORY,
        "chosen": typed(HISTORY[2:]) + GOOD,
        "rejected": HISTORY[2:] + BAD,
    },
    "numbers": {"prompt": HISTORY, "chosen": 4, "rejected": 5},
    "in capitals": {"Prompt": HISTORY, "Chosen": GOOD, "Rejected": BAD},
}


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def answer(text):
    return f"<|im_start|>assistant\n⟦{text}<|im_end|>⟧\n"


PROMPT = turn("user", "Hi") + turn("assistant", "Yes?") + turn("user", "2+2?")


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.slow
def test_each_shape_is_detected_and_gives_the_same_pair(build, name):
    store = build([SHAPES[name]])
    assert (store.task, store.manifest.version) == ("preference", 2)
    assert [each.level for each in store.findings] == ["note"] * (name == "UltraFeedback")
    assert marked(store) == [PROMPT + answer("4"), PROMPT + answer("5")]
    assert [each["side"] for each in store] == ["chosen", "rejected"]
    is_as_stated = store.hashes[0] == build([SHAPES["TRL"]]).hashes[0]
    assert is_as_stated == (name != "a prompt that stops early")
    chosen = build([SHAPES[name]], reply="chosen")
    assert (chosen.task, marked(chosen)[0].endswith(answer("4"))) == ("chat", True)


def test_a_table_holds_lists_and_margins_as_text(build, tmp_path):
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        rows = [[*map(json.dumps, (HISTORY, GOOD, BAD)), "1.5"], ["q", "[1]", "b", ""]]
        csv.writer(file).writerows([["prompt", "chosen", "rejected", "margin"], *rows])
    store = build(tmp_path / "pairs.csv")
    assert marked(store)[::2] == [PROMPT + answer("4"), turn("user", "q") + answer("[1]")]
    assert [each["margin"] for each in store] == [1.5, 1.5, None, None]


def test_only_replies_after_the_parting_have_labels(build):
    using = [
        assistant(tool_calls=[call("f", "c1", x=1)]),
        result("r", tool_call_id="c1"),
        assistant("4"),
    ]
    row = {
        "prompt": [system("s"), user("q")],
        "chosen": using,
        "rejected": [assistant("5"), user("No."), assistant("6")],
    }
    template = (
        "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments }}"
        "{% endfor %}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}a:{% endif %}"
    )
    assert [
        text.replace("<|im_end|>", "|") for text in marked(build([row], chat_template=template))
    ] == [
        "s:s|u:q|a:⟦f{'x': 1}|⟧t:r|a:⟦4|⟧",
        "s:s|u:q|a:⟦5|⟧u:No.|a:⟦6|⟧",
    ]


@pytest.mark.parametrize(
    ("row", "side"),
    [
        ({"messages": HISTORY + GOOD, "label": True}, "chosen"),
        ({"messages": HISTORY + GOOD, "label": 0}, "rejected"),
        (
            {"conversations": [*SHARE, {"from": "gpt", "value": "4"}], "kto_tag": "false"},
            "rejected",
        ),
        ({"prompt": HISTORY, "completion": GOOD, "label": 1}, "chosen"),
    ],
)
def test_an_unpaired_record_is_an_example_with_its_side(build, row, side):
    store = build([row])
    assert (marked(store), store[0]["side"], store.findings) == ([PROMPT + answer("4")], side, [])


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"prompt": "q", "chosen": "a"}, "missing-side"),
        ({"prompt": "q", "chosen": None, "rejected": "b"}, "missing-side"),
        ({"prompt": "q", "chosen": "a", "rejected": ""}, "missing-side"),
        ({"conversations": SHARE, "chosen": {"from": "gpt", "value": "4"}}, "missing-side"),
        ({"chosen": HISTORY + GOOD, "rejected": []}, "missing-side"),
        ({"chosen": HISTORY, "rejected": HISTORY + BAD}, "nothing-to-train"),
        ({"chosen": [user("a")], "rejected": [user("b")]}, "nothing-to-train"),
        ({"chosen": HISTORY + BAD, "rejected": HISTORY[:2]}, "nothing-to-train"),
        ({"chosen": "a", "rejected": "b"}, "invalid-field"),
        ({"prompt": "q", "chosen": repr(GOOD)[:-1], "rejected": repr(BAD)}, "invalid-json"),
        ({"prompt": "q", "chosen": "a", "rejected": "b", "margin": "wide"}, "invalid-field"),
        ({"prompt": "q", "chosen": "a", "rejected": "b", "margin": float("nan")}, "invalid-field"),
        ({"prompt": "q", "chosen": [assistant("a", weight=2)], "rejected": "b"}, "invalid-weight"),
        ({"prompt": "q", "chosen": "a", "rejected": [assistant("b", weight=-1)]}, "invalid-weight"),
    ],
)
def test_a_bad_record_is_named_wherever_it_stands(refusal, row, code):
    found = refusal([row, SHAPES["TRL"], row])
    assert [(each.line, each.code) for each in found] == [(1, code), (3, code)]


def test_it_does_not_share_a_store_with_chat(refusal):
    assert codes(refusal([SHAPES["TRL"], chat("q", "a")])) == ["mixed-tasks"]
    assert codes(refusal([SHAPES["TRL"], chat("q", "a", label=None)])) == ["missing-side"]
    assert codes(refusal([chat("q", "a"), SHAPES["TRL"]])) == ["preference-data"]


def test_ms_swifts_conversation_is_still_chat_when_asked_for(build):
    assert tokens(build([SHAPES["ms-swift"]], task="chat")) == tokens(
        build([chat(*HISTORY, *GOOD)])
    )


def test_a_prompt_is_kept_whole_though_a_side_repeats_its_question(build):
    row = {"prompt": HISTORY[:2], "chosen": HISTORY[:1] + GOOD, "rejected": HISTORY[:1] + BAD}
    assert marked(build([row]))[0] == PROMPT.replace("2+2?", "Hi") + answer("4")


def test_transcripts_as_they_come(build):
    twice = {
        side: f"{TRANSCRIPT}So.\n\nAssistant: {n}" for n, side in enumerate(("chosen", "rejected"))
    }
    for options in {}, {"reply": "chosen"}:
        assert marked(build([twice], **options))[0] == PROMPT + answer("So.\n0")
    asked_for = SHAPES["hh-rlhf"] | {"prompt": "Write a dialogue."}
    assert marked(build([asked_for]))[0] == turn("user", "Write a dialogue.") + answer(
        TRANSCRIPT + "4"
    )


@pytest.mark.parametrize("last", [assistant("Yes?"), assistant(tool_calls=[call("f")])])
def test_a_reply_that_ends_the_prompt_is_not_dropped_in_silence(build, last):
    (finding,) = build([{"prompt": [user("q"), last], "chosen": "4", "rejected": "5"}]).findings
    assert (finding.level, "prompt[-1].content" in finding.message) == ("warning", True)


@pytest.mark.parametrize("name", ["dpo_en_demo", "dpo_zh_demo", "kto_en_demo"])
def test_real_files(build, name):
    store = build(path := real_data(f"chat/{name}.json"))
    rows, sides = json.loads(path.read_bytes()), store.column("side").to_pylist()
    if name.startswith("kto"):
        assert sides == ["chosen" if row["label"] else "rejected" for row in rows]
        assert (sides.count("chosen"), len(sides)) == (150, 300)
    else:
        assert sides == ["chosen", "rejected"] * 300
        answers = [row[side]["value"] for row in rows for side in ("chosen", "rejected")]
        assert [text.partition("⟦")[2] for text in marked(store)] == [
            f"{each}<|im_end|>⟧\n" for each in answers
        ]


def test_convert_writes_trls_records_which_read_back_the_same(build, tmp_path):
    using = [assistant(tool_calls=[call("f", "c1", x=1)]), result("r", tool_call_id="c1", name="f")]
    rows = [
        SHAPES["hh-rlhf"],
        {"prompt": "q", "chosen": "a", "rejected": "b", "margin": 2},
        {"messages": HISTORY + GOOD, "kto_tag": False},
        {"prompt": HISTORY, "chosen": using + GOOD, "rejected": BAD, "tools": [tool("f", "x")]},
        {"chosen": HISTORY + GOOD, "rejected": [*HISTORY[:2], user("3+2?"), *GOOD]},
        {"chosen": [user("a"), *GOOD], "rejected": [user("b"), *GOOD]},
        *pairs(20),
    ]
    tokenloom.convert(rows, to="trl", out=(out := tmp_path / "trl.jsonl"))
    written = list(map(json.loads, out.read_text().splitlines()))
    assert written[:4] == [
        SHAPES["TRL"],
        rows[1],
        {"prompt": HISTORY, "completion": GOOD, "label": False},
        rows[3],
    ]
    assert [each.identity() for each in tokenloom.read(out)] == [
        each.identity() for each in tokenloom.read(rows)
    ]


def test_the_shortcut_gives_what_the_ordinary_way_does():
    rng, taken = random.Random(0), 0

    def turns():
        first = rng.randrange(2)
        speakers = [
            (user, assistant)[(first + n) % 2] if rng.random() < 0.9 else system
            for n in range(rng.randrange(4))
        ]
        return [each(rng.choice(["a", "b", ""])) for each in speakers]

    for _ in range(6000):
        row = {key: turns() for key in ("chosen", "rejected", "prompt")[: rng.choice([2, 3])]}
        if decoded := plain_pair(json.dumps(row).encode()):
            assert (decoded[0], {}) == (parse(row), row)
            taken += 1
    assert taken > 50
