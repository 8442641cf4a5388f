import pytest

from tests.support.wording import as_source


@pytest.fixture(params=["source", "tokens"])
def stored(request, build, tmp_path):
    """A store of rows, once from a file and once from an iterable."""
    return lambda rows, **options: build(as_source(request.param, rows, tmp_path), **options)
