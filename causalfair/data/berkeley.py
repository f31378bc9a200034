"""Graduate admissions at Berkeley in 1973, for the six largest departments.

The counts are those of Bickel, Hammel and O'Connell (1975), "Sex bias in graduate admissions".
"""

import pandas as pd

from causalfair.graph.declaration import FairnessGraph

# Men admitted and rejected, then women admitted and rejected.
_COUNTS = {
    "A": (512, 313, 89, 19),
    "B": (353, 207, 17, 8),
    "C": (120, 205, 202, 391),
    "D": (138, 279, 131, 244),
    "E": (53, 138, 94, 299),
    "F": (22, 351, 24, 317),
}


def berkeley() -> pd.DataFrame:
    """Give the graduate admissions at Berkeley in 1973, for the six largest departments.

    Returns
    -------
    pandas.DataFrame
        One row for each cell of ``Admit``, ``Gender`` and ``Dept``, with its applicants in ``Freq``.

    References
    ----------
    Bickel, P. J., Hammel, E. A. and O'Connell, J. W. (1975). Sex bias in graduate admissions: data from
    Berkeley. Science, 187, 398-404.

    Examples
    --------
    >>> import causalfair as cf
    >>> cells = cf.berkeley()
    >>> len(cells), int(cells["Freq"].sum())
    (24, 4526)
    """
    cells = [(admit, gender) for gender in ("Male", "Female") for admit in ("Admitted", "Rejected")]
    rows = [
        (*cell, dept, n) for dept, counts in _COUNTS.items() for cell, n in zip(cells, counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["Admit", "Gender", "Dept", "Freq"])


def berkeley_graph() -> FairnessGraph:
    return FairnessGraph(
        "Gender -> Dept -> Admit; Gender -> Admit",
        outcome="Admit",
        favorable="Admitted",
        sensitive="Gender",
        protected="Female",
        explainable=["Dept"],
    )
