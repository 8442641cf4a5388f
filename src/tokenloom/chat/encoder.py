"""What an encoder of conversations does, however it gets their tokens."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.chat.assembling import no_messages, train_only_last
from tokenloom.chat.messages import Conversation, Message
from tokenloom.chat.options import ChatOptions
from tokenloom.chat.tool_options import report_tools
from tokenloom.core.errors import BadRecord, Finding, Level, plural, quote
from tokenloom.core.examples import WEIGHTS, Examples, list_column
from tokenloom.core.log import Log
from tokenloom.core.schema import Field, Schema
from tokenloom.core.trees import shared_tokens
from tokenloom.tokenizers.base import Tokenizer


def has_weights(records: Sequence[Conversation]) -> bool:
    """Whether any reply is trained at another weight than 1."""
    return not {each.weight for record in records for each in record.messages} <= {0, 1}


def weighted(examples: Examples) -> Examples:
    """From examples whose mask holds each token's weight."""
    column = list_column(examples.mask.astype(np.float32), examples.ids)
    columns = {**examples.columns, WEIGHTS.name: column}
    return Examples(examples.ids, examples.mask > 0, examples.records, columns, Schema((WEIGHTS,)))


class ChatEncoder(Encoder):
    options: ChatOptions
    batching = "pack"
    has_template = True

    def __init__(self, tokenizer: Tokenizer, options: ChatOptions) -> None:
        super().__init__(tokenizer, options)
        self.template = "none"
        self.fields = [WEIGHTS]
        if options["prompts"]:
            self.fields.append(Field("is_prompt", pa.bool_(), role="prompt-flag"))
        # A prompt that was cut short would ask another question.
        self.fit = "whole" if options["prompts"] else "replies"

    def trim(self, record: Conversation, log: Log) -> list[Message]:
        """The messages to encode: those up to the last reply, or all of them under `prompts`."""
        messages, only_last = record.messages, self.options["only_last"]
        if not messages:
            raise no_messages()
        report_tools(record, log)
        if only_last == "always" or (only_last and record.tools):
            messages = train_only_last(messages)
        for number, each in enumerate(messages, 1):
            if (
                (not each.content or each.content.isspace())
                and each.trained
                and not each.tool_calls
            ):
                headline = f"message {number} is an empty reply"
                log.add("warning", "empty-reply", record.line, headline, "It teaches silence.")
        if messages[-1].trained or self.options["prompts"]:
            return messages
        replies = [number for number, each in enumerate(messages) if each.role == "assistant"]
        if not any(messages[number].trained for number in replies):
            cause = "Every reply has weight 0." if replies else "It has no assistant message."
            advice = "To build prompts for generation, pass --prompts."
            raise BadRecord(
                "nothing-to-train", "the conversation has nothing to train", cause, advice
            )
        if dropped := len(messages) - replies[-1] - 1:
            message = f"{plural(dropped, 'message')} after the last reply left out"
            log.add("note", "trailing-messages", record.line, message)
        return messages[: replies[-1] + 1]

    def report_dropped(self, variables: Iterable[str], record: Conversation, log: Log) -> None:
        for name in variables:
            message = (
                f"records whose {quote(name)} the chat template does not read: {{count}}\n"
                "It has no effect. Use a template that reads it, with --chat-template."
            )
            log.tally("warning", "dropped-variable", record.line, message)

    def finish(self, examples: Examples, records: Sequence[Conversation], log: Log) -> Examples:
        """Count what rewritten history costs, and mark the examples that end in a prompt."""
        owners = examples.records
        last = np.ones(len(owners), bool)
        last[:-1] = owners[1:] != owners[:-1]
        if not last.all():
            log.tally(
                "note",
                "history-rewritten",
                records[owners[np.argmin(last)]].line,
                "extra tokens because the template rewrites history: {count}\n"
                "A reply is trained after the context that it has at inference, so such a "
                "conversation becomes several examples.",
                int(examples.ids.lengths[~last].sum()),
            )
            log.counts["shared"] += shared_tokens(examples.ids, owners)
        if not self.options["prompts"]:
            return examples
        unanswered = np.array([records[i].messages[-1].role != "assistant" for i in owners], bool)
        return dataclasses.replace(
            examples, columns={**examples.columns, "is_prompt": pa.array(last & unanswered)}
        )

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        if tally.code != "history-rewritten":
            return tally
        flat, distinct = counts["encoded"], counts["encoded"] - counts["shared"]
        advice = (
            f'Load with batching="tree", which computes {distinct:,} tokens in place of {flat:,} '
            "and is as exact.\n"
            "--history joined gives one example, with each reply as it stands in the full text."
        )
        level: Level = "warning" if 2 * tally.count > flat - tally.count else "note"
        return dataclasses.replace(tally, level=level, message=f"{tally.message}\n{advice}")
