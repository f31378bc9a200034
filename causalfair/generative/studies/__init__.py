"""Simulation studies: how often an audit finds what a model holds, and with how many records."""

from causalfair.generative.studies.grid import records_needed, study
from causalfair.generative.studies.result import RecordsNeeded, Study

__all__ = ["RecordsNeeded", "Study", "records_needed", "study"]
