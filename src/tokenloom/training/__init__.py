"""Running a model on a batch.

A `batch` is what the model is given, and one of the `objectives` says what its labels are and what
its loss is. `running` calls the model, `models` looks through its wrappers, and `trials` finds out
what it can do by running it. Only running needs the `torch` extra.
"""
