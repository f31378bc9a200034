"""The nearest model that is free of one kind of prejudice."""

from causalfair.generative.fair.model import FairModel, fairize

__all__ = ["FairModel", "fairize"]
