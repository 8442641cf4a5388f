"""Arrow shards and the manifest. `docs/store-format.md` describes the folder."""
