import pytest

from mtkit import host


@pytest.fixture(autouse=True)
def as_a_library(monkeypatch):
    monkeypatch.setattr(host, "command", None)
