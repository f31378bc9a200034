"""Generative models: declare or fit how decisions arise, sample them, and make them fair."""

from causalfair.generative import scenarios
from causalfair.generative.distribution import Distribution
from causalfair.generative.fitting.families import Family
from causalfair.generative.mechanisms import LinearGaussian, Logistic, Table
from causalfair.generative.model import GenerativeModel

__all__ = ["Distribution", "Family", "GenerativeModel", "LinearGaussian", "Logistic", "Table", "scenarios"]
