import pytest
from hypothesis import settings

from causalfair.data.berkeley import berkeley, berkeley_graph

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def applicants():
    """Berkeley, with one row for each applicant."""
    cells = berkeley()
    return cells.loc[cells.index.repeat(cells.pop("Freq"))].reset_index(drop=True)


@pytest.fixture
def admissions():
    return berkeley_graph()
