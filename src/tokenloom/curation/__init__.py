"""Choosing the records to train on, and finding those that should not be.

`select` applies the rules: `where`, `overlap` with an `evaluation` set, and `duplicates`. The last
two are stages, which compare the `words` of the records that `passes` gives them. `check` finds the
same in data that has no store yet, and `writing` copies a view's records out of its source.
"""
