"""The regression that adjusts for features: one design matrix, one GLM and an adaptive basis."""
