"""The base of every result."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Any

from causalfair.display.document import Chart, Section
from causalfair.display.export import json_text
from causalfair.display.page import as_html, notebook_frame
from causalfair.display.text import as_text
from causalfair.display.writing import write_whole
from causalfair.errors import CausalFairError, listing
from causalfair.limits import within_memory

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result(ABC):
    """An answer that can be printed, plotted, tabulated and saved. A dataclass must pass ``repr=False``."""

    @abstractmethod
    def describe(self) -> Section:
        """Give the document from which the text, the page and the charts are made.

        Returns
        -------
        Section
            Sentences, tables and charts, without the figures of too few people.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> result.describe().title
        'Fairness indices'
        """

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Give the result as plain values.

        Returns
        -------
        dict
            The figures of too few people are None.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> round(result.to_dict()["cv_score"]["value"], 2)
        0.14
        """

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Give the result as a table.

        Returns
        -------
        pandas.DataFrame
            Nothing is withheld.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> float(result.to_frame().loc["cv_score", "value"].round(2))
        0.14
        """

    @within_memory
    def to_json(self, path: str | PathLike[str] | None = None, **choices: Any) -> str:
        """Give ``to_dict`` as strict JSON with a format version.

        Parameters
        ----------
        path : path-like, optional
            A file to write as well, whole or not at all, and never over the input.
        **choices
            The options of ``to_dict``, where it has any.

        Returns
        -------
        str
            The JSON, in which an infinite or undefined number is null.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> print(result.to_json().splitlines()[1])
          "format_version": 1,
        """
        return self._written(json_text(self._saved(**choices)), path)

    @within_memory
    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Give the result as one self-contained page.

        Parameters
        ----------
        path : path-like, optional
            A file to write as well, whole or not at all, and never over the input.

        Returns
        -------
        str
            The HTML.

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> result.to_html().splitlines()[0]
        '<!doctype html>'
        """
        return self._written(as_html(self.describe()), path)

    @within_memory
    def plot(self, which: str | None = None) -> "Figure":
        """Draw one of the result's charts.

        Parameters
        ----------
        which : str, optional
            The chart's name. By default, the first.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.fairness_indices(cf.berkeley(), graph, counts="Freq")
        >>> result.plot("gap").axes[0].get_title(loc="left")
        'The gap and its parts'
        """
        for chart in self._charts(which):
            if which in (None, chart.name):
                return chart.draw()
        wanted, names = "" if which is None else f" {which!r}", [chart.name for chart in self._charts(None)]
        raise CausalFairError(f"This result has no chart{wanted}. It has {listing(names) or 'none'}.")

    @within_memory
    def details(self) -> str:
        """Give all that the report says, as text. Printing an audit gives its summary alone.

        Returns
        -------
        str

        Examples
        --------
        >>> import causalfair as cf
        >>> graph = cf.FairnessGraph(outcome="Admit", favorable="Admitted", sensitive="Gender",
        ...                          protected="Female")
        >>> result = cf.audit(cf.berkeley(), graph, counts="Freq")
        >>> "To repeat this run" in str(result), "To repeat this run" in result.details()
        (False, True)
        """
        return as_text(self.describe(), titled=True)

    def _opening(self) -> Section | None:
        """The summary with which a long document opens, and which is all that is printed of it."""
        return None

    def _charts(self, wanted: str | None) -> Iterable[Chart]:
        """A result with costly parts may leave out the charts that are not wanted."""
        return self.describe().charts()

    def _saved(self, **choices: Any) -> dict[str, Any]:
        """What the JSON holds."""
        return self.to_dict(**choices)

    def _check_target(self, path: str | PathLike[str]) -> None:  # noqa: B027
        """A result that was read from files refuses to be written over them."""

    def _written(self, text: str, path: str | PathLike[str] | None) -> str:
        if path is not None:
            self._check_target(path)
            write_whole(path, text)
        return text

    def _repr_html_(self) -> str:
        return notebook_frame(self.to_html())

    @within_memory
    def __repr__(self) -> str:
        opening = self._opening()
        return as_text(self.describe()) if opening is None else as_text(opening, titled=True)
