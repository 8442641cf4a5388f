"""Order, mix, pack, bucket and collate.

Planning is a function of costs and a position. `groups` says what there is to place, `packing` and
`bucketing` make shapes from a histogram of its costs, and `plans` deals the groups into them.
`streams` lays a source's epochs end to end, and `schedule` cuts those into steps. Only then does
`pieces` read tokens, for `collate` to lay out and a task's `steps` to add to.
"""
