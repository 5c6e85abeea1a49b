"""What a result has to say, and the folder that it is written to."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyvalid.report import gene_plots, glossary, references
from pyvalid.report.charts import Chart
from pyvalid.report.encoding import SCOPES, plain, table_data
from pyvalid.report.style import entitle
from pyvalid.report.verdict import Verdict
from pyvalid.support.files import write_csv
from pyvalid.support.provenance import Provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LETTERS = 60


def _stem(name: str) -> str:
    """A parameter of a user's model may give its name to a file, and a scoped one is called, say, "prior/mu"."""
    return re.sub(r'[\\/:*?"<>|]', "_", name)


def file_names(start: str, labels: Iterable[str]) -> list[str]:
    """A name such as ``mean-CD4-T-cells`` for each label. They differ even where a file system ignores case."""
    names: dict[str, str] = {}
    for label in labels:
        name = plain_name = "-".join([start, *re.findall(r"[^\W_]+\+*", label[:_MOST_LETTERS])])
        for number in itertools.count(2):
            if name.casefold() not in names:
                break
            name = f"{plain_name}-{number}"
        names[name.casefold()] = name
    return [*names.values()]


@dataclass(frozen=True)
class Picture:
    name: str
    """Its files are ``<name>.png`` and ``<name>.svg``."""
    caption: str
    draw: Callable[[], "Figure | Chart"]
    title: str = ""
    """For a Figure that has none. By default it is the title of its section."""
    scope: Mapping[str, str] = field(default_factory=dict)
    """The ``group`` or ``contrast`` that it is of. A section shows the first that agrees with the page's menus."""

    @property
    def stem(self) -> str:
        return _stem(self.name)

    def titled(self) -> "Figure | Chart":
        if not isinstance(drawn := self.draw(), Chart):
            entitle(drawn, self.title)
        return drawn


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """Its file is ``<name>.csv``."""
    caption: str
    frame: pd.DataFrame
    """An index with a name is shown as the first column."""
    headers: Mapping[str, str | None] = field(default_factory=dict)
    """What the page calls some columns, or None to leave one out. The CSV file has them all, by the frame's names."""

    @property
    def file(self) -> str:
        return f"{_stem(self.name)}.csv"

    @property
    def shown(self) -> pd.DataFrame:
        hidden = [key for key, header in self.headers.items() if header is None]
        return self.frame.drop(columns=hidden, errors="ignore").rename(columns=self.headers)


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
    genes: Sequence[gene_plots.GenePlots] = ()
    """The plots on the page of each gene, which also has its rows from every table with a column ``gene``."""
    grouping: str = "group"
    """What the menu of the tables' column ``group`` is called, such as cell_type."""
    methods: str = ""
    """A paragraph for a paper. The works that it cites from ``references`` are listed beneath it."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    """The rest of ``summary.json``. A check has ``parameters``: each block's ``verdict`` and figures."""
    provenance: Provenance = field(default_factory=Provenance)
    """How the result was made, with its notes. ``Result`` fills it in."""

    def parts[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [part for section in self.sections for part in section.parts if isinstance(part, kind)]

    @property
    def pictures(self) -> dict[str, Picture]:
        """By name, each with a title."""
        return {
            part.name: replace(part, title=part.title or section.title)
            for section in self.sections
            for part in section.parts
            if isinstance(part, Picture)
        }

    @property
    def glossary(self) -> tuple[dict[str, str], dict[str, str]]:
        """The terms that the first screen uses, and so explains, and the others, which go at the foot."""
        return glossary.explained(self.terms, " ".join([str(self), *self.facts, *self.provenance.warnings]))

    @property
    def references(self) -> list[str]:
        return references.cited(self.methods)

    def write(self, folder: Path) -> None:
        """Fill an existing folder with report.html, summary.json, the tables and the figures."""
        from pyvalid.report.images import Image

        images = {}
        for name, picture in self.pictures.items():
            images[name] = image = Image.of(picture.titled())
            (folder / f"{picture.stem}.png").write_bytes(image.png)
            (folder / f"{picture.stem}.svg").write_text(image.svg, encoding="utf-8")
        for table in self.parts(Table):
            write_csv(table.frame, folder / table.file)
        summary: dict[str, Any] = {"verdict": self.verdict} if self.verdict else {}
        summary |= {"headline": self.headline, "advice": self.advice}
        summary |= {"design": [*self.design]} if self.design else {}
        summary |= {**self.summary, "methods": self.methods, "references": self.references}
        summary |= {"notes": [*self.provenance.notes], "provenance": self.provenance.facts}
        plots, files = gene_plots.pack(self.genes)
        files["summary.json"] = json.dumps(plain(summary), indent=2) + "\n"
        files["report.html"] = self.render("page.html", images=images, gene_plots=plots, scopes=SCOPES)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    def render(self, template: str, **values: Any) -> str:
        import jinja2

        loader = jinja2.PackageLoader("pyvalid.report")
        environment = jinja2.Environment(loader=loader, autoescape=True)
        environment.globals["source"] = lambda name: loader.get_source(environment, name)[0]
        environment.filters["table_data"] = table_data
        return environment.get_template(template).render(page=self, **values)

    def __str__(self) -> str:
        answers = [f"  {answer.question} [{answer.word}] {answer.text}" for answer in self.answers]
        opening = f"{self.verdict.upper()}: {self.headline}" if self.verdict else self.headline
        return "\n".join(filter(None, [opening, *answers, self.advice, *self.design]))
