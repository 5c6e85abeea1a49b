import json
from pathlib import Path

from bridge.discovery import version_caveat

R_ITSELF = {
    "compiler",
    "graphics",
    "grDevices",
    "grid",
    "methods",
    "parallel",
    "splines",
    "stats",
    "stats4",
    "tools",
    "utils",
}


def test_only_an_older_basics_or_another_major_version_is_called_untested():
    doubted = [version for version in ["2.9.8", "2.10.4", "2.16.0", "2.22.1", "3.0.0"] if version_caveat(version)]
    assert doubted == ["2.9.8", "3.0.0"]


def test_the_lock_pins_a_supported_basics_and_all_that_it_needs():
    packages = json.loads((Path(__file__).parents[2] / "renv.lock").read_text())["Packages"]
    assert version_caveat(packages["BASiCS"]["Version"]) is None
    needed = {name for package in packages.values() for name in package["Requirements"]}
    assert needed - R_ITSELF == packages.keys() - {"BASiCS"}
