"""Audio: what files' headers say, NeMo's tar shards, and decoding. It needs the `audio` extra."""
