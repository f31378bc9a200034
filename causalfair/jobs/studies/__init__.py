"""Simulation studies: how often an audit finds what a model holds, and with how many records."""

from causalfair.jobs.studies.grid import study
from causalfair.jobs.studies.power import RecordsNeeded, records_needed
from causalfair.jobs.studies.result import Study

__all__ = ["RecordsNeeded", "Study", "records_needed", "study"]
