"""Tests of independence and adjusted gaps where some column is continuous."""

from causalfair.inference.mixed.gaps import gap_split
from causalfair.inference.mixed.independence import latent_evidence, outcome_evidence
from causalfair.inference.mixed.regression import conditional_mean

__all__ = ["conditional_mean", "gap_split", "latent_evidence", "outcome_evidence"]
