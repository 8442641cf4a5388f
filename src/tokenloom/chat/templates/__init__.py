"""Chat templates: choosing one, rendering it as transformers does, and tracing it for speed.

A `template` renders in the `sandbox`, within a `budget`. `tracing` runs it on `symbols`, to record
what it does for a whole kind of conversation.
"""
