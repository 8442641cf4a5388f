"""Order, mix, pack, bucket and collate.

Planning is a function of lengths and a position, and reads no token: `packing` and `bucketing`
make shapes from a histogram, `plans` deals examples into them, `lane` lays a source's epochs end
to end, and `schedule` cuts that into steps. Only `collate` touches the shards.
"""
