"""Run the tutorial's commands, and make its figures and the README's from their reports. It needs Chromium.

.venv/bin/python scripts/tutorial_figures.py
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1] / "docs"
SOURCES = {
    "report.png": "screen.png",
    "residual.png": "changes/residual.png",
    "genes.png": "changes/genes.png",
    "power.png": "checked/power.png",
    "variable.png": "variable/variable.png",
}


def main(folder: Path) -> None:
    for line in re.findall(r"^\$ (.*)", (DOCS / "guide/tutorial.md").read_text(), re.MULTILINE):
        subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=folder, check=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1150, "height": 760}, offline=True)
        page.goto((folder / "changes/report.html").as_uri())
        page.screenshot(path=folder / "screen.png")
    for name, source in SOURCES.items():
        with Image.open(folder / source) as image:  # Few colours keep the repository small.
            image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(DOCS / "figures" / name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
