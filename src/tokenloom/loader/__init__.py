"""Order, mix, pack, bucket and collate.

Planning is a function of costs and a position. `groups` says what there is to place, `packing` and
`bucketing` make shapes from a histogram of its costs, and `plans` deals the groups into them. A
large source is planned by `blocks`, along a `route`. `streams` lays a source's epochs end to end, a
`mixture` weaves several, and `schedule` cuts the rows into steps. `pieces` then reads their tokens,
for `collate` to lay out and a task's `steps` to add to. `state` saves the position.
"""
