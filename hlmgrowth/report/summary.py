"""The object that `summary()` returns."""

from collections.abc import Sequence

import pandas as pd

from hlmgrowth.report import html, latex, text
from hlmgrowth.report.document import Document


class Summary:
    """Prints as text, and shows as HTML in a notebook. `tables` holds the unrounded numbers."""

    def __init__(self, document: Document, tables: Sequence[pd.DataFrame]) -> None:
        self._document = document
        self.tables = list(tables)

    def as_text(self) -> str:
        """Plain text of at most 100 columns."""
        return text.render(self._document)

    def as_html(self) -> str:
        """An HTML fragment."""
        return html.render(self._document)

    def as_latex(self) -> str:
        """A LaTeX fragment, which needs the booktabs package."""
        return latex.render(self._document)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
