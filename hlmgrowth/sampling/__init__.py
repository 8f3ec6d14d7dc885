"""Sample designs, and the variance that they give a total or a replicated estimate."""
