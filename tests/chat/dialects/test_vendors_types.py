"""The other tests' records, and those that `convert` writes, have the vendors' own shapes."""

import json
import os
import random
from collections.abc import Iterator

import pytest

import tokenloom
from tests.support import ROOT, dialects

pytestmark = pytest.mark.slow

CONVERSATIONS = [dialects.random_conversation(random.Random(seed)) for seed in range(20)]


def validator(kind):
    """Refuses unknown keys too. Pydantic checks an `Iterable` only as it is read."""
    adapter = pytest.importorskip("pydantic").TypeAdapter(kind)

    def read_through(value):
        if isinstance(value, dict | list | Iterator):
            for each in value.values() if isinstance(value, dict) else value:
                read_through(each)

    return lambda value: read_through(adapter.validate_python(value, extra="forbid"))


def rows_in(dialect, folder):
    out = folder / "written.jsonl"
    tokenloom.convert(list(map(dialects.openai, CONVERSATIONS)), to=dialect.__name__, out=out)
    return [*map(dialect, CONVERSATIONS), *map(json.loads, out.read_bytes().splitlines())]


def test_anthropic(tmp_path):
    types = pytest.importorskip("anthropic.types.message_create_params")
    validate = validator(types.MessageCreateParamsNonStreaming)
    for row in rows_in(dialects.anthropic, tmp_path):
        validate({"model": "m", "max_tokens": 1, **row})
    stray = {"role": "user", "content": [{"type": "tool_result", "tool_call_id": "1"}]}
    with pytest.raises(ValueError, match="tool_use_id"):
        validate({"model": "m", "max_tokens": 1, "messages": [stray]})


def test_openai(tmp_path):
    types = pytest.importorskip("openai.types.responses")
    request = validator(types.response_create_params.ResponseCreateParamsNonStreaming)
    output = validator(list[types.ResponseOutputItem])
    for row in rows_in(dialects.responses, tmp_path):
        output(row.pop("output"))
        request(row)
    with pytest.raises(ValueError, match="call_id"):
        request({"input": [{"type": "function_call", "name": "f", "arguments": "{}"}]})


def test_google():
    types = pytest.importorskip("google.genai.types")
    for conversation in CONVERSATIONS:
        for row in dialects.gemini(conversation), dialects.gemini_in_snake_case(conversation):
            contents = list(map(types.Content.model_validate, row.pop("contents")))
            config = types.GenerateContentConfig.model_validate(row)
        # The SDK's own dump has every field, most of them null, and keys in its own order.
        dumped = {"contents": [c.model_dump(mode="json") for c in contents]}
        (record,) = tokenloom.read([dumped | {"config": config.model_dump(mode="json")}])
        (expected,) = tokenloom.read([dialects.openai(conversation)])
        assert (record.messages, record.tools) == (expected.messages, expected.tools)


def test_harbor(monkeypatch):
    pytest.importorskip("pydantic")
    if not (folder := ROOT / ".programs/harbor").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("harbor is not installed")
    monkeypatch.syspath_prepend(folder)
    from harbor.models.trajectories import Trajectory

    for conversation in CONVERSATIONS:
        dumped = Trajectory.model_validate(dialects.atif(conversation)).model_dump(mode="json")
        record, expected = tokenloom.read([dumped, dialects.openai(conversation)])
        assert (record.messages, record.tools) == (expected.messages, expected.tools)
