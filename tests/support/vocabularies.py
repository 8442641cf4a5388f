"""Small tokenizers, written out by hand, and the `tokenizers` library as the reference."""

import json

import tokenizers
from huggingface_hub import hf_hub_download

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = {byte: chr(byte) for byte in _VISIBLE}
BYTES |= {byte: chr(256 + n) for n, byte in enumerate(b for b in range(256) if b not in _VISIBLE)}
BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": True,
}
CHATML = ("<|im_start|>", "<|im_end|>")


def added(content, number, **flags):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, **plain, "special": True, **flags}


def definition(special=CHATML, merges=(), **more):
    """Byte-level BPE: <pad>, <s> and </s> are 0, 1 and 2, and byte b is b + 3."""
    pieces = ["<pad>", "<s>", "</s>", *(BYTES[byte] for byte in range(256))]
    pairs = [["".join(BYTES[byte] for byte in side.encode()) for side in pair] for pair in merges]
    pieces += [a + b for a, b in pairs]
    special = [token for token in dict.fromkeys(special) if token not in pieces[:3]]
    numbered = [*enumerate(pieces[:3]), *enumerate(special, len(pieces))]
    return {
        "version": "1.0",
        "added_tokens": [added(token, number) for number, token in numbered],
        "normalizer": None,
        "pre_tokenizer": BYTE_LEVEL,
        "post_processor": None,
        "decoder": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": {p: n for n, p in enumerate(pieces)}, "merges": pairs},
        **more,
    }


def adding_bos():
    single = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
    }


def save(folder, content, template=None, stops=(), **settings):
    """Write a tokenizer's folder. `stops` go into generation_config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    named = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", **settings}
    (folder / "tokenizer.json").write_text(json.dumps(content))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template, **named}))
    if stops:
        ids = {token["content"]: token["id"] for token in content["added_tokens"]}
        config = {"eos_token_id": [ids[token] for token in stops]}
        (folder / "generation_config.json").write_text(json.dumps(config))
    return folder


def from_hub(name):
    with open(hf_hub_download(name, "tokenizer.json"), encoding="utf-8") as file:
        return json.load(file)


def reference(content):
    """The library's own tokenizer, ready to encode under either major version."""
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(content))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


ODD = [
    *(
        " ",
        "  ",
        "\n",
        "\n\n",
        "\t",
        "\r\n",
        "\u00a0",
        "\u3000",
        "\x85",
        "\x1c",
        "\u2028",
        "\u200b",
    ),
    *("'s", "'LL", "'ſ", "a", "the", "Zoo", "1", "234", "٣", "½", "²", "é", "e\u0301", "Å", "中文"),
    *(
        "😀",
        "👩‍👩‍👧",
        ".",
        "/",
        '"',
        "\\",
        "{",
        "- ",
        "<",
        "|>",
        "\x00",
        "\x04",
        "\ufeff",
        "\ufdd0",
    ),
    *("\U0001e5f1", "\U00040000"),
]


def odd_text(rng, extra=(), most=10):
    return "".join(rng.choices([*ODD, *extra], k=rng.randint(0, most)))


def splitting(*patterns, first=()):
    """A pre-tokenizer that splits by each pattern in turn, as a change to a definition."""
    steps = [
        {"type": "Split", "pattern": {"Regex": each}, "behavior": "Isolated", "invert": False}
        for each in patterns
    ]
    steps = [*first, *steps, BYTE_LEVEL | {"use_regex": not patterns}]
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def revealing(**more):
    """Merges any two bytes of neighbouring characters, so its ids show where a text was split."""
    plain, last, first = range(128), range(128, 192), range(192, 256)
    sides = (plain, first), (last, plain), (last, first), (plain, plain)
    pairs = [[BYTES[a], BYTES[b]] for left, right in sides for a in left for b in right]
    content = definition(special=(), **more)
    pieces = [*content["model"]["vocab"], *map("".join, pairs)]
    content["model"] |= {"vocab": {p: n for n, p in enumerate(pieces)}, "merges": pairs}
    return content


_MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
SPACE_SCHEMES = {
    "never": {"normalizer": _MARKING},
    "regardless": {
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, _MARKING],
        }
    },
    **{
        scheme: {
            "pre_tokenizer": {
                "type": "Metaspace",
                "replacement": "▁",
                "prepend_scheme": scheme,
                "split": False,
            }
        }
        for scheme in ("first", "always")
    },
}


def sentencepiece(scheme):
    """Of Llama 2's kind: BPE on the whole text, with "▁" for a space, and bytes to fall back on."""
    pairs = [("▁", "▁"), ("▁▁", "▁▁"), ("t", "h"), ("th", "e"), ("▁", "the"), ("▁", "a")]
    pairs += [("中", "文"), ("▁", "Z"), ("o", "o"), ("\n", "\n"), (".", "▁"), ("'", "s")]
    pieces = ["<pad>", "<s>", "</s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += dict.fromkeys(part for a, b in pairs for part in (a, b, a + b))
    model = {"type": "BPE", "vocab": {p: n for n, p in enumerate(pieces)}, "merges": pairs}
    model |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    special = [*enumerate(pieces[:4]), *enumerate(CHATML, len(pieces))]
    return definition() | {
        "added_tokens": [added(token, number) for number, token in special],
        "pre_tokenizer": None,
        "decoder": None,
        "model": model,
        **SPACE_SCHEMES[scheme],
    }


def every_character():
    """Those of Unicode's planes that have any, assigned or not."""
    return map(chr, [*range(0xD800), *range(0xE000, 0x33500), *range(0xE0000, 0xE0200)])
