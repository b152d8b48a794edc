import pytest
from chat_server import chat_server

import mtkit
from mtkit.inference.runtimes.remote import client


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    """The folder of the journal. No test sees the user's own key or cache."""
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.002)
    return tmp_path / "cache" / "journal"


@pytest.fixture
def server():
    with chat_server() as server:
        yield server


@pytest.fixture
def load(server):
    def load(source="en", target="fr", **options):
        return mtkit.load("openai:org/name", source, target, **{"base_url": server.url} | options)

    return load
