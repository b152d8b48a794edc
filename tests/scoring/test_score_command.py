"""`mtkit score` as people run it."""

import csv
import gzip
import json
import lzma
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from importlib.util import find_spec

import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from support import COMMAND, mtkit, shared, shared_lines, write

REF = ["The café opens at nine on Mondays.", "We walked home along the river.", "Nobody had seen the dog since noon."]
OTHER = ["On Mondays the café opens at nine.", "We went home by the river.", "No one had seen the dog since midday."]
GOOD = ["The café opens at nine on Monday.", "We walked home by the river.", "nobody had seen the dog since noon."]
POOR = ["At nine opens the café.", "We go to house with the river.", "Since noon nobody had seen the dog."]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"ref": REF, "other": OTHER, "good": GOOD, "poor": POOR}.items():
        write(tmp_path / name, text(lines))
    return tmp_path


def test_table_from_standard_input():
    result = mtkit("score", "ref", stdin=text(GOOD))
    peers = [BLEU(), CHRF(), TER()]
    scores = [f"{peer.corpus_score(GOOD, [REF]).score:.1f}" for peer in peers]
    assert result.lines[0].split() == ["system", "BLEU", "chrF2", "TER"]
    assert result.lines[1].split() == ["standard", "input", *scores]
    assert [line.partition("|")[2] for line in result.lines[-3:]] == [str(p.get_signature()) for p in peers]
    assert result.err == ""


def test_json_for_several_systems_and_references():
    systems = mtkit("score", "ref", "poor", "good", "--ref", "other", "--json").json
    assert [system["name"] for system in systems] == ["poor", "good"]
    for system, lines in zip(systems, [POOR, GOOD], strict=True):
        assert list(system) == ["name", "bleu", "chrf", "ter", "comet", "details"]
        for key, peer in {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}.items():
            assert system[key] == peer.corpus_score(lines, [REF, OTHER]).score
            assert system["details"][key]["signature"] == str(peer.get_signature())


def test_settings_reach_the_metrics():
    options = ["-lc", "--chrf-beta", 3, "-m", "bleu,chrf++", "--tokenize", "none"]
    (system,) = mtkit("score", "ref", "good", "--json", *options).json
    assert system["bleu"] == BLEU(lowercase=True, tokenize="none").corpus_score(GOOD, [REF]).score
    assert system["chrf"] == CHRF(beta=3, word_order=2, lowercase=True).corpus_score(GOOD, [REF]).score
    assert system["details"]["chrf"]["metric"] == "chrF3++"
    assert system["ter"] is None


def test_bare_numbers_for_the_corpus_and_for_each_sentence():
    assert mtkit("score", "ref", "good", "-m", "bleu", "-b", "-w", 2).lines == [
        f"{BLEU().corpus_score(GOOD, [REF]).score:.2f}"
    ]
    rows = mtkit("score", "ref", "good", "poor", "-m", "chrf", "--sentences").lines
    assert rows == [
        "\t".join(f"{CHRF().sentence_score(hyp, [ref]).score:.1f}" for hyp in hyps)
        for ref, *hyps in zip(REF, GOOD, POOR, strict=True)
    ]


def test_interval_equals_the_sacrebleu_commands():
    command = [sys.executable, "-m", "sacrebleu", "ref", "-i", "good", "--confidence", "-w", "4", "-f", "json"]
    theirs = json.loads(subprocess.check_output(command))
    ours = mtkit("score", "ref", "good", "-m", "bleu", "--confidence", "--json").json[0]["details"]["bleu"]
    assert ours["signature"] == theirs["signature"]
    assert [ours["mean"], ours["ci"]] == pytest.approx([theirs["confidence_mean"], theirs["confidence_var"]], abs=1e-4)


@pytest.mark.parametrize("test", ["--paired-bs", "--paired-ar"])
def test_a_real_difference_is_marked(folder, test):
    for name, lines in {"ref": REF, "good": GOOD, "poor": POOR}.items():
        write(folder / name, text(lines * 10))
    table = mtkit("score", "ref", "poor", "good", "poor", "-m", "chrf", test, "--samples", 99).lines
    assert "p =" not in table[1] and table[2].endswith("(p = 0.0100)*") and table[3].endswith("(p = 1.0000)")


def test_files_as_people_save_them_score_alike(folder):
    clean = text(GOOD).encode()
    saved = {
        "with bom": b"\xef\xbb\xbf" + clean,
        "crlf": clean.replace(b"\n", b"\r\n"),
        "no final newline": clean.rstrip(),
        "packed.gz": gzip.compress(clean),
        "packed.xz": lzma.compress(clean),
        "stray tab": clean.replace(b" ", b"\t", 1),
        "separators": clean.replace(b" ", b"\r", 1).replace(b" ", "\u2028".encode(), 1),
        "caf\udce9": clean,
    }
    for name, content in saved.items():
        write(folder / name, content)
    write(folder / "ref", "\ufeff" + text(REF).replace("\n", "\r\n"))
    expected = f"{CHRF().corpus_score(GOOD, [REF]).score:.6f}"
    table = mtkit("score", "ref", *saved, "-m", "chrf", "-w", 6).lines
    assert [row.split()[-1] for row in table[1 : 1 + len(saved)]] == [expected] * len(saved)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_an_encoding_is_known_by_its_bom_or_must_be_named(folder, encoding):
    write(folder / "ref", text(REF).encode(encoding))
    write(folder / "good", text(GOOD).encode(encoding))
    options = [] if encoding == "utf-16" else ["--encoding", encoding]
    if options:
        assert "--encoding" in mtkit("score", "ref", "good", status=1).err
    (system,) = mtkit("score", "ref", "good", "-m", "chrf", "--json", *options).json
    assert system["chrf"] == CHRF().corpus_score(GOOD, [REF]).score


def test_an_extra_empty_line_stops_with_both_counts(folder):
    write(folder / "ref", "Good day\nGood night\n")
    result = mtkit("score", "ref", stdin="Good day\nGood night\n\n", status=1)
    assert "has 3 lines but ref has 2 lines" in result.err and "empty and last" in result.err
    assert result.out == ""


def test_pairs_given_by_mistake_are_refused(folder):
    write(folder / "pairs.tsv", text(f"une phrase\t{line}" for line in REF))
    assert "pairs.tsv has tabs throughout" in mtkit("score", "pairs.tsv", "good", status=1).err
    assert mtkit("score", "pairs.tsv", "pairs.tsv", "--columns", 1, "-m", "bleu", "-b").lines == ["100.0"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["ref"], 1, "standard input has 0 lines but ref has 3"),
        (["/dev/null", "/dev/null"], 1, "holds no text"),
        (["ref", "missing"], 2, "missing does not exist"),
        (["-"], 2, "only once"),
        (["ref", "good", "--html", "good"], 2, "both an input and an output"),
        (["ref", "good", "--paired-bs"], 2, "at least two"),
        (["ref", "good", "-m", "meteor"], 2, "unknown metric"),
        (["ref", "good", "--tokenize", "moses"], 2, "unknown tokeniser"),
        (["ref", "good", "--lang", "en-zh"], 2, "write --lang zh"),
        (["ref", "good", "--chrf-beta", "nan"], 2, "beta"),
        (["ref", "good", "-b", "--confidence"], 2, "use the table or --json"),
    ],
)
def test_mistakes_get_one_line(arguments, status, message):
    result = mtkit("score", *arguments, status=status)
    assert message in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "remedy"),
    [("It 's late , I know .", "detokenize"), ("It is la@@ te.", "decode"), ("▁It ▁is ▁la te .", "decode")],
)
def test_processed_text_is_scored_with_one_warning(folder, line, remedy):
    write(folder / "ref", "It is late, I know.\n" * 5)
    write(folder / "hyp", f"{line}\n" * 5)
    result = mtkit("score", "ref", "hyp", "-m", "chrf", "--json")
    assert result.json[0]["chrf"] > 0
    assert result.err.count("\n") == 1 and "hyp looks" in result.err and f"mtkit {remedy}" in result.err


def test_accents_stored_in_two_ways_are_pointed_out(folder):
    write(folder / "good", text(GOOD).replace("é", "e\u0301"))
    assert "good is not in Unicode's NFC form" in mtkit("score", "ref", "good", "-m", "chrf").err
    assert mtkit("score", "good", "good", "-m", "chrf").err == ""


def test_french_spaces_set_off_no_warning(folder):
    write(folder / "ref", "Il est tard ?\n« Oui : viens ! »\nEh bien ...\n" * 5)
    assert mtkit("score", "ref", "ref", "-m", "bleu", "--lang", "fr-CA").err == ""


@pytest.mark.parametrize(
    ("language", "hyp", "ref", "tokenizer"),
    [
        ("zh-CN", "今天下午我们去公园散步。", "今天下午我们去公园跑步。", "zh"),
        ("jpn", "今日の午後は公園で散歩します。", "今日の午後は公園で運動します。", "char"),
        ("ko", "오늘 오후에 공원에서 산책합니다.", "오늘 오후에 공원에서 운동합니다.", "char"),
    ],
)
def test_the_language_picks_the_tokeniser(folder, language, hyp, ref, tokenizer):
    write(folder / "ref", ref)
    result = mtkit("score", "ref", "--lang", language, "-m", "bleu", "--json", stdin=hyp)
    assert result.json[0]["bleu"] == BLEU(tokenize=tokenizer).corpus_score([hyp], [[ref]]).score > 60
    assert f"tok:{tokenizer}|" in result.json[0]["details"]["bleu"]["signature"]
    assert result.err == ""


def test_a_tokeniser_that_does_not_suit_the_text_is_pointed_out(folder):
    assert "does not suit" in mtkit("score", "ref", "good", "-m", "bleu", "--lang", "ja").err
    write(folder / "ref", "今天下午我们去公园跑步。\n")
    result = mtkit("score", "ref", "ref", "--lang", "en")
    assert "does not suit" in result.err and "--ter-asian" in result.out


@pytest.mark.parametrize(
    ("line", "tokenizer"), [("今天下午我们去公园跑步。", "zh"), ("今日は公園へ走りに行きます。", "char")]
)
def test_text_without_spaces_gets_its_tokeniser_unasked(folder, line, tokenizer):
    write(folder / "ref", line)
    result = mtkit("score", "ref", "-m", "bleu", "--json", stdin=line[1:])
    assert result.json[0]["bleu"] == BLEU(tokenize=tokenizer).corpus_score([line[1:]], [[line]]).score > 80
    assert result.err == ""


def shell(script):
    script = script.replace("SCORE", shlex.join([*COMMAND, "score", "-m", "bleu", "-b"]))
    return subprocess.run(["bash", "-c", script], input="", capture_output=True, text=True, timeout=120).stdout.split()


def bleu(lines, *references):
    return f"{BLEU().corpus_score(lines, references).score:.1f}"


@pytest.mark.parametrize("script", ["cat good | SCORE ref other", "SCORE ref other < good; true"])
def test_piped_translations_make_every_file_a_reference(script):
    assert shell(script) == [bleu(GOOD, REF, OTHER)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_slow_pipeline_is_waited_for_and_a_loop_keeps_its_input():
    assert shell("(sleep 4; cat good) | timeout 100 SCORE ref other") == [bleu(GOOD, REF, OTHER)]
    loop = "ls good poor | while read name; do timeout 100 SCORE ref $name; done"
    assert shell(loop) == [bleu(GOOD, REF), bleu(POOR, REF)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(("piped", "warns"), [("ls good poor", False), ("cat good", True)])
def test_the_input_of_a_script_gets_a_warning_only_if_it_may_be_translations(piped, warns):
    words = shell(f"{piped} | {{ SCORE ref other 2>&1; true; }}")
    assert ("unread" in words) == warns and bleu(OTHER, REF) in words


def test_a_loop_keeps_its_input_on_a_system_without_proc(folder):
    code = "from mtkit import cli; from mtkit.evaluation import piped; piped._PROCESSES /= 'none'; cli.main()"
    score = shlex.join([sys.executable, "-c", code, "score", "-m", "bleu", "-b"])
    assert shell(f"ls good poor | while read name; do {score} ref $name; done") == [bleu(GOOD, REF), bleu(POOR, REF)]
    assert shell(f"cat good | {score} ref other") == [bleu(GOOD, REF, OTHER)]


def test_an_idle_pipe_is_not_waited_for():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "score", "ref", "good", "-m", "bleu", "-b"], text=True, **pipes) as process:
        assert process.wait(120) == 0
        assert process.stdout.read().strip() == bleu(GOOD, REF) and "was not read" in process.stderr.read()


def test_empty_lines_are_counted():
    result = mtkit("score", "ref", "-m", "bleu", "--json", "-q", stdin=text([GOOD[0], "", " "]))
    assert "no text in 2 of its 3 lines" in result.err and result.json[0]["details"]["empty_lines"] == 2


def test_bleu_of_zero_is_explained(folder):
    short = text(["Open file", "Save", "Quit now"])
    assert "no line of standard input has four tokens" in mtkit("score", "ref", "-m", "bleu", stdin=short).err
    result = mtkit("score", write(folder / "short", short), "-m", "bleu", "-b", stdin=short)
    assert result.lines == ["0.0"] and "no reference line has four tokens" in result.err


@pytest.mark.skipif(find_spec("MeCab") is not None, reason="MeCab is installed")
def test_a_missing_tokeniser_is_never_replaced_silently():
    assert "sacrebleu[ja]" in mtkit("score", "ref", "good", "--tokenize", "ja-mecab", status=1).err


def test_seen_lines_are_counted_and_the_rest_scored_apart(folder):
    # Tokenised and decomposed, line 1 still matches. Line 3 is in an extra column, which is not text.
    corpus = f"Le café ouvre .\tThe cafe\u0301 opens at nine on Mondays .\nun\tone\t{REF[2]}\n"
    write(folder / "train.tsv.gz", gzip.compress(corpus.encode()))
    options = ["ref", "good", "-m", "chrf", "--seen", "train.tsv.gz"]
    (system,) = mtkit("score", *options, "--json").json
    assert system["chrf"] == CHRF().corpus_score(GOOD, [REF]).score
    assert system["details"]["seen"] == {"lines": 1, "share": 1 / 3}
    assert system["details"]["unseen"] == {"lines": 2, "chrf": CHRF().corpus_score(GOOD[1:], [REF[1:]]).score}

    write(folder / "source", "zéro\nun\ndeux\n")
    assert "2 of 3 test lines (66.7%)" in mtkit("score", *options, "--source", "source").out
    assert mtkit("score", *options, "--seen", "ref", "--json").json[0]["details"]["unseen"]["chrf"] is None


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.marked, self.text = [], [], ""
        self.inside = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.inside = tag

    def handle_endtag(self, tag):
        self.inside = None

    def handle_data(self, data):
        self.text += data
        if self.inside == "mark":
            self.marked.append(data)


@pytest.mark.parametrize("systems", [["<img>"], ["ref", "<img>"]])
def test_the_page_marks_differences_and_keeps_text_as_text(folder, systems):
    write(folder / "<img>", text([GOOD[0], "<script>alert(1)</script>", REF[2]]))
    mtkit("score", "ref", *systems, "-m", "bleu,chrf", "--html", "page.html", "--seen", "other")
    page = Page((folder / "page.html").read_text(encoding="utf-8"))
    assert not {"script", "img", "link"} & set(page.tags) and page.tags.count("svg") == 2
    assert "<script>alert(1)</script>" in page.text and "±" in page.text and "0 of 3 test lines" in page.text
    assert "Monday" in page.marked and not any("café" in words for words in page.marked)


@pytest.mark.parametrize("pair", ["de-en", "en-zh", "fr-de"])
def test_published_wmt22_scores(pair):
    table = csv.DictReader(shared_lines("wmt22-systems/automatic-scores.tsv.xz"), delimiter="\t")
    published = {(row["system"], row["metric"]): row["score"] for row in table if row["pair"] == pair}
    # In chrF a tie goes to the first reference, and the published figures have B before A.
    first, *further = sorted(shared("wmt22-systems").glob(f"{pair}.ref.*"), reverse=True)
    files = sorted(shared("wmt22-systems").glob(f"{pair}.hyp.*"))
    options = [f"--ref={ref}" for ref in further]
    result = mtkit("score", first, *files, *options, "--lang", pair[3:], "-m", "bleu,chrf", "--json")
    assert result.err == "" and len(files) >= 5
    for file, system in zip(files, result.json, strict=True):
        for key in "bleu", "chrf":
            assert system[key] == pytest.approx(float(published[file.name.split(".")[2], f"{key}-all"]), abs=1e-6)


def test_the_overlap_of_gahealth_with_loresmt():
    test, corpus = shared("loresmt2021-en-ga/test.en2ga.en.xz"), shared("gahealth/train.en.xz")
    assert "162 of 500" in mtkit("score", test, test, "-m", "bleu", "--seen", corpus).out
