"""Text, plots, HTML and the command line."""
