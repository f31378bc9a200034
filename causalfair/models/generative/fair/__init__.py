"""The nearest model that is free of one kind of prejudice."""

from causalfair.models.generative.fair.model import FairModel, fairize

__all__ = ["FairModel", "fairize"]
