"""Recommendation that is neutral towards a viewpoint."""
