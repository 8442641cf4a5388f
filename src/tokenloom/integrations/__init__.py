"""Thin edges: other tools' file formats, and trainers.

`convert` writes records, and `export` tokens. `trainer`, `accelerate` and `lightning` feed those
trainers, within the rules of `accumulation`.
"""
