"""Fit a model again to simulated outcomes or to other sets of its groups."""
