"""What a result has to say, and the folder that it is written to."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyvalid.report.encoding import Image, plain, table_data
from pyvalid.report.verdict import Verdict
from pyvalid.support.files import write_csv
from pyvalid.support.provenance import Provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _stem(name: str) -> str:
    """A parameter of a user's model may give its name to a file, and a scoped one is called, say, "prior/mu"."""
    return re.sub(r'[\\/:*?"<>|]', "_", name)


@dataclass(frozen=True)
class Picture:
    name: str
    """Its file is ``<name>.png``."""
    caption: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """Its file is ``<name>.csv``."""
    caption: str
    frame: pd.DataFrame
    """An index with a name is shown as the first column."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """What the page calls some columns, such as a group's name for ``first``. The CSV file keeps the frame's names."""

    @property
    def file(self) -> str:
        return f"{_stem(self.name)}.csv"

    @property
    def shown(self) -> pd.DataFrame:
        return self.frame.rename(columns=self.headers)


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Picture | Table]
    """Paragraphs of plain text, figures and tables, in reading order."""
    verdict: Verdict | None = None

    def prefixed(self, prefix: str) -> "Section":
        """The same with other file names, for a page that holds several results."""
        parts = [part if isinstance(part, str) else replace(part, name=f"{prefix}-{part.name}") for part in self.parts]
        return replace(self, parts=parts)


@dataclass(frozen=True)
class Answer:
    """A line of the first screen, for a page that answers several questions."""

    question: str
    verdict: Verdict | None
    text: str
    section: str = ""
    """The title of the section that has the evidence."""

    @property
    def word(self) -> str:
        """The verdict as an answer, so that a "no" to a side question does not read as the page's failure."""
        return {"pass": "yes", "fail": "no", "inconclusive": "unclear", None: "not run"}[self.verdict]

    @property
    def summary(self) -> dict[str, Any]:
        """Its entry in ``summary.json``."""
        return {"question": self.question, "verdict": self.verdict, "text": self.text}


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    verdict: Verdict | None
    """None for a result that is not a check."""
    headline: str
    """The finding in plain words."""
    advice: str
    """What to do about it."""
    answers: Sequence[Answer] = ()
    design: Sequence[str] = ()
    """A study's design read back in words, for the console and the first screen."""
    facts: Sequence[str] = ()
    """What was run, on what."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """Plain words for the symbols that the page uses."""
    sections: Sequence[Section] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)
    """The rest of ``summary.json``. A check has ``parameters``: each block's ``verdict`` and figures."""
    provenance: Provenance = field(default_factory=Provenance)
    """How the result was made, with its notes. ``Result`` fills it in."""

    def parts[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [part for section in self.sections for part in section.parts if isinstance(part, kind)]

    def write(self, folder: Path) -> None:
        """Fill an existing folder with report.html, summary.json, the tables and the figures."""
        images = {picture.name: Image.of(picture.draw()) for picture in self.parts(Picture)}
        for name, image in images.items():
            (folder / f"{_stem(name)}.png").write_bytes(image.png)
        for table in self.parts(Table):
            write_csv(table.frame, folder / table.file)
        summary = ({"verdict": self.verdict} if self.verdict else {}) | {
            "headline": self.headline,
            "advice": self.advice,
        }
        summary |= {"design": [*self.design]} if self.design else {}
        summary |= {**self.summary, "notes": [*self.provenance.notes], "provenance": self.provenance.facts}
        (folder / "summary.json").write_text(json.dumps(plain(summary), indent=2) + "\n", encoding="utf-8")
        (folder / "report.html").write_text(self.render("page.html", images), encoding="utf-8")

    def render(self, template: str, images: Mapping[str, Image]) -> str:
        import jinja2

        environment = jinja2.Environment(loader=jinja2.PackageLoader("pyvalid.report"), autoescape=True)
        environment.filters["table_data"] = table_data
        return environment.get_template(template).render(page=self, images=images)

    def __str__(self) -> str:
        answers = [f"  {answer.question} [{answer.word}] {answer.text}" for answer in self.answers]
        opening = f"{self.verdict.upper()}: {self.headline}" if self.verdict else self.headline
        return "\n".join(filter(None, [opening, *answers, self.advice, *self.design]))
