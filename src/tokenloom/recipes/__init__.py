"""Recipes: one YAML file from sources to a loader, in our own form or another trainer's.

`native`, `mistral_finetune` and `nemo` each read a file into a `recipe`. `loading` builds and loads
that, `checking` checks its sources, and `planning` says what a run on it will see.
"""
