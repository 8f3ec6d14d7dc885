"""Likelihoods and fitters, on arrays alone.

Shapes throughout: N rows, m groups, p level-1 columns, q random coefficients, P fixed effects,
n = q(q + 1)/2 free elements of T, and b replicates. The group or row axis comes last.
"""
