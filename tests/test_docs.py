import re
import subprocess
import sys

import pytest
from support import ROOT

from mtkit.cli import COMMANDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", ["streams.md", "filtering.md", "pairs.md", "aligning.md"])
def test_python_examples_run(tmp_path, name):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


def test_every_command_is_documented_and_every_link_leads_somewhere():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"mtkit {name}" not in text] == []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
