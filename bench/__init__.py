"""Benchmarks: tokenloom beside the tool that people use today, in one run."""
