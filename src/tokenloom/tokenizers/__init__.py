"""Loading a tokenizer, and the engines that run it.

`fetching` turns a name, a path or an object into `files`, and `loading` those into a tokenizer.
`base` is what each can do; its kinds are `json_tokenizer`, `python_tokenizer`, `mistral` and
`joined`. `library` is the reference engine. `qualifying` says when the `fast` one gives the same
ids, and `engines` when it is worth loading. `boundaries`, `escapes` and `sharing` serve chat.
"""
