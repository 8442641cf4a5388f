"""Conversations, for every task that has them.

`dialects` read them into the types of `messages`. An `encoder` turns them into examples, through a
Jinja template (`templated`, `templates`) or mistral-common (`mistral`). Only replies get labels,
each after the very context that it has at inference: `replies` finds them.
"""
