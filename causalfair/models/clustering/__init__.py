"""Clustering that looks past a grouping already known."""

from causalfair.models.clustering.estimator import NonRedundantClustering

__all__ = ["NonRedundantClustering"]
