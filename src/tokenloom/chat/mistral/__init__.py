"""Conversations under Mistral's own tokenizers, which have a format in place of a template.

`format` lays out the usual conversations quickly. `reference` asks mistral-common for any other.
"""
