"""A task from outside tokenloom: regression on a text, as `{"review": …, "stars": 4}`.

It has an option, a container, a dialect, a field, an objective, a scorer and a card of its own.
Import it before building, or name it as a `tokenloom.plugins` entry point.
"""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa

import tokenloom
from tokenloom.extending import Options, Scorer, TaskViews, element, run_model, share_of_step


class RatingOptions(Options, total=False):
    most_stars: Annotated[int, msgspec.Meta(ge=1), tokenloom.Option("The best rating.", 5)]


class Review(tokenloom.Record):
    text: str
    stars: float


def parse(row):
    if not isinstance(row.get("stars"), int | float):
        raise tokenloom.BadRecord("invalid-field", "'stars' must be a number")
    return Review(row["review"], row["stars"])


def cut_stars(file):
    """A `.stars` file has lines such as `*** Quite good.`"""
    file.format = "a list of stars"
    lines = (line.decode().strip().partition(" ") for line in file.reader)
    rows = ({"stars": len(stars), "review": text} for stars, _, text in lines)
    return file.gathered(enumerate(map(msgspec.json.encode, rows), 1))


class RatingEncoder(tokenloom.Encoder):
    objective = "rating"
    fields = (tokenloom.Field("labels", pa.float32(), padding=-100, role="labels"),)

    def encode(self, records, log):
        ids = self.tokenizer.encode([record.text for record in records])
        shares = [record.stars / self.options["most_stars"] for record in records]
        no_token_labels = np.zeros(len(ids.values), bool)
        columns = {"labels": pa.array(shares, pa.float32())}
        return tokenloom.Examples(ids, no_token_labels, np.arange(len(records)), columns)


@dataclass(frozen=True)
class SquaredError(tokenloom.objectives.Objective):
    name = "rating"

    def loss(self, batch, model, label_smoothing):
        output, batch = run_model(batch, model)
        errors = (output.logits[:, 0] - batch["labels"])[batch["labels"] != -100]
        return share_of_step(errors.square().sum(), len(errors), batch, model, output)


class RatingScorer(Scorer):
    total = 0.0

    @classmethod
    def model_kind(cls, store):
        return "SequenceClassification"

    def score(self, examples):
        predictions = np.empty(len(examples))
        for rows, inputs in self.model.batches([each["input_ids"] for each in examples]):
            predictions[rows] = self.model.module(**inputs).logits[:, 0].float().cpu().numpy()
        losses = (predictions - [each["labels"] for each in examples]) ** 2
        no_tokens = pa.table({"example": pa.array([], pa.int64())})
        return no_tokens, {"prediction": pa.array(predictions), "loss": pa.array(losses)}

    def add(self, tokens, examples):
        self.total += sum(examples["loss"].to_pylist())

    def metrics(self):
        return {"loss": self.total / len(self.store)}


class RatingViews(TaskViews):
    loss_keys = ()
    legend = "By the squared error."

    def figures(self, run):
        return {"Mean squared error": run.metrics["loss"]}

    def card(self, subject, example, rows, showing):
        text = subject.store.tokenizer.decode(subject.stored(example, rows)["input_ids"])
        return f"predicted {example['prediction']:.0%}", element("p", "", text)


tokenloom.register(
    tokenloom.TaskSpec(
        name="rating",
        encoder=RatingEncoder,
        options=RatingOptions,
        dialects=[tokenloom.Dialect("review", "rating", lambda row: "review" in row, parse)],
        keys=("review", "stars"),
        containers=[
            tokenloom.Container("stars", (".stars",), lambda file: file.named == "stars", cut_stars)
        ],
        objective=SquaredError,
        scorer=RatingScorer,
        side_lines=lambda store, example: [f"rating: {example['labels']:.0%}"],
        explorer=RatingViews,
    )
)
