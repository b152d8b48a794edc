"""Requests as people and programs really send them, the limits, and access."""

import random
import re
import socket

import pytest

GOOD = {"q": "one two", "source": "en", "target": "fr"}
MEGABYTE = 1 << 20


def test_the_ways_to_send_parameters(server):
    form = {"Content_Type": "application/x-www-form-urlencoded"}
    answers = [
        server.ask("/translate", [*GOOD.items(), ("api_key", server.key)], key=None),
        server.ask("/translate?source=en&target=fr&q=one+two", b""),
        server.ask(
            "/translate", b'\xef\xbb\xbf {"q": "one two", "source": "en", "target": "fr", "format": null}', **form
        ),
        server.ask("/translate", GOOD, Connection="Upgrade, HTTP2-Settings", Upgrade="h2c"),  # as Java's client does
    ]
    assert [answer.json for answer in answers] == [{"translatedText": "un deux"}] * 4
    assert server.ask("/translate", "q=é€&source=fr&target=fr".encode(), **form).json == {"translatedText": "é€"}
    old_deepl = f"/v2/translate?auth_key={server.key}&text=one+two&text=two+six&source_lang=EN&target_lang=FR"
    assert [one["text"] for one in server.ask(old_deepl, key=None).json["translations"]] == ["un deux", "deux six"]
    assert server.translate([]) == [] and server.translate("") == "" and server.translate("", format="html") == ""


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"source": "en", "target": "fr"}, 400, "missing required field `q`"),
        (GOOD | {"q": [1]}, 400, "Expected `str`"),
        (GOOD | {"q": "\ud800"}, 400, "not a JSON object"),
        (GOOD | {"source": "x" * 999}, 400, "the sources are en, fr"),
        (GOOD | {"source": "fr", "target": "de"}, 400, "its targets are pt-BR"),
        (GOOD | {"alternatives": 1000}, 400, "<= 10"),
        (GOOD | {"q": "one <b", "format": "html"}, 400, "never closed"),
        (GOOD | {"q": "<b>" * 2000 + "one", "format": "html"}, 400, "nested"),
        (b"q=%ff", 400, "not UTF-8"),
        pytest.param(b'{"q": ' + b"[" * 100_000, 400, "not a JSON object", id="deep"),
        (GOOD | {"q": [""] * 10_001}, 413, "the limit is 10,000"),
        (GOOD | {"q": "a" * MEGABYTE}, 413, "limit of 1 MB"),
        (iter([b" " * 65536] * 17), 413, "limit of 1 MB"),  # chunked, with no declared length
    ],
)
def test_bad_requests(server, body, status, cause):
    answer = server.ask("/translate", body)
    assert answer.status == status and cause in answer.json["error"]


@pytest.mark.parametrize("path", ["/translate/", "///translate"])
def test_extra_slashes_are_ignored(server, path):
    assert server.ask(path, {"q": "one two", "source": "en", "target": "fr"}).json["translatedText"] == "un deux"


def test_a_file_in_another_language_is_refused_unless_its_source_is_named(server):
    text = "Meidän täytyy toimia nyt, ja meidän täytyy tehdä se yhdessä kaikkien jäsenvaltioiden kanssa.".encode()
    refused = server.upload("/translate_file", "a.txt", text, target="fr")
    assert refused.status == 400 and "name its source language" in refused.json["error"]
    address = server.upload("/translate_file", "a.txt", text, source="en", target="fr").json["translatedFileUrl"]
    assert server.ask(address).status == 200


def test_a_declared_size_is_refused_before_the_body_comes(server):
    assert server.ask("/v2/document", b"", Content_Length=str(3 * MEGABYTE)).status == 413
    assert server.ask("/translate", b" " * 20 * MEGABYTE, Connection="close").status == 413
    assert server.ask("/v2/none").json == {"message": "there is no such route; /docs lists them"}
    assert server.ask("/translate").headers["Allow"] == "POST"


def test_no_random_request_gets_a_server_error(server):
    generator = random.Random(1)
    pieces = [
        "one",
        "<b>",
        "</b>",
        "<",
        "&",
        "&#0;",
        "{",
        "}",
        "%s",
        "\0",
        "\t",
        "\n",
        "\r",
        "\u2028",
        "\ufdd1",
        "<![",
        " ",
    ]
    values = [
        "en",
        "fr",
        "pt",
        "auto",
        "html",
        "xml",
        "nonewlines",
        "",
        0,
        -1,
        1.5,
        True,
        None,
        [],
        ["x"],
        {},
        "fr-zzzz",
    ]
    operations = [
        (method.upper(), path, [*operation.get("requestBody", {}).get("content", {}).values()])
        for path, methods in server.ask("/openapi.json").json["paths"].items()
        for method, operation in methods.items()
    ]
    for method, path, bodies in operations + [one for one in operations if one[1].endswith("/translate")] * 60:
        text = "".join(generator.choices(pieces, k=6))
        body = GOOD | {"q": text, "text": [text], "source_lang": "en", "target_lang": "fr", "entries": text}
        body |= {"format": generator.choice(["text", "html"]), "tag_handling": generator.choice(["", "html", "xml"])}
        if bodies and generator.random() < 0.5:
            body[generator.choice(list(bodies[0]["schema"]["properties"]))] = generator.choice(values)
        answer = server.ask(re.sub(r"\{\w+\}", "x", path), body, method)
        assert answer.status < 500, (path, body, answer.body, server.log[-2000:])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Host": "MT.test:443"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "127.0.0.1.other.test"}, 403),
        ({"Host": "other.test@localhost"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Sec_Fetch_Site": "cross-site", "Origin": "https://cat.test"}, 200),
    ],
)
def test_hosts_and_sites(server, headers, status):
    assert server.ask("/translate", GOOD, **headers).status == status


def test_an_allowed_site_can_read_answers_and_failures(server):
    preflight = server.ask(
        "/translate", method="OPTIONS", Origin="https://cat.test", Access_Control_Request_Method="POST"
    )
    for answer in (preflight, server.ask("/translate", {}, Origin="https://cat.test")):
        assert answer.headers["Access-Control-Allow-Origin"] == "https://cat.test"


def test_only_these_routes_need_no_key(server):
    paths = server.ask("/openapi.json", key=None).json["paths"]
    statuses = {
        (method, path): server.ask(re.sub(r"\{\w+\}", "x", path), b"", method.upper(), key=None).status
        for path in paths
        for method in paths[path]
    }
    public = {path for (_, path), status in statuses.items() if status != 403}
    assert public == {"/health", "/languages", "/frontend/settings", "/download_file/{id}/{name}"}
    assert public == {path for method, path in statuses if "security" not in paths[path][method]}
    assert server.ask("/frontend/settings", key=None).json["keyRequired"] is True


def test_the_pages_use_only_their_own_assets(server):
    for path in ("/", "/docs"):
        page = server.ask(path, key=None, Sec_Fetch_Site="cross-site", Sec_Fetch_Mode="navigate")
        assert page.status == 200 and page.headers["Content-Security-Policy"].startswith("default-src 'none'")
        links = re.findall(r'(?:src|href)="([^"]*)"', page.body.decode())
        assert len(links) > 3 and all(server.ask("/" + link.removeprefix("./")).status == 200 for link in links)
    assert "POST /v2/document/{document_id}/result" in page.body.decode()


def test_the_log_has_no_text_and_no_key(server):
    secret = "confidential"
    server.translate(secret)
    server.ask(f"/v2/translate?auth_key={server.key}&text={secret}&target_lang={secret}", key=None)
    server.ask(f"/{secret}")
    server.ask(f"/v2/glossaries/{secret}")
    server.upload("/translate_file", f"{secret}.po", secret.encode(), source="en", target="fr")
    server.ask("/translate_file", secret.encode(), Content_Type="multipart/form-data; boundary=b")
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{secret} \0\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    server.ask("/health", method="HEAD")
    server.wait_for_log(r"GET /health 200 \d+ ms\n$")
    assert "GET /v2/glossaries/{glossary_id} 404" in server.log
    assert secret not in server.log and server.key not in server.log and "failed" not in server.log
