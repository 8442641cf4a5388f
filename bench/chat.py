"""Building chat files and serving packed rows, beside TRL."""

import json
import statistics
import time
from collections import defaultdict
from importlib.resources import files

from transformers import AutoTokenizer

import tokenloom
from bench import trl_peer
from bench.common import RUNS, Bench, run, watch
from bench.trl_peer import BATCH_SIZE, SEQ_LEN

# TRL needs the generation tags, and tokenloom ignores them.
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>' }}{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def chat(bench: Bench) -> None:
    large, small, store = bench.corpus(200), bench.corpus(20), bench.work / "chat.store"
    gpt2 = _gpt2_with(CHATML, bench.work / "gpt2-chatml")
    peer = _in_turns(bench, "Build chat, GPT-2 with ChatML", large, small, gpt2, store, 35)

    command = "build", large, "--tokenizer", gpt2, "--out", bench.work / "watched.store"
    peak = watch(bench.installs["core"], *command)[1]
    bench.at_most("Memory of that build, all processes", peak, " MB", 1000)

    rounds = [(_serve(store), peer.serve()) for _ in range(RUNS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    bench.ratio("Serve packed rows of 4,096", ours / 1e6, theirs / 1e6, "M tokens/s", 30)
    fill = _fill(store)
    bench.report(
        "Fill of those rows", f"{fill:.2%}", f"{peer.fill:.2%}", "", "99.5%", fill >= 0.995
    )
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    per_token = size / tokenloom.open(store).report["tokens"]
    bench.at_most("Bytes a token on disk", per_token, "", 2.5, f"{peer.bytes_a_token:.1f}")
    seconds = statistics.median(run(bench.installs["core"], "--help") for _ in range(9))
    bench.at_most("`tokenloom --help`", seconds, " s", 0.3)


def glaive_lines(bench: Bench) -> list[str]:
    """The Glaive file in OpenAI's dialect, the one that TRL takes."""
    once = bench.work / "glaive.jsonl"
    tokenloom.convert(bench.public("chat/glaive_toolcall_en_demo.json"), to="openai", out=once)
    rows = [json.loads(line) for line in once.read_bytes().splitlines()]
    for row in rows:
        # TRL takes tools as a string, which keeps Arrow from merging their schemas, and it
        # hands arguments to the template as they are.
        row["tools"] = json.dumps(row.get("tools", []), ensure_ascii=False)
        for message in row["messages"]:
            for call in message.get("tool_calls", []):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]


def tools(bench: Bench) -> None:
    text = "".join(glaive_lines(bench)).encode()
    large, small = bench.work / "glaive-100.jsonl", bench.work / "glaive-20.jsonl"
    large.write_bytes(text * round(100e6 / len(text)))
    small.write_bytes(text * round(20e6 / len(text)))

    template = files("trl").joinpath("chat_templates/qwen2_5.jinja").read_text("utf-8")
    tokenizer = _gpt2_with(template, bench.work / "gpt2-qwen")
    name = "Build tool calls, Qwen 2.5 template"
    _in_turns(bench, name, large, small, tokenizer, bench.work / "tools.store", 10)


def _gpt2_with(template: str, folder):
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    markers = {"eos_token": "<|im_end|>", "additional_special_tokens": ["<|im_start|>"]}
    tokenizer.add_special_tokens({**markers, "pad_token": "<|endoftext|>"})
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return folder


def _in_turns(bench: Bench, title: str, large, small, name, out, target: int) -> trl_peer.Prepared:
    """TRL and each install run in turns, so that all meet the machine in the same mood."""
    tokenizer, peers, seconds = AutoTokenizer.from_pretrained(name), [], defaultdict(list)
    for _ in range(RUNS):
        peers.append(trl_peer.prepare(small, tokenizer, bench.work))
        for install in bench.installs:
            seconds[install].append(bench.build_once(install, large, out, "--tokenizer", name))
    peer = sorted(peers, key=lambda prepared: prepared.speed)[RUNS // 2]
    store = tokenloom.build(small, tokenizer=tokenizer, out=bench.work / "small.store")
    print(f"Same ids and labels as TRL on {peer.check_against(store):,} conversations.")
    for install, own in seconds.items():
        speed = large.stat().st_size / 1e6 / statistics.median(own)
        bench.ratio(f"{title}, {install}", speed, peer.speed, "MB/s", target)
    return peer


def _serve(store) -> float:
    start = time.perf_counter()
    loader = tokenloom.Loader(store, SEQ_LEN, BATCH_SIZE, overflow="fit", tensors="torch")
    return sum(batch["input_ids"].numel() for batch in loader) / (time.perf_counter() - start)


def _fill(store) -> float:
    loader = tokenloom.Loader(store, SEQ_LEN, overflow="fit")
    return sum(sum(batch.sizes[: len(batch.examples)]) for batch in loader) / (
        len(loader) * SEQ_LEN
    )
