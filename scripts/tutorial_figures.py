"""Copy the tutorial's figures from a folder in which its commands were run, in few colours to keep them small.

python scripts/tutorial_figures.py FOLDER
"""

import sys
from pathlib import Path

from PIL import Image

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
SOURCES = ["variable/variable.png", "changes/mean.png", "changes/residual.png", "checked/power.png"]


def main(folder: str) -> None:
    FIGURES.mkdir(exist_ok=True)
    for source in SOURCES:
        with Image.open(Path(folder) / source) as image:
            image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(
                FIGURES / Path(source).name, optimize=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
