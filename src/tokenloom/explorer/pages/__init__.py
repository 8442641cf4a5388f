"""The Streamlit pages.

Streamlit reads Markdown in most labels and messages, so users' text reaches it only as escaped
HTML, through `widgets.plain`, or as the options of a select box, which are plain.
"""
