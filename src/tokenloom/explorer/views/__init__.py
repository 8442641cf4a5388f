"""Answers as HTML, for the pages and for the report. Nothing here knows of Streamlit."""
