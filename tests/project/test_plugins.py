import json

import pytest
from manual import install, install_extras, shell

MORE = '''
from dataclasses import dataclass, field
from mtkit.streams import Filter, Transform

@dataclass
class Shout(Transform):
    """Write in capitals."""
    end: str
    unused: list[str] = field(default_factory=list)

    def apply(self, block):
        sides = [[(text.upper() + self.end).encode() for text in block.texts(side)] for side in range(block.sides)]
        return block.with_sides(sides)

class Counting(Filter):
    def work(self, block, outcome): pass
    def settle(self, block, outcome): pass
'''


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = install_extras(tmp_path_factory.mktemp("plug-ins"))
    (folder / "more.py").write_text(MORE)
    (folder / "broken.py").write_text("raise RuntimeError('no\\nlicence')")
    points = {"shout": "more:Shout", "counting": "more:Counting", "broken": "broken:X", "clean": "broken:X"}
    install(folder, "more", {"mtkit.filters": points | {"wrong": "more:field"}})
    return lambda script, status=0: shell(script, folder, folder, status)


def test_they_are_listed_without_being_imported_and_take_over_nothing(run):
    shown = " ".join(run("mtkit --help").stdout.split())
    assert "digits A filter from mtkit-extras." in shown and "longest A command from mtkit-extras." in shown
    assert "broken A filter from more." in shown and "clean Repair text" in shown
    assert run("echo Bonjour | mtkit clean").stdout == "Bonjour\n"
    assert "Did you mean 'digits'" in run("mtkit digit", 2).stderr


def test_a_filter_has_its_own_options_and_the_shared_ones(run):
    script = r"printf 'a 1\tb\nc 12\td\n' > in.tsv; mtkit digits in.tsv --allowed 1 -o a.fr -o a.en --report r.json"
    assert run(f"{script}; cat a.fr a.en").stdout == "a 1\nb\n"
    report = json.loads(run("cat r.json").stdout)
    assert report["dropped"] == {"digits": 1} and report["settings"]["allowed"] == 1


def test_a_transform_and_a_filter_with_state(run):
    assert run(r"printf 'oui\tyes\tid\n' | mtkit shout --end '!'").stdout == "OUI!\tYES!\tid\n"
    assert "--end" in run("mtkit shout", 2).stderr
    shout, counting = (run(f"mtkit {name} --help").stdout for name in ("shout", "counting"))
    assert "Write in capitals." in shout and "--rejects" not in shout and "--shard" in shout
    assert "--rejects" in counting and "--shard" not in counting


@pytest.mark.parametrize(("name", "cause"), [("broken", "no licence"), ("wrong", "not a subclass")])
def test_a_faulty_one_is_one_line(run, name, cause):
    (line,) = run(f"mtkit {name}", 1).stderr.splitlines()
    assert cause in line and "uninstall more" in line
