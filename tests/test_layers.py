"""Imports run one way, and nothing heavy loads before it is needed."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A package may import those before it.
ORDER = "support data models posterior engines replicates report study analysis checks reproductions cli".split()
FORBIDDEN = {"report": {"engines", "replicates"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_each_package_imports_only_those_below_it():
    packages = {path.parent.name for path in (ROOT / "pyvalid").glob("*/__init__.py")}
    assert packages == set(ORDER)
    upward = []
    for path in (ROOT / "pyvalid").rglob("*.py"):
        own = path.relative_to(ROOT / "pyvalid").parts[0]
        allowed = set(ORDER[: ORDER.index(own) + 1]) - FORBIDDEN.get(own, set()) if own in ORDER else set()
        used = {parts[1] for parts in imports(path) if parts[0] == "pyvalid" and len(parts) > 1} & packages
        upward += [f"{path.relative_to(ROOT)} imports {name}" for name in used - allowed if own != "__main__.py"]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "pyvalid").rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def module(parts):
        return name if (name := ".".join(parts)) in paths else ".".join(parts[:-1])

    graph = {name: {module(parts) for parts in imports(path)} & paths.keys() - {name} for name, path in paths.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


def test_checks_and_analyses_never_test_a_models_class():
    sources = [path for layer in ("analysis", "checks", "report") for path in (ROOT / "pyvalid" / layer).rglob("*.py")]
    pattern = r"isinstance\([\w.]*model\b|isinstance\([^)]*\b(Basics|Perturbation|NumPyroModel)\b|type\([\w.]*model\)"
    assert [str(path.relative_to(ROOT)) for path in sources if re.search(pattern, path.read_text())] == []


def test_the_bridge_imports_neither_pyvalid_nor_jax():
    used = {parts[0] for path in (ROOT / "bridge").rglob("*.py") for parts in imports(path)}
    assert used.isdisjoint({"pyvalid", "jax", "numpyro"})


def loaded_after(code):
    script = f"import sys, pyvalid\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_loads_no_numerical_library():
    loaded = loaded_after("from pyvalid.cli import main; main(['--help'], standalone_mode=False)")
    assert loaded.isdisjoint({"numpy", "pandas", "jax", "matplotlib"})


def test_the_whole_api_loads_without_r():
    assert "rpy2" not in loaded_after("[getattr(pyvalid, name) for name in pyvalid.__all__]")
