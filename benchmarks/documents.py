"""Do translated files stay valid and whole? Needs gettext, and `pip install translate-toolkit`.

python benchmarks/documents.py            round trips of the public samples
python benchmarks/documents.py MODEL...   also Django's catalogue, translated from English to French by each model
"""

import lzma
import re
import subprocess
import sys
import time

import polib
import srt
from harness import DATA, MTKIT, WORK, measure
from lxml import etree

from mtkit.documents.languages import Direction
from mtkit.recipes.documents import translate_with

FOLDER = WORK / "documents"
SAMPLES = ["formats/po/*", "formats/xliff/*", "formats/srt/*", "python-docs-fr/*.po.xz", "software-fr/*.po.xz"]
MARK = "\u2063"  # an invisible separator


def unpacked(path):
    FOLDER.mkdir(parents=True, exist_ok=True)
    copy = FOLDER / path.name.removesuffix(".xz")
    copy.write_bytes(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    return copy


def run(path, function, encoding=None):
    output = path.with_name(f"out.{path.name}")
    direction = Direction(target="be" if ".be." in path.name else None)  # these catalogues state no language
    report = translate_with(lambda texts: list(map(function, texts)), path, output, direction, encoding=encoding)
    return output, report


def marked(text):
    """The same words, but not the same string, so that the adapter must rebuild the segment."""
    return re.sub(r"(?<![<&%\w])([^\W\d_]{2,})(?=[ .,!?]|$)(?![^<{(]*[>})])", rf"\1{MARK}", text, count=1)


def words(text):
    return text.replace(MARK, "").split()


def read_po(path, encoding):
    return polib.pofile(str(path), encoding=encoding) if encoding else polib.pofile(str(path))


def emptied(path, encoding=None):
    """A copy with no translations."""
    copy = path.with_name(f"empty.{path.name}")
    if path.suffix == ".po":
        catalogue = read_po(path, encoding)
        for message in catalogue:
            message.msgstr, message.msgstr_plural = "", dict.fromkeys(message.msgstr_plural, "")
        catalogue.save(str(copy))
    else:
        tree = etree.parse(path)
        for target in tree.findall(".//{*}target"):
            target.getparent().remove(target)
        tree.write(copy, encoding="utf-8")
    return copy


def msgfmt_errors(path):
    done = subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", "/dev/null", path], capture_output=True, text=True)
    return 0 if done.returncode == 0 else len(done.stderr.splitlines())


def toolkit_units(path):
    """In a process of its own, as translate.py in this folder hides the toolkit's package."""
    code = "import sys; from translate.storage.xliff import xlifffile as f; print(len(f.parsefile(sys.argv[1]).units))"
    return int(subprocess.check_output([sys.executable, "-c", code, path], cwd=FOLDER))


def check_po(path):
    encoding = "utf-8" if "utf8" in path.name else None  # this sample's header names another charset

    def messages(file, codec=None):
        return [(m.msgctxt, m.msgid, m.msgstr, m.msgstr_plural) for m in read_po(file, codec)]

    pairs = zip(messages(path, encoding), messages(run(path, str, encoding)[0], "utf-8"), strict=True)
    kept = all(old == new for old, new in pairs if old[2] or any(old[3].values()))
    output, report = run(emptied(path, encoding), marked, encoding)
    filled = [message for message in polib.pofile(str(output)) if message.msgstr]
    return kept and all(words(m.msgid) == words(m.msgstr) for m in filled) and not msgfmt_errors(output), report


def check_xliff(path):
    def sides(file, name):
        return [etree.tostring(side, with_tail=False) for side in etree.parse(file).iter(f"{{*}}{name}")]

    def shape(side):
        return [(code.tag, dict(code.attrib)) for code in side.iterdescendants()], words("".join(side.itertext()))

    output, _ = run(path, str)
    translated = [t for t in sides(path, "target") if b"needs-translation" not in t and etree.XML(t).xpath("string()")]
    same = sides(path, "source") == sides(output, "source") and set(translated) <= set(sides(output, "target"))
    output, report = run(emptied(path), marked)
    for target in etree.parse(output).iter("{*}target"):
        source = target.getparent().find("{*}seg-source")
        same &= shape(target) == shape(target.getparent().find("{*}source") if source is None else source)
    if b"document:1.2" in path.read_bytes():
        same &= toolkit_units(output) == toolkit_units(path)
    return same, report


def check_srt(path):
    encoding = "cp1252" if "cp1252" in path.name else None

    def cues(file, codec):
        return list(srt.parse(file.read_text("utf-16" if "utf-16" in file.name else codec or "utf-8-sig")))

    before = cues(path, encoding)
    same = before == cues(run(path, str, encoding)[0], None)
    output, report = run(path, marked, encoding)
    after = cues(output, None)
    same &= [(cue.start, cue.end) for cue in before] == [(cue.start, cue.end) for cue in after]
    bare = [[re.sub(r"<[^>]*>|\s|" + MARK, "", cue.content) for cue in side] for side in (before, after)]
    unmoved = sum(old == new for old, new in zip(*bare, strict=True))
    print(f"    {unmoved} of {len(before)} rebuilt cues have the same words")
    return same and "".join(bare[0]) == "".join(bare[1]), report


def main(models):
    for path in (unpacked(path) for pattern in SAMPLES for path in sorted(DATA.glob(pattern))):
        started = time.process_time()
        same, report = {".po": check_po, ".srt": check_srt}.get(path.suffix, check_xliff)(path)
        seconds = time.process_time() - started
        print(f"{path.name:28} {'same' if same else 'DIFFERS':8} {report.written:5} segments rebuilt  {seconds:.2f} s")
    source = emptied(unpacked(DATA / "software-fr/django-admin.po.xz"))
    for model in models:
        timing = measure(f"{MTKIT} translate {model} {source} --to fr -o {FOLDER}/django.fr.po -j 1")
        filled = sum(message.fuzzy for message in polib.pofile(str(FOLDER / "django.fr.po")))
        errors = msgfmt_errors(FOLDER / "django.fr.po")
        print(f"{model}: {filled} messages filled, {errors} msgfmt errors (target 0), {timing.cpu:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
