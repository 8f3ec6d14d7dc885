"""Standard errors, degrees of freedom and tests. Everything here is arrays, not labels."""
