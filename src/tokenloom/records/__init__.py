"""From raw rows to the typed records of one task, by whichever dialects the tasks declare.

`stream` detects the task, and `decoding` reads a chunk's rows, once `reshaping` has applied the
user's names. `fields` is what dialects are written with, and `unread` names the keys they leave.
"""
