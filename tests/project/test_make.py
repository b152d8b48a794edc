"""The project of the manual, built once: killed while it trains, and made again."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import lxml.html
import pytest
from manual import TINY, blocks, environment, install_extras, sample, shell
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.recipes.project.report import report_page
from mtkit.recipes.project.start import start_project

NAME = "it's <b>$(touch x); a %memory.tmx"
SETTINGS = "TRAIN += --config tiny.toml --set validate_every=25\nFINETUNE += --steps 8\nSTREAM_EVAL = --k 1,3\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = sample(tmp_path_factory.mktemp("a project"))
    *setup, make = blocks("project.md")[0][1].splitlines()
    shell("\n".join(setup), folder)
    home = folder / "pharmacy"
    (home / "raw/domain/memory.tmx").rename(home / "raw/domain" / NAME)
    write(home / "tiny.toml", "".join(f"{name} = {value}\n" for name, value in TINY.items()))
    write(home / "config.mk", (home / "config.mk").read_text() + SETTINGS)
    with subprocess.Popen(
        make.split(), cwd=folder, env=environment(), stdin=subprocess.DEVNULL, start_new_session=True
    ) as first:
        while not any('"step": 40' in log.read_text() for log in home.glob("models/*/metrics.jsonl")):
            assert first.poll() is None
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGKILL)
    write(folder / "log", shell(make, folder).stderr)
    return home


@pytest.fixture
def home(built, tmp_path):
    return shutil.copytree(built, tmp_path / "moved", symlinks=True)


def planned(home, arguments=""):
    """The sets that `make` would gather, and the models and later steps that it would make."""
    plan = shell(f"make -n {arguments}", home).stdout
    steps = re.findall(r"gather (raw/\w+)|folder=models/(\w+)|mtkit (select|backtranslate|score|stream-eval)", plan)
    return set(map("".join, steps))


def test_a_killed_make_resumes(built):
    assert re.search("resumed after|already trained", (built.parent / "log").read_text())
    assert sorted(path.stem for path in built.glob("models/*.*")) == ["adapted", "augmented", "general", "reverse"]
    shell("make -q", built)
    assert json.loads((built / "work/general/scores.json").read_text())[0]["bleu"] > 50
    assert not (built / "x").exists()


def test_nothing_that_is_tested_on_is_trained_on(built):
    def sentences(*patterns):
        files = [file for pattern in patterns for file in built.glob(f"work/{pattern}")]
        return {text for file in files for text in re.split("[\t\n]", file.read_text().strip())}

    held_out = sentences("*/dev.tsv", "*/test.tsv")
    assert len(held_out) == 2 * (4 * 20 + 50) and not held_out & sentences("*/train.tsv", "mono/corpus.tsv")


def test_overlap_is_removed(home):
    leaks = {name: (home / f"work/{name}/test.tsv").read_text() for name in ("test", "domain")}
    write(home / "raw/general/leak.tsv", "".join(leaks.values()))
    shell("make work/general/corpus.tsv", home)
    assert json.loads((home / "work/general/5-dedup.json").read_text())["dropped"]["overlap"] == 70


def test_a_reference_of_two_sentences_is_not_back_translated(tmp_path):
    start_project(tmp_path, ["fr", "en"])
    (work := tmp_path / "work/general").mkdir(parents=True)
    for file in (tmp_path / "raw/general/a.tsv", work / "dev.tsv", work / "test.tsv"):
        write(file, "Il pleut. Nous restons ici.\tIt is raining. We are staying here.\n")
    write(tmp_path / "raw/mono/a.en", "It is raining. We are staying here. The shop is closed.\n")
    shell("make work/mono/corpus.tsv -o work/general/dev.tsv -o work/general/test.tsv", tmp_path)
    assert (tmp_path / "work/mono/corpus.tsv").read_text() == "The shop is closed.\n"


def test_sentences_of_a_test_line_leave_the_corpus(tmp_path):
    start_project(tmp_path, ["fr", "en"])
    kept = "Le magasin est fermé ce matin.\tThe shop is closed this morning.\n"
    write(
        tmp_path / "raw/test/a.tsv", "Il pleut sur la ville. Nous restons ici.\tIt is raining. We are staying here.\n"
    )
    write(tmp_path / "raw/general/a.tsv", "Il pleut sur la ville.\tIt is raining on the town.\n" + kept)
    shell("make work/general/corpus.tsv", tmp_path)
    assert (tmp_path / "work/general/corpus.tsv").read_text() == kept


def test_the_report(built):
    page = lxml.html.parse(built / "report.html")
    assert page.xpath("//h2/text()") == ["Scores", "Quality against latency", "Training", "Data"]
    assert not page.xpath("//script | //*[@src] | //*[@href] | //b")
    plots = page.xpath("//svg/@aria-label")
    assert [plots.count(title) for title in ("BLEU", "BLEU against AL", "Training loss")] == [3, 1, 4]
    cells = page.xpath("//td/text()")
    for system in json.loads((built / "work/domain/scores.json").read_text()):
        assert f"{system['bleu']:.1f} ± {system['details']['bleu']['ci']:.1f}" in cells
    funnel = [row.text_content() for row in page.xpath("//table[@class='funnel']")[0].xpath("tr/td[1]")]
    assert funnel == ["gather", "clean", "langid", "ratio-filter", "dedup", "split"] and "884" in cells


EVALUATION = {"score", "stream-eval"}
MODELS = {"general", "reverse", "backtranslate", "augmented", "adapted", *EVALUATION}


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ("echo 'STREAM_EVAL = --k 2' >> config.mk", {"stream-eval"}),
        ("echo 'FINETUNE = --method lora' >> config.mk", {"adapted", *EVALUATION}),
        ("echo 'STUDENT = yes' >> config.mk", {"student", "score"}),
        ("echo 'BACKEND = fairseq' >> config.mk", MODELS),
        ("echo 'dropout = 0.2' >> tiny.toml", MODELS),
        ("echo '# a note' >> config.mk; touch raw/general/.hidden", set()),
        ("touch -d 2001-01-01 raw/mono/*", {"raw/mono", "select", *MODELS} - {"general", "reverse"}),
        ("rm raw/{domain,mono,test}/*", {"raw/general", "general", *EVALUATION}),
        ("rm raw/{mono,test}/*", {"raw/general", "raw/domain", "general", "adapted", *EVALUATION}),
        ("rm raw/{domain,test}/*", {"raw/general", "raw/mono", *MODELS} - {"adapted"}),
    ],
)
def test_a_change_redoes_what_follows_from_it(home, change, steps):
    shell(change, home)
    assert planned(home) == steps


def test_a_changed_job_gets_a_new_folder_and_the_old_one_is_kept(home, tmp_path):
    first, extras = (home / "models/general").resolve(), install_extras(tmp_path)
    shell("make models/general/model.json BACKEND=lookup TRAIN= 'SPLIT_GENERAL=--dev-size 9'", home, extras)
    assert json.loads((home / "models/general/model.json").read_text())["trained_by"] == "lookup"
    assert "already trained" in shell("make models/general/model.json", home).stderr
    assert (home / "models/general").resolve() == first and len(list(home.glob("models/general.*"))) == 2


def test_the_project_can_end_with_a_student(home):
    shell("make models/student/model.json 'DISTILL=--steps 2 --config tiny.toml'", home)
    assert json.loads((home / "models/student/model.json").read_text())["provenance"]["teacher"].startswith("adapted")
    assert "its teacher" in report_page([home / "models/student"], "")


def test_a_failed_step_is_not_taken_for_done(home):
    before = (home / "work/domain/corpus.tsv").read_text()
    write(home / "raw/domain/z.fr", "Une phrase.\nUne phrase sans sa traduction.\n")
    write(home / "raw/domain/z.en", "A sentence.\n")
    assert "z.en ends after 1 line" in shell("make", home, status=2).stderr
    assert (home / "work/domain/corpus.tsv").read_text() == before and "raw/domain" in planned(home)


def test_models_that_stream_eval_refuses_still_get_a_report(tmp_path):
    start_project(tmp_path, ["fr", "en"])
    write(tmp_path / "raw/general/a.tsv", "un\tone\n")
    assert planned(tmp_path) == {"raw/general", "general", *EVALUATION}
    assert planned(tmp_path, "BACKEND=phrase") == planned(tmp_path, "LATENCY=no") == {"raw/general", "general", "score"}
    write(tmp_path / "raw/domain/a.tsv", "deux\ttwo\n")
    assert "cannot be fine-tuned" in shell("make BACKEND=phrase", tmp_path, status=2).stderr


def test_init_replaces_nothing(tmp_path):
    start_project(tmp_path, ["fr-CA", "en"], "fairseq")
    start_project(tmp_path, ["fr-CA", "en"], "fairseq")
    assert "SRC = fr-CA\nTGT = en\nBACKEND = fairseq\n" in (tmp_path / "config.mk").read_text()
    assert "raw/general holds no files" in shell("make", tmp_path, status=2).stderr
    (tmp_path / "config.mk").unlink()
    write(tmp_path / "Makefile", "mine")
    assert "Makefile exists already" in mtkit("init", tmp_path, "--langs", "fr,en", status=2).err
    assert (tmp_path / "Makefile").read_text() == "mine" and not (tmp_path / "config.mk").exists()


@pytest.mark.parametrize(
    ("languages", "backend"), [("fr", "native"), ("fr,fra", "native"), ("fr,$(id)", "native"), ("fr,en", "nowhere")]
)
def test_init_refuses_before_it_writes(tmp_path, languages, backend):
    with pytest.raises(UsageError):
        start_project(tmp_path / "new", languages.split(","), backend)
    assert not (tmp_path / "new").exists()


def test_report_keeps_text_as_text_and_refuses_other_files(built, tmp_path):
    counts = write(
        tmp_path / "<i>.json", json.dumps({"read": 0, "written": 0, "dropped": {"<i>": 0}, "notes": ["<i>"]})
    )
    systems = json.loads((built / "work/test/scores.json").read_text())
    scores = write(tmp_path / "<i>s.json", json.dumps([system | {"name": "<i>"} for system in systems]))
    assert "<i>" not in report_page([counts, scores], "<i>")
    for content in ("un\tone\n", "[]", "{}", "[1]", '[{"name": "x"}]', "null", b"\xff"):
        with pytest.raises(DataError, match="leave it out"):
            report_page([write(tmp_path / "other", content)], "")
    assert "both an input" in mtkit("report", counts, "-o", counts, status=2).err
