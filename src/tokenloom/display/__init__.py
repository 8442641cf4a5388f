"""Tokens in colour, as HTML: for notebooks, the explorer and its report."""
