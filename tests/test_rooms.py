"""Imports point down the rooms of docs/architecture.md, and no modules import in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import stridewidgets

ROOMS = ["workshop", "course", "widgets", "exercises", "diagnosis", "timing", "pictures", "core"]
PACKAGE = Path(stridewidgets.__file__).parent


def dotted(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


FILES = {dotted(path).removesuffix(".__init__"): path for path in PACKAGE.glob("*/**/*.py")}


def imported_by(path):
    """Imports inside functions and for type checking count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), dotted(path.parent))
            for alias in node.names:
                yield inner if (inner := f"{module}.{alias.name}") in FILES else module


IMPORTS = {module: FILES.keys() & set(imported_by(path)) for module, path in FILES.items()}


def test_imports_point_down():
    def height(module):
        return -ROOMS.index(module.split(".")[1])

    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert {module.split(".")[1] for module, _ in pairs} == set(ROOMS)
    assert [(module, other) for module, other in pairs if height(other) > height(module)] == []


def test_no_modules_import_in_a_circle():
    assert len([*TopologicalSorter(IMPORTS).static_order()]) == len(FILES)  # a circle raises
