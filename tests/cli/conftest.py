import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """Let each test of the command name its files without a folder."""
    monkeypatch.chdir(tmp_path)
