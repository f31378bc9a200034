"""Audits, which join the tests, indices, bounds and discoveries."""
