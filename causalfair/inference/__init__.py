"""Independence tests, posteriors, causal bounds and discovery."""
