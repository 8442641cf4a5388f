"""Finding the replies in a rendered conversation, for any template.

`layout` is the rule, and the place to start reading. `profile` learns a template's ways from dummy
conversations, and `skeletons` makes the rule fast.
"""
