"""Tokens in colour: for the terminal, notebooks, the explorer and its report.

`tokens` and `trees` say what to show. `passage` makes HTML of that, and `cards` frames it.
"""
