"""The declared graph: roles, edges, paths and its file formats."""
