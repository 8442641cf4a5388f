"""Scoring cloze items: the option with the highest score is the model's answer."""

from __future__ import annotations

import json
import math
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import Example
from tokenloom.core.framing import frame
from tokenloom.scoring.language import predict
from tokenloom.scoring.model import Model
from tokenloom.scoring.scorer import Block, Scorer
from tokenloom.store.store import Store
from tokenloom.tokenizers.boundaries import token_bounds

_Z = 1.959964


class ClozeScorer(Scorer):
    """Each method gives some tokens for every option, and a score for each of those tokens."""

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        super().__init__(store, model, options)
        self._tokenizer = store.tokenizer
        masked = model.is_masked and self._tokenizer.mask_id is not None
        if not masked and (model.is_masked or options["method"] == "longest-piece"):
            raise UsageError("That needs both a masked language model and its mask token.")
        self._method = (options["method"] or "pll") if masked else "causal"
        self._count, self._ties, self._right, self._chance = 0, 0, 0.0, 0.0

    @classmethod
    def model_kind(cls, store: Store) -> str:
        return "CausalLM" if store.manifest.objective == "next-token" else "MaskedLM"

    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        method = {"pll": self._pll, "longest-piece": self._longest_piece, "causal": self._causal}
        pieces, values = method[self._method](examples)
        counts = [len(example["options"]) for example in examples]
        owners = np.repeat(np.arange(len(pieces)), pieces.lengths)
        totals: Array = np.bincount(owners, values, len(pieces))
        if self._method == "pll":
            totals = totals / pieces.lengths
        by_item = Ragged.from_lengths(totals, counts)

        scores = [by_item[row] for row in range(len(examples))]
        best = [np.flatnonzero(own == own.max()).tolist() for own in scores]
        answers = [example["answer"] for example in examples]
        own = {
            "id": pa.array([example["id"] for example in examples], pa.string()),
            "options": pa.array(
                [example["options"] for example in examples], pa.list_(pa.string())
            ),
            "scores": pa.array(scores, pa.list_(pa.float64())),
            "answer": pa.array(answers, pa.int32()),
            "prediction": pa.array([tied[0] if tied else None for tied in best], pa.int32()),
            "tied": pa.array([len(tied) > 1 for tied in best]),
            "correct": pa.array(
                [(a in tied) / max(len(tied), 1) for a, tied in zip(answers, best, strict=True)]
            ),
            # An item has no loss of its own. How far the best option leads the answer stands in.
            "loss": pa.array([own.max() - own[a] for a, own in zip(answers, scores, strict=True)]),
        }
        tokens = {
            "example": np.repeat([example["number"] for example in examples], counts)[owners],
            "option": np.concatenate([np.arange(count, dtype=np.int32) for count in counts])[
                owners
            ],
            "token_id": pieces.values.astype(np.int32),
            "token": self.pieces.take(pieces.values),
            "score": values.astype(np.float32),
        }
        return pa.table(tokens), own

    def _longest_piece(self, examples: Sequence[Example]) -> tuple[Ragged, Array]:
        """IndicGLUE's rule: an option's score is the logit of its first longest piece."""
        spelling = self._tokenizer.pieces
        options = self._tokenizer.encode(
            [option for each in examples for option in each["options"]]
        )
        chosen = [
            max(
                options[row],
                key=lambda n: len(spelling[n].strip(string.punctuation)),
                default=self._tokenizer.unknown_id,
            )
            for row in range(len(options))
        ]
        by_item = Ragged.from_lengths(
            np.array(chosen, np.int64), [len(each["options"]) for each in examples]
        )
        scores = Ragged(np.empty(len(chosen), np.float32), by_item.offsets)
        gaps = [np.flatnonzero(each["labels"] >= 0) for each in examples]
        for items, logits in self.model.logits_at([each["input_ids"] for each in examples], gaps):
            for item, own in zip(items, logits.cpu().numpy(), strict=True):
                scores[item][:] = own[by_item[item]]
        return Ragged(by_item.values, np.arange(len(chosen) + 1)), scores.values

    def _pll(self, examples: Sequence[Example]) -> tuple[Ragged, Array]:
        """Each piece's log-probability, with it and the later pieces of its word masked."""
        tokenizer, texts, spans = self._tokenizer, [], []
        for each in examples:
            for option in each["options"]:
                texts.append(each["before"] + option + each["after"])
                words = [word.span() for word in re.finditer(r"\S+", option)] or [(0, 0)]
                spans.append([len(each["before"]) + edge for word in words for edge in word])
        bare, edges = tokenizer.encode(texts), Ragged.from_lists(spans, np.int64)
        bounds = Ragged(token_bounds(tokenizer, texts, bare, edges), edges.offsets)
        framed, lead = frame(bare, *tokenizer.frame), len(tokenizer.frame[0])

        asked, pieces = _Questions(), []
        for row in range(len(texts)):
            ids, own = (
                framed[row].copy(),
                np.maximum.accumulate(bounds[row]) - bare.offsets[row] + lead,
            )
            if own[0] == own[-1]:  # An option with no pieces is the unknown token.
                ids, own = np.insert(ids, own[0], tokenizer.unknown_id), own[0] + np.arange(2)
            places = [(at, stop) for start, stop in own.reshape(-1, 2) for at in range(start, stop)]
            pieces.append([ids[at] for at, _ in places])
            for at, stop in places:
                masked = ids.copy()
                masked[at:stop] = tokenizer.mask_id
                asked.add(masked, np.array([at]), ids[at : at + 1])
        return Ragged.from_lists(pieces), asked.answer(self.model)

    def _causal(self, examples: Sequence[Example]) -> tuple[Ragged, Array]:
        """The log-probability of every token of the filled-in text but the first."""
        tokenizer, asked, pieces = self._tokenizer, _Questions(), []
        start = tokenizer.id_of(
            tokenizer.named.get("bos_token") or tokenizer.named.get("eos_token")
        )
        for each in examples:
            lead = tokenizer.frame[0]
            # Where the gap opens the text, something must come before it for an option to count.
            if not lead and start is not None and not each["before"].strip():
                lead = [start]
            filled = tokenizer.encode(
                [each["before"] + option + each["after"] for option in each["options"]]
            )
            for ids in map(frame(filled, lead, []).__getitem__, range(len(filled))):
                pieces.append(ids[1:])
                asked.add(ids[:-1], np.arange(max(len(ids) - 1, 0)), ids[1:])
        return Ragged.from_arrays(pieces), asked.answer(self.model)

    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        self._count += len(examples)
        self._ties += sum(examples["tied"].to_pylist())
        self._right += sum(examples["correct"].to_pylist())
        self._chance += sum(1 / len(options) for options in examples["options"].to_pylist())

    def metrics(self) -> dict[str, Any]:
        count, accuracy = self._count, self._right / self._count
        # Wilson's interval, which stays within 0 and 1.
        middle = (self._right + _Z**2 / 2) / (count + _Z**2)
        half = _Z * math.sqrt(count * accuracy * (1 - accuracy) + _Z**2 / 4) / (count + _Z**2)
        return {
            "method": self._method,
            "accuracy": accuracy,
            "interval": [max(middle - half, 0.0), min(middle + half, 1.0)],
            "chance": self._chance / count,
            "ties": self._ties,
        }

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        low, high = metrics["interval"]
        yield (
            f"Accuracy {metrics['accuracy']:.3f} (95%: {low:.3f} to {high:.3f}) "
            f"by {metrics['method']}, on {metrics['examples']:,} items. "
            f"Chance: {metrics['chance']:.3f}. Ties: {metrics['ties']:,}."
        )

    @staticmethod
    def extra_files(metrics: Mapping[str, Any]) -> dict[str, bytes]:
        """As IndicGLUE's own script leaves it."""
        return {"test_results.txt": json.dumps({"test_acc": metrics["accuracy"]}).encode()}


class _Questions:
    """Log-probabilities to find. A row is run once, so options that encode alike tie exactly."""

    def __init__(self) -> None:
        self._rows: dict[bytes, tuple[Array, dict[tuple[int, int], None]]] = {}
        self._asked: list[tuple[bytes, tuple[int, int]]] = []

    def add(self, ids: Array, places: Array, targets: Array) -> None:
        for pair in zip(places.tolist(), targets.tolist(), strict=True):
            self._rows.setdefault(key := ids.tobytes(), (ids, {}))[1][pair] = None
            self._asked.append((key, pair))

    def answer(self, model: Model) -> Array:
        rows = [ids for ids, _ in self._rows.values()]
        places = [np.array([place for place, _ in pairs]) for _, pairs in self._rows.values()]
        flat = [(key, pair) for key, (_, pairs) in self._rows.items() for pair in pairs]
        losses = predict(model, rows, places, np.array([pair[1] for _, pair in flat]))[0]
        found = dict(zip(flat, losses.tolist(), strict=True))
        return -np.array([found[question] for question in self._asked])
