import json
from pathlib import Path

from bridge.discovery import TESTED_BASICS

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


def test_the_lock_pins_a_tested_basics_and_all_that_it_needs():
    packages = json.loads((Path(__file__).parents[2] / "renv.lock").read_text())["Packages"]
    assert packages["BASiCS"]["Version"] in TESTED_BASICS
    needed = {name for package in packages.values() for name in package["Requirements"]}
    assert needed - R_ITSELF == packages.keys() - {"BASiCS"}
