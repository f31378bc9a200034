"""Tests of independence, their verdicts, and the fairness indices."""
