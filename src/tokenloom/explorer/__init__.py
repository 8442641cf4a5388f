"""See the data, see the model's errors, and mend them. It needs the `explore` extra.

`queries` are plain functions, `views` turn their answers into HTML, and `pages` lay those out. A
page's state is its URL, so a view leads to another by a plain link. `marks` holds what a person
has decided about records.
"""
