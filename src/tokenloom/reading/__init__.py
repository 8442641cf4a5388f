"""Paths, patterns, compression and containers, to raw rows that know their file and line.

The caller cuts a source into chunks, in order; any process can then turn a chunk into rows.
"""
