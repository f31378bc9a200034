"""The forms that an audit's result can take: text, JSON and HTML."""

from abc import ABC, abstractmethod
from os import PathLike
from typing import Any, Self

from causalfair.data.dataset import FromDataset
from causalfair.data.overwriting import refuse_overwriting
from causalfair.display.writing import write_whole


class Reportable(FromDataset, ABC):
    @abstractmethod
    def shown(self) -> Self:
        """A copy without the figures of fewer than ``min_cell`` people. Every output is made from it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Strict JSON with a format version, also written to ``path`` if one is given."""
        from causalfair.display.export import json_text

        return self._written(json_text(self.to_dict()), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """A self-contained report, also written to ``path`` if one is given."""
        from causalfair.audits.report import html_report

        return self._written(html_report(self.shown()), path)

    def _written(self, text: str, path: str | PathLike[str] | None) -> str:
        if path is not None:
            refuse_overwriting(path, *self.dataset.files)
            write_whole(path, text)
        return text

    def _repr_html_(self) -> str:
        from causalfair.audits.report import notebook_frame

        return notebook_frame(self.to_html())

    def __repr__(self) -> str:
        from causalfair.audits.text import text_page

        return text_page(self.shown())
