"""Generative models: declare or fit how decisions arise, sample them, and make them fair."""

from causalfair.models.generative import scenarios
from causalfair.models.generative.distribution import Distribution
from causalfair.models.generative.mechanisms import LinearGaussian, Logistic, Table
from causalfair.models.generative.model import GenerativeModel

__all__ = ["Distribution", "GenerativeModel", "LinearGaussian", "Logistic", "Table", "scenarios"]
