"""Running a model on a batch.

`models` looks through a model's wrappers, `trials` finds out by running it what it can do, and
`loss` gives a batch's share of an optimiser step's loss. All need the `torch` extra.
"""
