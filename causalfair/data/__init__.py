"""Declarations and data: the graph, reading, encoding, tables of strata and estimates."""
