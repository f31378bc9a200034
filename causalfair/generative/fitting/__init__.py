"""From data to a posterior for each mechanism."""
