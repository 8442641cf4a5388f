"""Random conversations, and each written out by hand in every dialect.

A conversation is a dict of `system`, `tools` and `turns`. A reply has its calls' results in it.
"""

import json
import re

_WORDS = "loom", "3.5", "naïve", "東京", "😀", "it's", '"so"', "{x}", "[1]", "a\nb", "\\n", "null"


def random_conversation(draw):
    def text():
        return " ".join(draw.choices(_WORDS, k=draw.randint(1, 5)))

    def reply(calls):
        made = [
            {
                "id": f"{draw.getrandbits(36):09x}",
                "name": draw.choice(tools)["name"],
                "arguments": draw.choice([{}, {"the_key": text()}, {"n": [1, {"deep": True}]}]),
                "result": text(),
            }
            for _ in range(calls)
        ]
        said = text() if not calls or draw.random() < 0.5 else ""
        return {"text": said, "reasoning": text() if draw.random() < 0.5 else "", "calls": made}

    properties = {"the_key": {"type": "string", "maxLength": 9}, "type": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties}
    tools = [
        {"name": f"tool_{number}", "description": text(), "parameters": parameters}
        for number in range(draw.randint(0, 2))
    ]
    turns = []
    for _ in range(draw.randint(1, 3)):
        calling = [reply(draw.randint(1, 3)) for _ in range(draw.randint(0, 2) if tools else 0)]
        turns += [text(), *calling, reply(0)]
    return {"system": text() if draw.random() < 0.5 else None, "tools": tools, "turns": turns}


def _present(**keys):
    return {key: value for key, value in keys.items() if value}


def _each(conversation, asked, answered):
    written = (asked(t) if isinstance(t, str) else answered(**t) for t in conversation["turns"])
    return [each for turn in written for each in turn]


def _user(text):
    return [{"role": "user", "content": text}]


def _wrapped(conversation):
    return [{"type": "function", "function": tool} for tool in conversation["tools"]]


def _bare(call):
    return {"name": call["name"], "arguments": call["arguments"]}


def _system(conversation):
    return [{"role": "system", "content": conversation["system"]}] if conversation["system"] else []


def openai(conversation):
    def answered(text, reasoning, calls):
        made = [{"id": c["id"], "type": "function", "function": _bare(c)} for c in calls]
        more = _present(reasoning_content=reasoning, tool_calls=made)
        yield {"role": "assistant", "content": text or None, **more}
        for call in calls:
            yield {"role": "tool", "tool_call_id": call["id"], "content": call["result"]}

    messages = _system(conversation) + _each(conversation, _user, answered)
    return _present(messages=messages, tools=_wrapped(conversation))


def anthropic(conversation):
    def answered(text, reasoning, calls):
        blocks = [{"type": "thinking", "thinking": reasoning, "signature": "x"}] * bool(reasoning)
        blocks += [{"type": "text", "text": text}] * bool(text)
        for c in calls:
            blocks += [
                {"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]}
            ]
        yield {"role": "assistant", "content": blocks}
        results = [
            {"type": "tool_result", "tool_use_id": c["id"], "content": [_text_block(c["result"])]}
            for c in calls
        ]
        yield from [{"role": "user", "content": results}] * bool(calls)

    tools = [
        {
            "input_schema": tool["parameters"],
            "name": tool["name"],
            "description": tool["description"],
        }
        for tool in conversation["tools"]
    ]
    system = conversation["system"] and [_text_block(conversation["system"])]
    return _present(system=system, messages=_each(conversation, _user, answered), tools=tools)


def _text_block(text):
    return {"type": "text", "text": text}


def responses(conversation):
    def asked(text):
        return [{"role": "user", "content": [{"type": "input_text", "text": text}]}]

    def answered(text, reasoning, calls):
        if reasoning:
            content = [{"type": "reasoning_text", "text": reasoning}]
            yield {"type": "reasoning", "id": "rs", "summary": [], "content": content}
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            done = {"type": "message", "id": "msg", "status": "completed"}
            yield {**done, "role": "assistant", "content": content}
        for c in calls:
            made = {"name": c["name"], "arguments": json.dumps(c["arguments"])}
            yield {"type": "function_call", "call_id": c["id"], **made}
        for c in calls:
            yield {"type": "function_call_output", "call_id": c["id"], "output": c["result"]}

    *items, last = _each(conversation, asked, answered)
    tools = [
        {"parameters": tool["parameters"], "strict": None, "type": "function"} | tool
        for tool in conversation["tools"]
    ]
    return _present(instructions=conversation["system"], input=items, output=[last], tools=tools)


def gemini(conversation):
    def asked(text):
        return [{"role": "user", "parts": [{"text": text}]}]

    def answered(text, reasoning, calls):
        parts = [{"text": reasoning, "thought": True}] * bool(reasoning)
        parts += [{"text": text}] * bool(text)
        for c in calls:
            parts += [{"functionCall": {"id": c["id"], "name": c["name"], "args": c["arguments"]}}]
        yield {"role": "model", "parts": parts}
        results = [
            {"id": c["id"], "name": c["name"], "response": {"output": c["result"]}} for c in calls
        ]
        if results:
            yield {"role": "user", "parts": [{"functionResponse": each} for each in results]}

    properties = {"the_key": {"type": "STRING", "maxLength": 9}, "type": {"type": "INTEGER"}}
    parameters = {"type": "OBJECT", "properties": properties}
    declared = [tool | {"parameters": parameters} for tool in conversation["tools"]]
    return _present(
        systemInstruction=conversation["system"] and {"parts": [{"text": conversation["system"]}]},
        contents=_each(conversation, asked, answered),
        tools=declared and [{"functionDeclarations": declared}],
    )


def gemini_in_snake_case(conversation):
    written = json.dumps(gemini(conversation))
    return json.loads(
        re.sub(r'"([a-z]+)([A-Z][a-z]+)":', lambda m: f'"{m[1]}_{m[2].lower()}":', written)
    )


def atif(conversation):
    def asked(text):
        return [{"source": "user", "message": text}]

    def answered(text, reasoning, calls):
        made = [
            {"tool_call_id": c["id"], "function_name": c["name"], "arguments": c["arguments"]}
            for c in calls
        ]
        results = [{"source_call_id": c["id"], "content": c["result"]} for c in calls]
        observed = results and {"results": results}
        more = _present(reasoning_content=reasoning, tool_calls=made, observation=observed)
        return [{"source": "agent", "message": text, **more}]

    steps = [{"source": "system", "message": each["content"]} for each in _system(conversation)]
    steps += _each(conversation, asked, answered)
    return {
        "schema_version": "ATIF-v1.6",
        "agent": {"name": "a", "version": "1", "tool_definitions": _wrapped(conversation)},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }


def swift(conversation, result_role="tool_response"):
    def answered(text, reasoning, calls):
        if text or reasoning:
            yield {"role": "assistant", "content": text, **_present(reasoning_content=reasoning)}
        yield from ({"role": "tool_call", "content": json.dumps(_bare(call))} for call in calls)
        yield from ({"role": result_role, "content": call["result"]} for call in calls)

    messages = _system(conversation) + _each(conversation, _user, answered)
    return {"messages": messages, "tools": json.dumps(_wrapped(conversation))}


def llama(conversation):
    return swift(conversation, "ipython")


def _shared(conversation, calling):
    def answered(text, reasoning, calls):
        if calls:
            return calling(f"<think>\n{reasoning}\n</think>\n\n" * bool(reasoning), text, calls)
        return [{"from": "gpt", "value": text, **_present(reasoning_content=reasoning)}]

    turns = _each(conversation, lambda text: [{"from": "human", "value": text}], answered)
    return _present(conversations=turns, system=conversation["system"], tools=conversation["tools"])


def sharegpt(conversation):
    def calling(thought, text, calls):
        yield from [{"from": "gpt", "value": text}] * bool(text)
        yield {"from": "function_call", "value": thought + json.dumps(list(map(_bare, calls)))}
        yield from ({"from": "observation", "value": call["result"]} for call in calls)

    return _shared(conversation, calling)


def hermes(conversation):
    def calling(thought, text, calls):
        made = [f"<tool_call>\n{json.dumps(_bare(call))}\n</tool_call>" for call in calls]
        results = [f"<tool_response>\n{call['result']}\n</tool_response>\n" for call in calls]
        yield {"from": "gpt", "value": thought + "\n".join([text] * bool(text) + made)}
        yield {"from": "tool", "value": "".join(results)}

    return _shared(conversation, calling)


def under_another_key(conversation):
    row = openai(conversation)
    return {"rollout": row.pop("messages"), **row}


WITH_CALL_IDS = anthropic, responses, gemini, gemini_in_snake_case, atif, under_another_key
EVERY = *WITH_CALL_IDS, swift, llama, sharegpt, hermes
