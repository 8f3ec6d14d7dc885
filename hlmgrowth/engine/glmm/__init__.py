"""Outcomes that are not normal: families, adaptive quadrature, and its maximization."""
