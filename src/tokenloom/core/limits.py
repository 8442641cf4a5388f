"""The limits on input, all far above real use. `docs/reference/limits.md` lists them."""

RECORD_BYTES = 64 << 20
LINE_BYTES = 256 << 20
"""A line past `RECORD_BYTES` is skipped. One past this ends the reading of its file."""
NESTING = 100
PATTERN_FILES = 1_000_000
PATTERN_LENGTH = 4096
WORKBOOK_BYTES = 1 << 30
RECIPE_VALUES = 1_000_000
TEMPLATE_SECONDS = 10
TEMPLATE_STEPS = 10_000_000
TEMPLATE_CHARACTERS = 2 * RECORD_BYTES
