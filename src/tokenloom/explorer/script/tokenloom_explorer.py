"""What Streamlit runs. It is alone in its folder, which Streamlit puts on the import path."""

from tokenloom.explorer.pages.navigation import navigate
from tokenloom.explorer.server import served

navigate(served[0])
