"""Classifiers and repairs that remove prejudice. Their public names are in ``causalfair.models``."""
