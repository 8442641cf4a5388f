"""Tagging: a label for each word, on its first piece."""
