"""Clustering that looks past a grouping already known."""
