"""Chat templates: choosing one, rendering it as transformers does, and tracing it for speed."""
