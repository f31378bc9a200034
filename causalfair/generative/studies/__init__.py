"""Simulation studies: how often an audit finds what a model holds, and with how many records."""

from causalfair.generative.studies.grid import study
from causalfair.generative.studies.power import RecordsNeeded, records_needed
from causalfair.generative.studies.result import Study

__all__ = ["RecordsNeeded", "Study", "records_needed", "study"]
