"""The explorer in a real browser. Each server is dear to start, so each test goes a long way."""

import pytest

from tests.support.browser import local_page


@pytest.fixture
def page():
    pytest.importorskip("streamlit")
    with local_page() as opened:
        yield opened
