"""Thin edges: other tools' file formats, and trainers."""
