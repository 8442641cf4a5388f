"""A model over a store: losses, predictions and metrics, token by token.

`score` cuts the store into `parts`, and gives each to the task's `scorer`, which runs the `model`.
`folder` is the result while it is being written, and `run` reads it afterwards.
"""
