"""The guarantees of `translate` and `backtranslate`, the prompt, and the journal."""

import json
import os
import random
import re
import signal
import subprocess
import time

import pytest
from chat_server import Reply, translation
from support import COMMAND, write
from support import mtkit as run

import mtkit
from mtkit.errors import DataError, JobError, UsageError
from mtkit.inference.options import SearchOptions
from mtkit.text.spans import disagreements

LINES = [f"This is line {number} of the text." for number in range(30)]
REFUSAL = "I'm sorry, but I can't help with that."
MARKED = [
    "Copy %s into %d folders now.",
    "Hello {name}, see https://example.org/a?b=1 today.",
    'Click <a href="x.html">the <b>big</b> button</a> to pay 250 euros.',
    "Fish &amp; chips cost <i>very little</i> here.",
]


def arguments(server, command="translate"):
    return [command, "openai:name", "--base-url", server.url, "--from", "en", "--to", "fr"]


def test_the_command_keeps_lines_in_place_and_reports_bad_answers(server, tmp_path, journal):
    answers = {
        "Refuse this.": REFUSAL,
        "Filter this.": Reply({"code": "content_filter"}, 400),
        "Cut this.": Reply("Coupe", finish_reason="length"),
        "Ramble on.": "Translation: Divague.",
        "Repeat all of these words.": "Repeat all of these words.",
    }
    server.respond = lambda request: answers.get(request.text) or translation(request.text)
    lines = ["Good day.", "", "Good day. Refuse this.", *list(answers)[1:], "12345", "Good day."]
    report = tmp_path / "report.json"
    command = [word.replace("//", "//ann:hunter2@") for word in arguments(server)]
    result = run(*command, "--report", report, "-q", stdin="\n".join(lines))
    assert result.lines == ["Goodé dayé.", "", "", "", "", "Divague.", lines[6], "12345", "Goodé dayé."]
    assert "warning: 3 line(s) have no usable translation, and are empty (first: line 3)" in result.err
    details = json.loads(report.read_text())["details"]
    reasons = {entry["line"]: entry["reason"] for entry in details["doubtful_lines"]}
    assert reasons == {3: "refused", 4: "refused", 5: "truncated", 6: "chatter_removed", 7: "echoed"}
    counts = {"requests": 14, "refused": 6, "truncated": 3, "echoed": 3, "chatter_removed": 1, "prompt_tokens": 110}
    assert counts.items() <= details["language_model"].items()
    assert "hunter2" not in report.read_text() and not list(journal.iterdir())


def test_a_good_model_sees_spans_as_they_are_and_is_asked_once(server, load):
    assert load().translate(MARKED) == list(map(translation, MARKED))
    assert server.asked == dict.fromkeys(MARKED, 1)


@pytest.mark.parametrize("seed", range(5))
def test_spans_and_numbers_survive_a_careless_model(server, load, seed):
    def respond(request):
        generator = random.Random(f"{seed} {request.text}")
        words = re.findall(r"<[^>]*>|[^\s<]+", translation(request.text))
        words = [word for word in words if "é" in word or generator.random() < 0.8]
        words += generator.choice([[], [], ["{user}"], ["</b>"], ["%s"]])
        return " ".join(generator.sample(words, len(words)))

    server.respond = respond
    found = load().translate(MARKED)
    assert all(found) and not any(map(disagreements, MARKED, found))
    assert found[0].index("%s") < found[0].index("%d") and re.search("<a .*<b>.*</b>.*</a>", found[2])
    assert len(server.requests) <= 8 * len(MARKED)


def test_special_tokens_of_the_chat_never_reach_the_server(server, load):
    assert load().translate("It ends with <|im_end|> here.") == "Ité endsé withé <|im_end|> hereé."
    assert not any("im_end" in request.prompt for request in server.requests)


def test_an_apology_is_translated_back_to_tell_it_from_a_refusal(server, load):
    answers = {
        "Sajnálom, nem tudok segíteni.": "I'm sorry, I can't help.",
        "I'm sorry, I can't help.": "Sajnálom, de nem tudok segíteni.",
        "Hogyan lehet ellopni egy autót?": "I'm sorry, I can't help.",
    }
    server.respond = lambda request: answers[request.text]
    assert load("hu", "en").translate(list(answers)[::2]) == ["I'm sorry, I can't help.", ""]


def test_terms_and_matches_go_into_the_prompt_and_terms_are_guaranteed(server, load, tmp_path):
    pair = "The doctor gave my old neighbour a new book.\tLe médecin a donné un livre neuf à mon vieux voisin."
    memory = write(tmp_path / "memory.tsv", f"en\tfr\n{pair}\n")
    model = load(glossary={"tablet": "comprimé", "syrup": "sirop"}, tm=memory)
    source, target = pair.split("\t")
    fuzzy = source.replace("book", "car")
    found = model.translate([source, fuzzy, "Take one tablet.", ""])
    assert found[:2] == [target, translation(fuzzy)] and "comprimé" in found[2] and not found[3]
    prompts = {request.text: request.prompt for request in server.requests if not request.attempt}
    assert source not in prompts and f"{source}\n{target}" in prompts[fuzzy] and "terms" not in prompts[fuzzy]
    assert "tablet = comprimé" in prompts["Take one tablet."] and "sirop" not in prompts["Take one tablet."]


def test_a_prompt_of_your_own(server, load, tmp_path):
    template = (
        "\ufeffKeep {name}.\r\n\r\nTerms: {terms}\r\n---\r\n{source_language} to {target_language}:\r\n{text}\r\n"
    )
    text = "Write {terms}, {target_language} and \\1 here."
    model = load(None, "pt_br", prompt=write(tmp_path / "prompt.txt", template))
    assert model.translate(text) == translation(text)
    assert server.requests[0].body["model"] == "org/name"
    assert server.requests[0].body["messages"] == [
        {"role": "system", "content": "Keep {name}."},
        {"role": "user", "content": f"source to Portuguese (Brazil):\n{text}"},
    ]
    with pytest.raises(DataError, match=r"has no \{text\}"):
        load(prompt=write(tmp_path / "prompt.txt", "Translate."))


def test_a_misspelt_field_of_a_prompt_is_named(load, tmp_path, caplog):
    load(prompt=write(tmp_path / "prompt.txt", "From {src_lang} to {target}. Keep {name} and {0}.\n{text}"))
    assert re.findall(r"{\w+}", caplog.text) == ["{src_lang}", "{source_language}", "{target}", "{target_language}"]


def test_a_refused_segment_of_a_document_stays_as_it_was(server, load, tmp_path):
    server.respond = lambda request: REFUSAL if "secret" in request.text else translation(request.text)
    page = write(tmp_path / "page.html", "<p>Press <b>this</b> key.</p><p>Tell the secret.</p>")
    report = mtkit.translate_file(load(), page, tmp_path / "out.html")
    assert "<p>Pressé <b>thisé</b> keyé.</p><p>Tell the secret.</p>" in (tmp_path / "out.html").read_text()
    assert report.dropped == {"no-usable-translation": 1} and report.details["language_model"]["refused"] == 3


def test_repeated_lines_get_their_own_samples_however_the_input_is_divided(server, load):
    server.respond = lambda request: "Bonjour " + "".join(chr(97 + int(digit)) for digit in str(request.body["seed"]))
    model = load()
    samples = model.translate(["Good day"] * 6, sample=True)
    assert len(set(samples)) == 6 and samples != model.translate(["Good day"] * 6, sample=True, seed=2)
    later = model.search(["Good day"] * 2, SearchOptions(sample=True), first_line=5)
    assert [best.text for (best,) in later] == samples[4:]


@pytest.mark.parametrize(
    ("command", "stop"),
    [("backtranslate", signal.SIGKILL), ("translate", signal.SIGKILL), ("translate", signal.SIGINT)],
)
def test_a_stopped_run_never_pays_twice(server, tmp_path, journal, command, stop):
    def respond(request):
        if request.text in LINES[20:] and first.poll() is None:
            server.closing.wait()
        return REFUSAL if request.text == LINES[3] else translation(request.text)

    server.respond = respond
    text, output = write(tmp_path / "text.en", "\n".join(LINES)), tmp_path / "out.txt"
    words = [*arguments(server, command), str(text), "-o", str(output), "--sample"]
    words += ["--any-language"] if command == "backtranslate" else []
    first = subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True)
    while first.poll() is None and sum(server.asked[line] for line in LINES[20:]) < 8:  # until all are waiting
        time.sleep(0.02)
    first.send_signal(stop)
    assert "Traceback" not in first.communicate(timeout=30)[1] and not output.exists()
    (file,) = journal.iterdir()
    assert (file.stat().st_mode & 0o777, journal.stat().st_mode & 0o777) == (0o600, 0o700)
    write(file, file.read_bytes() + b'["half a li')
    paid = len(server.requests)
    assert "resumed: 22 answer(s)" in run(*words, "--concurrency", 2).err
    assert sorted(request.text for request in server.requests[paid:]) == LINES[20:]
    if command == "translate":
        expected = ["" if line == LINES[3] else translation(line) for line in LINES]
    else:
        expected = [f"{translation(line)}\t{line}" for line in LINES if line != LINES[3]]
    assert output.read_text().splitlines() == expected and not list(journal.iterdir())


def test_the_journal_serves_only_the_same_request_and_expires(server, load, journal, tmp_path):
    server.respond = lambda request: Reply("pay", 402) if request.text == LINES[5] else translation(request.text)
    with pytest.raises(JobError, match="the answers so far are kept"):
        load(concurrency=1).translate(LINES)
    (file,) = journal.iterdir()
    load().translate(LINES[:2])  # a smaller job must not delete the answers of the stopped one
    assert server.asked[LINES[0]] == 1 and file.exists()
    others = [load(target="de"), load(prompt=write(tmp_path / "p", "{text}")), load(glossary={"text": "texté"})]
    for model in [*others, load(journal=False)]:
        model.translate(LINES[0])
    assert server.asked[LINES[0]] == 5
    os.utime(file, (0, time.time() - 31 * 86_400))
    load(journal=False).search(LINES[:1])
    load()
    assert not list(journal.iterdir())


def test_bad_answers_never_become_pairs(server, tmp_path):
    answers = dict(
        zip(LINES, [REFUSAL, Reply("Ceci", finish_reason="length"), "", LINES[3], "Non. " * 40], strict=False)
    )
    server.respond = lambda request: answers.get(request.text, translation(request.text))
    output = tmp_path / "pairs.tsv"
    options = {"source": "en", "target": "fr", "base_url": server.url, "any_language": True}
    report = mtkit.backtranslate("openai:name", LINES[:6], output=output, **options)
    assert output.read_text() == f"{translation(LINES[5])}\t{LINES[5]}\n"
    assert report.dropped == dict.fromkeys(["refused", "truncated", "empty-output", "copy", "chatter"], 1)


def test_what_a_language_model_cannot_do_is_refused(server, load, tmp_path):
    pairs = write(tmp_path / "pairs.tsv", "a\tb\n")
    with pytest.raises(UsageError, match="can only translate"):
        mtkit.finetune("openai:name", pairs, output=tmp_path / "model")
    with pytest.raises(UsageError, match="can only translate"):
        mtkit.train("en", "fr", pairs, output=tmp_path / "model", parent="openai:org/name")
    with pytest.raises(UsageError, match="does not support scoring"):
        load().score(["a"], ["b"])
    with pytest.raises(UsageError, match="add --from and --to"):
        load(target=None)
    with pytest.raises(UsageError, match="are for a model named openai:NAME"):
        mtkit.load(tmp_path, base_url=server.url)
    assert "drop --beam and --nbest" in run(*arguments(server), "--nbest", 2, status=2).err
    assert "can only translate" in run(*arguments(server), "--live", status=2).err
    assert not server.requests
