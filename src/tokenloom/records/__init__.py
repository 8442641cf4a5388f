"""From raw rows to the typed records of one task, by whichever dialects the tasks declare.

`stream` detects the task, `decoding` reads a chunk's rows, `fields` is what dialects are written
with, and `unread` names the keys that they leave.
"""
