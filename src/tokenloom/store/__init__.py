"""Arrow shards and the manifest. `docs/reference/store-format.md` describes the folder.

`manifest` and `shard` are the format, and `folders` is where it lies. `writing` is how a build
replaces a store, and `opening` how its files are read. `store` has the public class, whose arrays
`access` reads. `choosing` and `view_files` make its views.
"""
