import pytest


@pytest.fixture
def path(tmp_path):
    """A path for a store, with characters that would mean something in a URI."""
    return tmp_path / "a store ?#%.db"
