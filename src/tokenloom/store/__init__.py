"""Arrow shards and the manifest. `docs/reference/store-format.md` describes the folder."""
