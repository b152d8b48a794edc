from support import ROOT, mtkit, write

from mtkit.filters.stats import corpus_stats
from mtkit.streams import Source, parallel

CRAWL = ROOT / "examples/sample/crawl.tsv"


def test_counts_match_plain_python(monkeypatch):
    rows = [[*line.split("\t"), ""][:2] for line in CRAWL.read_text().split("\n")[:-1]]
    stats = mtkit("stats", CRAWL, "--json").json
    assert stats["records"] == len(rows)
    assert stats["duplicates"] == len(rows) - len(set(CRAWL.read_text().split("\n")[:-1]))
    assert stats["clean"]["kept"] == len(mtkit("clean", CRAWL).lines)
    for side, texts, language in zip(stats["sides"], zip(*rows, strict=True), ("fr", "en"), strict=True):
        words = " ".join(texts).split()
        assert (side["words"], side["vocabulary"]) == (len(words), len(set(words)))
        assert side["characters"] == sum(map(len, texts))
        assert sum(bar["count"] for bar in side["length_histogram"]) == len(rows)
        assert next(iter(side["languages"])) == language
    monkeypatch.setattr(parallel, "WARM_UP", -1)
    assert corpus_stats(Source(CRAWL, block_bytes=999), workers=2) == stats


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path):
    path = write(tmp_path / "<script>.txt", "Un seul côté\n")
    assert "█" in mtkit("stats", path, "--html", tmp_path / "page.html").out
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page and "&lt;script&gt;" in page and "<script" not in page and "src=" not in page


def test_no_records():
    assert mtkit("stats").out == "0 records\n"


def test_duplicates_are_those_that_dedup_drops():
    text = "Bonjour !\tHello!\nBonjour\xa0!\tHello!\nBonjour\u202f!\tHello!\nSalut !\tHi!\n"
    assert mtkit("stats", "--json", stdin=text).json["duplicates"] == 2
    assert len(mtkit("dedup", stdin=text).lines) == 2
