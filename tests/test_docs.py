import dataclasses
import gzip
import json
import pkgutil
import re
import runpy
import shlex

import pytest
from manual import TINY, blocks, check_console, install_extras, sample, shell
from support import ROOT, mtkit

from mtkit.cli import COMMANDS, STAGES, command_named
from mtkit.models.config import Settings

REFERENCE = ROOT / "docs/commands.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FEW_STEPS = "--steps 4 " + " ".join(f"--set {name}={value}" for name, value in TINY.items())


def follow(page, folder, plug_ins=None, budget=FEW_STEPS):
    """Run a page's shell examples in order, with a smaller training budget."""
    for language, text in blocks(page):
        if language == "console":
            check_console(text, folder, plug_ins)
        elif language == "sh":
            shell(re.sub(r"--(steps|minutes) \d+", budget, text), folder, plug_ins)


def lines(path):
    return path.read_text().splitlines()


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder after the tutorial. It trains only the phrase-based model, which needs seconds."""
    folder = sample(tmp_path_factory.mktemp("tutorial"), "cooking")
    follow("tutorial.md", folder, budget="--backend phrase --steps 2")
    return folder


def test_the_tutorial(tutorial):
    (scores,) = json.loads((tutorial / "scores.json").read_text())
    assert 35 < scores["bleu"] < 70
    assert "overlap" not in json.loads((tutorial / "dedup.json").read_text())["dropped"]
    assert "<b>" in (tutorial / "recipe.en.html").read_text() and "sugar" in (tutorial / "recipe.en.html").read_text()
    assert "duplicate" in (tutorial / "report.html").read_text()


def test_a_served_student(tutorial):
    follow("guides/served-student.md", tutorial)
    assert len(lines(tutorial / "student.en")) == 100
    assert (tutorial / "fr-en/translate.py").exists() and (tutorial / "fr-en.argosmodel").exists()


def test_the_readme_shows_what_make_demo_runs_and_prints(tmp_path):
    readme = (ROOT / "README.md").read_text()
    shown = dict(re.findall(r"^\$ (.*)\n((?:mtkit .*\n)*)", readme, re.M))
    commands = re.findall(r"^\tcd demo; (.*)", (ROOT / "Makefile").read_text(), re.M)
    assert commands == list(shown)
    summaries = shell(commands[0], sample(tmp_path, "cooking")).stderr
    assert sorted(summaries.splitlines()) == sorted(shown[commands[0]].splitlines())


def test_from_a_memory_to_a_model(tmp_path):
    follow("guides/memory-to-model.md", sample(tmp_path))
    assert len(lines(tmp_path / "memory.tsv")) == 160 and len(lines(tmp_path / "adapted.en")) == 20
    assert (tmp_path / "adapted/verdict.json").exists() and "<tmx" in (tmp_path / "new.tmx").read_text()


def test_from_a_memory_to_delivered_files(tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    follow("guides/memory-to-files.md", sample(tmp_path))
    page, catalogue = ((tmp_path / "delivery" / name).read_text() for name in ("leaflet.html", "messages.po"))
    assert "<p>My neighbour must take this syrup with water.</p>" in page and "pills" in page and "hysician" in page
    assert "<b>" in page and "The postman must take ten drops in the evening." in re.sub("</?b>", "", page)
    assert "Our teacher has been given this syrup before the meal." in catalogue and catalogue.count("%(name)s") == 2
    assert all("tablet" in line for line in lines(tmp_path / "outdated.tsv")) and lines(tmp_path / "outdated.tsv")
    assert json.loads((tmp_path / "report.json").read_text())["details"]["matches"]["exact"]["lines"] == 2


def test_from_a_crawl_to_a_corpus(tmp_path):
    follow("guides/crawl-to-corpus.md", sample(tmp_path))
    assert 780 <= gzip.decompress((tmp_path / "corpus.tsv.gz").read_bytes()).count(b"\n") <= 800
    assert (tmp_path / "funnel.html").read_text().count("<tr>") == 6


def test_a_fairseq_script(tmp_path):
    follow("guides/fairseq-scripts.md", sample(tmp_path))
    assert len(lines(tmp_path / "prep/train.fr")) == len(lines(tmp_path / "prep/train.en")) > 700
    assert len(lines(tmp_path / "prep/test.fr")) == 50 and "@@ " in (tmp_path / "prep/test.fr").read_text()


def test_extending(tmp_path):
    follow("extending.md", sample(tmp_path), install_extras(tmp_path))
    assert "lookup" in shell("mtkit backend list", tmp_path, tmp_path).stdout


@pytest.mark.parametrize("page", ["tokens-and-casing.md", "project.md", "checking.md"])
def test_console_examples(tmp_path, page):
    (text,) = (text for language, text in blocks(page) if language == "console")
    check_console(text, sample(tmp_path))


@pytest.mark.parametrize(
    "page",
    ["python", "streams", "filtering", "pairs", "aligning", "scoring", "checking", "tokens-and-casing", "vectors"],
)
def test_python_examples_run(tmp_path, monkeypatch, page):
    monkeypatch.chdir(sample(tmp_path))
    examples = [text for language, text in blocks(f"{page}.md") if language == "python"]
    assert examples
    for example in examples:
        settings = {"threads": 1} if "finetune(" in example else TINY
        exec(re.sub(r"steps=\d+", f"steps=4, settings={settings}", example), {"__name__": "__main__"})


def test_the_names_in_the_python_page_exist():
    table = (ROOT / "docs/python.md").read_text().partition("| command | in `mtkit` |")[2]
    names = re.findall(r"`(\w+(?:\.\w+)+)`", table)
    assert len(names) > 20 and all(callable(pkgutil.resolve_name(f"mtkit.{name}")) for name in names)


def test_help_lists_each_command_once_under_its_stage():
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", mtkit("--help").out, re.M)
    listed = {heading: re.findall(r"^  (\S+)", rows, re.M) for heading, rows in sections if heading != "Options"}
    assert listed == {stage: list(names) for stage, names in STAGES.items()}
    assert sum(map(len, listed.values())) == len(COMMANDS)


def test_the_site_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(ROOT / "docs" / name for name in listed) == PAGES[1:]


def test_the_settings_for_users_of_other_tools_exist():
    text = (ROOT / "docs/guides/other-tools.md").read_text()
    table = text.partition("### Training options")[2].partition("###")[0]
    cells = " ".join(re.findall(r"\| ([^|]*) \|$", table, re.M))
    names = {*re.findall(r"`([a-z_]+)[`=]", cells), *re.findall(r"--set (\w+)=", text)}
    assert names - {field.name for field in dataclasses.fields(Settings)} == {"key", "gru", "chrf", "torchrun"}


def test_the_reference_is_current():
    written = runpy.run_path(str(REFERENCE.with_suffix(".py")))["page"]()
    assert REFERENCE.read_text() == written, "run: python docs/commands.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_options_that_exist(page):
    """Most examples need files or models that are not here, but all can be parsed; those of --help are too."""
    scripts = re.findall(r"^```(?:sh|console)\n(.*?)^```", page.read_text().replace("\\\n", ""), re.S | re.M)
    for line in "".join(scripts).splitlines():
        if "mtkit " in line and not re.match(r"mtkit [\w-]+: ", line):  # the latter is a command's summary
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            for call in re.findall(r"(?:^|\0)mtkit\0([^|;&<>()]*)", "\0".join(lexer)):
                name, *words = call.strip("\0").split("\0")
                if name in COMMANDS:
                    command = command_named(name)
                    command = command.commands[words.pop(0)] if hasattr(command, "commands") else command
                    context = command.context_class(command)
                    assert not command.make_parser(context).parse_args(words)[1], line
                else:
                    assert name.startswith("-") or page.name == "extending.md", line


def test_every_command_is_documented_and_every_link_leads_somewhere():
    text = "".join(page.read_text() for page in PAGES if page != REFERENCE)
    assert [name for name in COMMANDS if f"mtkit {name}" not in text] == []
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {link}#{anchor}"
