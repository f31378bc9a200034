"""Fair models, as scikit-learn estimators."""
