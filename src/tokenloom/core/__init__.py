"""What every other package builds on. Nothing here reads a file or names a task.

`examples` and `schema` say what an example is, and `rows` and `records` what it is made from.
`spec` is all that a task declares, `options` how it declares its options, and `registry` where the
rest of the package finds it. `arrays`, `framing`, `trees`, `shuffling` and `overflow` are the
arithmetic; `errors` and `log` the findings.
"""
