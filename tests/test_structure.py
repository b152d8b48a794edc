"""Rules about the source itself. The layers are checked by import-linter."""

import ast
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest
from support import ROOT

BACKENDS = {"native", "fairseq", "opennmt", "huggingface", "phrase"}
# Format 1 stored the name of a backend and nothing else, so its upgrade must read the runtime from that name.
# The patches run inside a toolkit, and test the name of its Python package.
EXEMPT = {"models/format1.py", "external/scripts/mtkit_patches.py"}
# Collections of other things, one of which has the name of a backend: runtimes, and words of table headings.
OTHER_TABLES = {("inference/runtimes/__init__.py", "RUNTIMES"), ("streams/header.py", "FILLERS")}


def names_a_backend(node, constants):
    """A backend's name, a constant that holds one, or a collection with one in it."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(names_a_backend(item, constants) for item in node.elts)
    if isinstance(node, ast.Dict):
        return any(names_a_backend(key, constants) for key in node.keys)
    if isinstance(node, ast.Name):
        return node.id in constants
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in ("backends.NATIVE", "backends.PHRASE")
    return isinstance(node, ast.Constant) and node.value in BACKENDS


def compared_values(node):
    """What a comparison, a `case`, a look-up or a string method tests against."""
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.MatchValue):
        return [node.value]
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) != "Literal":
        return [node.value, node.slice]
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ("get", "pop", "startswith", "endswith"):
        return [node.func.value, *node.args[:1]]
    return []


def lines_that_test_a_backend(source, file=""):
    nodes, constants = list(ast.walk(ast.parse(source))), set()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and names_a_backend(node.value, constants):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            constants |= {name for name in map(ast.unparse, targets) if (file, name) not in OTHER_TABLES}
    return [node.lineno for node in nodes if any(names_a_backend(value, constants) for value in compared_values(node))]


@pytest.mark.parametrize(
    "source",
    [
        'if manifest.trained_by == "fairseq": pass',
        'toolkit = name in ("fairseq", "opennmt")',
        'match name:\n case "phrase": pass',
        'COST = {"native": 1}\nCOST[name]',
        '{"native": 1}.get(name)',
        'OURS = "native"\nname != OURS',
        "name == backends.NATIVE",
    ],
)
def test_each_way_to_test_a_name_is_found(source):
    assert lines_that_test_a_backend(source)


def test_no_backend_name_is_tested_outside_backends():
    files = [path.relative_to(ROOT / "mtkit") for path in (ROOT / "mtkit").rglob("*.py")]
    found = [
        f"{file}:{line}"
        for file in files
        if file.parts[0] != "backends" and file.as_posix() not in EXEMPT
        for line in lines_that_test_a_backend((ROOT / "mtkit" / file).read_text(), file.as_posix())
    ]
    assert not found, f"ask the backend for a Capability instead: {found}"


def test_no_files_import_each_other():
    """Imports within functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("mtkit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(imports) > 200
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
