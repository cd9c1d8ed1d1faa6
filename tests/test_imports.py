import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "cycle_ir"
# Each subpackage may import only those before it.
IMPORT_ORDER = [
    "errors",
    "runtime",
    "image",
    "io",
    "models",
    "features",
    "layout",
    "warp",
    "pipeline",
    "training",
    "cli",
    "editor",
]
PURE = {"models", "features", "layout", "warp"}


def build_import_graph(package):
    """Map each module to those it imports anywhere: in functions and under TYPE_CHECKING too."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in package.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                for name in {alias.name for alias in node.names} - {"__version__"}:
                    submodule = f"{node.module}.{name}"
                    graph[module] |= {
                        submodule if submodule in paths else node.module
                    } & paths.keys()
    return graph


def find_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.fixture(scope="module")
def import_graph():
    return build_import_graph(PACKAGE)


@pytest.mark.parametrize("subpackage", sorted(path.name for path in PACKAGE.glob("[!_]*/")))
def test_subpackage_imports_only_earlier_ones(import_graph, subpackage):
    allowed = set(IMPORT_ORDER[: IMPORT_ORDER.index(subpackage) + 1])
    allowed -= {"io"} if subpackage in PURE else set()
    for module, imports in import_graph.items():
        if module.split(".")[1:2] == [subpackage]:
            assert {name.removeprefix("cycle_ir.").split(".")[0] for name in imports} <= allowed, (
                module
            )


def test_modules_have_no_import_cycle(import_graph):
    assert find_cycle(import_graph) is None


@pytest.mark.parametrize(
    "source",
    [
        "def load():\n    from package import first",
        "if TYPE_CHECKING:\n    from package.first import Name",
        "import package.first",
    ],
)
def test_import_graph_includes_deferred_imports(tmp_path, source):
    (package := tmp_path / "package").mkdir()
    (package / "first.py").write_text("from package.second import Name")
    (package / "second.py").write_text(source)
    assert set(find_cycle(build_import_graph(package))) == {"package.first", "package.second"}
