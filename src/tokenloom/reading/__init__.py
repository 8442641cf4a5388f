"""Paths, patterns, compression and containers, to raw rows that know their file and line.

`sources` turns what a user names into inputs, and one of the `containers` cuts each into chunks, in
order. Any process can then turn a chunk into `rows`.
"""
