"""Lists of genes that change between conditions: what the results of ``compare`` and ``differential`` share."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyvalid.analysis.annotation import Analysis
from pyvalid.analysis.calls.changes import QUANTITIES, Outcome, calls_first, in_full, overview, reach
from pyvalid.analysis.calls.efdr import NO_CALL, NOT_TESTED, WITHHELD
from pyvalid.analysis.calls.marking import with_scope


class Lists(NamedTuple):
    """The list of each test, for one contrast in one group of cells."""

    outcomes: Mapping[str, Outcome]
    labels: tuple[str, str]
    """The two sides. Changes are of the first over the second."""
    scope: Mapping[str, str]
    """The ``group`` and the ``contrast``, each only if there are several."""


class GeneLists(Analysis):
    """``result["mean"]``, ``["dispersion"]`` and ``["residual"]`` have a row for each gene, group and contrast."""

    @abstractmethod
    def lists(self, *, explained: bool = False) -> Iterator[Lists]:
        """Those of every group and contrast. If ``explained``, calls have their causes, where those can be found."""

    @property
    def test_names(self) -> list[str]:
        """The tests that were made."""
        return [*next(self.lists()).outcomes]

    def _by_list(self, part: Callable[[Lists], pd.DataFrame], *, explained: bool = False) -> pd.DataFrame:
        return pd.concat(with_scope(part(each), each.scope) for each in self.lists(explained=explained))

    def __getitem__(self, test: str) -> pd.DataFrame:
        if test not in self.test_names:
            raise KeyError(f"There is no test {test!r}. The tests are: {', '.join(self.test_names)}.")
        return self._by_list(lambda each: in_full(each.outcomes, test, each.labels), explained=True)

    def called(self, test: str) -> pd.DataFrame:
        """The rows of one test's calls in every group and contrast, the surest and largest first."""
        return (table := self.tables[test])[~table["call"].isin([NO_CALL, NOT_TESTED, WITHHELD])]

    @cached_property
    def tests(self) -> pd.DataFrame:
        """One row for each test, group and contrast."""
        return with_zeros(self._by_list(self._overview))

    def _overview(self, lists: Lists) -> pd.DataFrame:
        return overview(lists.outcomes, lists.labels)

    @property
    def reach(self) -> pd.DataFrame:
        """For each list, how large a change it could have missed, and the genes that came nearest to a call."""
        return self._by_list(lambda each: reach(each.outcomes))

    @property
    def withheld(self) -> pd.DataFrame:
        """The genes that each ``test`` would have called, and the artefact that is the ``reason`` why it did not."""

        def of(lists: Lists) -> pd.DataFrame:
            tables = [each.table for each in lists.outcomes.values()]
            held = [(table["call"] == WITHHELD).to_numpy() for table in tables]
            table = pd.concat(
                [table[rows] for table, rows in zip(tables, held, strict=True) if rows.any()] or [tables[0][:0]]
            )
            tests = np.repeat([*lists.outcomes], np.sum(held, axis=1))
            return table.assign(test=tests).filter(["symbol", "test", "prob", "reason"])

        return self._by_list(of)

    def _list_tables(self) -> dict[str, pd.DataFrame]:
        """The lists with their calls first, their overview, and the genes that they leave out, if any."""

        def untested(lists: Lists) -> pd.DataFrame:
            rows = [(test, *row) for test, outcome in lists.outcomes.items() for row in outcome.untested.items()]
            return pd.DataFrame(rows, columns=["test", "reason", "genes"]).set_index("test")

        tables = {"tests": self.tests} | {test: calls_first(self[test], QUANTITIES[test]) for test in self.test_names}
        optional = {"not-tested": self._by_list(untested), "withheld": self.withheld}
        return tables | {name: table for name, table in optional.items() if len(table)}


def with_zeros(tests: pd.DataFrame) -> pd.DataFrame:
    """A list has no call that names another list's level."""
    return tests.fillna(dict.fromkeys(tests.columns[tests.columns.str.startswith("higher in ")], 0))
