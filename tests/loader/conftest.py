from functools import partial

import pytest


@pytest.fixture
def build(build):
    """Here a store is only the input, and workers would take longer to start than it to build."""
    return partial(build, workers=1)
