"""Documents of sentences, tables and charts, and the base of all results. It knows no statistics."""
