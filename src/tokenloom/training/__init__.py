"""Running a model on a batch, which needs the `torch` extra.

A `batch` is what the model is given, and one of the `objectives` says what its labels are and what
its loss is. `predicting` gets each label's loss: `running` chooses one of the `layouts`, the
fastest of which has its own `attention`, and `head` makes logits only where there are labels.
`abilities` and `trials` find out what a model can do by running it, and `models` looks through its
wrappers.
"""
