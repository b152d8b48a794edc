import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Only for the indexes: converted models stay in the usual cache."""
    monkeypatch.setattr("mtkit.terminology.store.cache_folder", lambda name: tmp_path / "cache" / name)
