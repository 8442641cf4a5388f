"""Runs reading, decoding and a task over the chunks of a source, and gathers the findings.

`build` opens a `pipeline`. Its `passes` divide the input by `splitting`, and give the parts to
`workers`, which `executors` starts as `processes` or on a Ray `cluster`. Each runs the `job` with a
task's `encoder`, and `shards` writes the result. `totals` adds up the receipts, and `stages` keeps
what the earlier passes found. `rereading` goes over a finished store's source again.
"""
