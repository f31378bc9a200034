"""Classifiers whose decisions meet a fairness target, and repairs of their training data."""
