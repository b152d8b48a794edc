"""Starting and stopping, the limits of load, and the stores."""

import asyncio
import json
import socket
from pathlib import Path

import pytest
from support import mtkit, write

from mtkit.errors import UsageError
from mtkit.server import running
from mtkit.server.errors import HttpError
from mtkit.server.files import FileStore
from mtkit.server.glossaries import Dictionary, GlossaryStore, StoredGlossary
from mtkit.server.limits import Limits

BODY = json.dumps({"q": "one two", "source": "en", "target": "fr"}).encode()


def test_refusals_at_the_start(models, tmp_path):
    assert "needs an API key" in mtkit("serve", models[0], "--host", "0.0.0.0", "--port", 0, status=2).err
    assert "is empty" in mtkit("serve", models[0], "--api-key-file", write(tmp_path / "keys", "\n"), status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in mtkit("serve", models[0], "--port", taken.getsockname()[1], status=2).err


def test_of_two_servers_that_start_together_only_one_gets_the_port():
    with running.bind("127.0.0.1", 0) as first, running.bind(*first.getsockname()) as second:
        running.listen(first)
        with pytest.raises(UsageError, match="already in use"):
            running.listen(second)


def begin_request(server):
    """A request that is accepted, and whose body is still to come."""
    connection = server.connect()
    connection.putrequest("POST", "/translate")
    for header in [("Content-Length", len(BODY)), ("Authorization", "Bearer second"), ("Expect", "100-continue")]:
        connection.putheader(*header)
    connection.endheaders()
    assert b" 100 " in connection.sock.recv(100)
    return connection


def finish_request(connection):
    connection.send(BODY)
    return json.load(connection.getresponse())["translatedText"]


def test_terminology_load_and_sigterm(start_server, models, french, tmp_path):
    keys = write(tmp_path / "keys", "\ufeffcorrect-horse\r\n\r\nsecond\r\n")
    glossary, memory = write(tmp_path / "terms.csv", "en,fr\nfive,V\n"), write(tmp_path / "tm.csv", "en,fr\nsix,VI\n")
    options = ["--glossary", glossary, "--tm", memory, "--api-key-file", keys, "--glossary-dir", tmp_path / "stored"]
    server = start_server(models[0], *options, "--max-requests", 2, MTKIT_CACHE=str(tmp_path / "cache"))
    assert "llvmlite" in Path(f"/proc/{server.process.pid}/maps").read_text()  # so that no request loads Numba
    assert server.translate(["five four", "six"]) == [
        french.with_terminology({"five": "V"}).translate("five four"),
        "VI",
    ]
    languages = {"source_lang": "en", "target_lang": "fr"}
    created = server.ask("/v2/glossaries", {"name": "own", "entries": "four\tIV", **languages}).json
    both = server.ask(
        "/v2/translate", {"text": ["five four", "six"], "glossary_id": created["glossary_id"], **languages}
    )
    assert [{*one["text"].split()} & {"V", "IV", "VI"} for one in both.json["translations"]] == [{"V", "IV"}, {"VI"}]

    first, second = begin_request(server), begin_request(server)
    refused = server.ask("/translate", BODY)
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1") and server.ask("/health").status == 200
    assert finish_request(first) == "un deux"

    handle = server.upload("/v2/document", "a.txt", b"one two", **languages).json
    server.process.terminate()
    server.wait_for_log("stopping")
    assert server.ask("/health").status == server.ask("/translate", BODY).status == 503
    assert server.ask(f"/v2/document/{handle['document_id']}", handle).json["status"] == "done"
    assert server.ask(f"/v2/document/{handle['document_id']}/result", handle).body == b"un deux"
    assert finish_request(second) == "un deux"
    assert server.process.wait(60) == 0 and not any(server.temporary.iterdir())
    (stored,) = GlossaryStore(Limits(), tmp_path / "stored").all()
    assert (stored.id, stored.dictionaries[0].entries) == (created["glossary_id"], {"four": "IV"})


def test_a_second_signal_stops_at_once_and_leaves_no_file(start_server, models):
    server = start_server(models[0])
    assert server.upload("/v2/document", "a.txt", b"one two", source_lang="en", target_lang="fr").status == 200
    server.process.terminate()
    server.wait_for_log("stopping")
    assert server.stop() == 143 and not any(server.temporary.iterdir())


def test_files_are_limited_and_expire():
    async def run():
        store = FileStore(Limits(files=1, file_seconds=0.01))
        file = store.add()
        with pytest.raises(HttpError, match="limit of 1 files"), store.uploading():
            pass
        store.start(file, lambda: asyncio.sleep(0))
        await file.finished.wait()
        assert store.get(file.id).folder.exists()
        await asyncio.sleep(0.02)
        with pytest.raises(HttpError, match="expired"), store.uploading():
            store.get(file.id)
        assert not file.folder.exists()
        store.close()

    asyncio.run(run())


def test_glossaries_are_limited():
    def glossary(term):
        return StoredGlossary.new("name", [Dictionary("en", "fr", {"a": term})])

    store = GlossaryStore(Limits(glossaries=2, glossary_characters=10))
    first = store.put(glossary("12345"))
    for term, status in [("12345", 429), ("1234567890", 413)]:
        with pytest.raises(HttpError) as refusal:
            store.put(glossary(term))
        assert refusal.value.status == status
    store.put(glossary("1"))
    with pytest.raises(HttpError, match="delete a glossary"):
        store.put(glossary("1"))
    store.delete(first.id)
    store.put(glossary("12345"))
