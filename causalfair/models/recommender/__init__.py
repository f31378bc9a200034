"""Recommendation that is neutral towards a viewpoint."""

from causalfair.models.recommender.estimator import NeutralRecommender

__all__ = ["NeutralRecommender"]
