"""A tagger in the explorer: its errors, suspect labels and hidden states.

`errors`, `suspects` and `embeddings` are the queries. A correction is made by `editing`, or offered
by `proposals`. The `ledger` keeps those that were accepted, and `next_round` turns them into a new
file and the commands that build it.
"""
