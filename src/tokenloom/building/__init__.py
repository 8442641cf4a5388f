"""Runs reading, decoding and a task over the chunks of a source, and gathers the findings."""
