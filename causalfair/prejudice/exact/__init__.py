"""Tests of independence among categorical columns. They are analytic, and work on batches of tables."""
