"""Rules of docs/architecture.md that import-linter's layer contract does not cover."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import fewhours

PACKAGE = Path(fewhours.__file__).parent


def iterate_library_nodes():
    for path in PACKAGE.rglob("*.py"):
        if not path.is_relative_to(PACKAGE / "cli"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                yield f"{path.relative_to(PACKAGE)}:{getattr(node, 'lineno', 0)}", node


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("fewhours", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_only_cli_prints():
    calls = [location for location, node in iterate_library_nodes() if getattr(node, "id", None) == "print"]
    assert calls == []


def test_only_cli_names_command_line_options():
    locations = [
        location
        for location, node in iterate_library_nodes()
        if isinstance(node, ast.Constant) and re.search(r"(?:^|[\s`(])--[a-z]{2}", str(node.value))
    ]
    assert locations == []


def test_class_names_are_unique():
    locations = {}
    for location, node in iterate_library_nodes():
        if isinstance(node, ast.ClassDef):
            locations.setdefault(node.name, []).append(location)
    assert {name: sites for name, sites in locations.items() if len(sites) > 1} == {}
