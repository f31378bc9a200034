"""matplotlib figures, one topic a module."""
