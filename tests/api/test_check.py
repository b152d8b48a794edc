"""`check`, and the shares that `score --source` adds."""

import json
import random

import pytest
from support import mtkit as command
from support import write

import mtkit
from mtkit.text import degenerate, spans

LOOP = "the committee of " * 8
LONG = "Le comité a examiné le rapport annuel et a demandé plusieurs modifications importantes."
CASES = [
    ("Delete {count} files?", "Supprimer {count} fichiers ?", None),
    ("It costs 1,000.50 euros, or 5%.", "Cela coûte 1 000,50 euros, soit 5 %.", None),
    ("Page 12", "صفحة ١٢", None),
    ("Click <b>Save</b>.", "Cliquez sur <b>Enregistrer</b>.", None),
    ("<bt> The cat sleeps.", "Le chat dort.", None),
    ("It reached 1.05 million viewers.", "观众达到105万。", None),
    ("It began in the 1980s.", "Cela a commencé dans les années 80.", None),
    ("The 27 states, for 20 years", "Les vingt-sept États, depuis une vingtaine d'années", None),
    ("Turnout was 16 percent.", "A részvétel 16%-a volt.", None),
    ("Death toll rises to 832", "ผู้เสียชีวิตเพิ่มขึ้นเป็น 832 คนแล้ว", None),
    ("", "", None),
    ("Delete {count} files?", "Supprimer {nombre} fichiers ?", "placeholder"),
    ("See example.org", "Voir le site", "placeholder"),
    ("Click <b>Save</b>.", "Cliquez sur <b>Enregistrer.", "tag"),
    ("Take 25 mg.", "Prenez 250 mg.", "number"),
    ("Page 12", "صفحة ١٣", "number"),
    ("It reached 1.05 million viewers.", "观众达到150万。", "number"),
    (LONG, LOOP, "loop"),
    (LOOP, LONG, "loop"),
    (LONG, "The committee.", "cut-short"),
    ("The committee.", LONG, "cut-short"),
    ("Cancel", " ", "empty"),
]


def test_a_reviewer_gets_each_line_and_its_reason(tmp_path):
    files = [write(tmp_path / str(side), "".join(f"{case[side]}\n" for case in CASES)) for side in range(2)]
    result = command("check", *files, "--rejects", tmp_path / "rejects", "--report", tmp_path / "report")
    assert result.lines == [f"{source}\t{target}" for source, target, reason in CASES if not reason]
    rejects = [line.split("\t")[:2] for line in (tmp_path / "rejects").read_text().splitlines()]
    assert rejects == [[str(number), reason] for number, (*_, reason) in enumerate(CASES, 1) if reason]
    assert json.loads((tmp_path / "report").read_text())["dropped"]["number"] == 3


def test_own_patterns_skipped_rules_and_extra_columns():
    pairs = [
        ("Hello [[name]]", "Bonjour [[nom]]", "a"),
        ("Take 25 mg.", "Prenez 250 mg.", "b"),
        ("Hi", "Salut", "<i> 7"),
    ]
    assert list(mtkit.read(pairs).pipe(mtkit.Check(skip=["number"]))) == pairs
    assert list(mtkit.read(pairs).pipe(mtkit.Check(patterns=[r"\[\[\w+\]\]"]))) == pairs[2:]
    with pytest.raises(mtkit.UsageError, match="choose from"):
        mtkit.Check(skip=["numbers"])
    with pytest.raises(mtkit.UsageError, match="needs pairs"):
        list(mtkit.read(["one column"]).pipe(mtkit.Check()))


def test_the_block_level_tests_miss_nothing():
    """Random pairs get the same result as from the rules applied to every pair."""
    draw = random.Random(1)
    plain, special = "the committee été rapport 模型 and so on, ", "12 21 1 2 3,75 ٤٢ 50% %s {n} <b> </b> a.org /etc/x "
    words = (4 * plain + special + "95/46 --all f() ]]> &Help 😀 `x` $HOME a@b.fr").split()

    def text():
        phrase = draw.choices(words, k=draw.randint(1, 4)) * draw.choice([1, 1, 1, 3, 4, 9])
        return " ".join(
            draw.choices(words, k=draw.choice([0, 1, 5, 12])) + phrase + draw.choices(words, k=draw.randint(0, 1))
        )

    pairs = [(text(), text()) for _ in range(1500)]
    rules = {
        "loop": lambda a, b: degenerate.is_looping(a, b) or degenerate.is_looping(b, a),
        "cut-short": lambda a, b: degenerate.is_cut_short(a, b) or degenerate.is_cut_short(b, a),
        **{reason: lambda a, b, reason=reason: reason in spans.disagreements(a, b) for reason in spans.REASONS},
    }
    for rule, breaks in rules.items():
        kept = list(mtkit.read(pairs).pipe(mtkit.Check(skip=sorted(rules.keys() - {rule}))))
        assert kept == [pair for pair in pairs if not breaks(*pair)], rule
        assert 50 < len(kept) < len(pairs) - 50


def test_score_adds_the_shares_that_were_kept(tmp_path):
    source = write(tmp_path / "source", "Delete {count} of %s files?\nTake 25 mg.\n")
    reference = write(tmp_path / "reference", "Supprimer {count} des %s fichiers ?\nPrenez 25 mg.\n")
    output = "Supprimer des %s fichiers ?\nPrenez 25 mg.\n"
    table = command("score", reference, "--source", source, "-m", "chrf", stdin=output).lines
    assert table[0].endswith("placeholders kept  numbers kept") and table[1].split()[-2:] == ["50.0%", "100.0%"]
    (system,) = command("score", reference, "--source", source, "-m", "chrf", "--json", stdin=output).json
    assert system["details"]["kept"]["placeholders"] == {"kept": 1, "total": 2, "share": 0.5}
    scores = mtkit.score(output.splitlines(), reference, source=source, metrics="chrf")
    assert scores.kept == {"placeholders": 0.5, "tags": None, "numbers": 1}
