"""See the data, see the model's errors, fix the labels. It needs the `explore` extra.

`queries` are plain functions, `views` turn their answers into HTML, and `pages` lay those out.
"""
