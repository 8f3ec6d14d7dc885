"""Symmetric matrices as vectors.

`svec` lists the lower triangle by columns, with off-diagonal elements times √2, so that
svec(A)·svec(B) = tr(AB). Eₐ below is the matrix whose svec is the a-th unit vector.
"""

from functools import cache
from math import isqrt

import numpy as np

from hlmgrowth.engine.arrays import Floats, Ints


@cache
def pairs(q: int) -> tuple[Ints, Ints]:
    """The row and the column of each element of an svec."""
    column, row = np.triu_indices(q)
    return row, column


@cache
def units(q: int) -> Floats:
    """(n, q²): each Eₐ, flattened."""
    row, column = pairs(q)
    out = np.zeros((len(row), q, q))
    each = np.arange(len(row))
    out[each, row, column] = out[each, column, row] = np.where(row == column, 1.0, 0.5**0.5)
    return out.reshape(len(row), q * q)


def svec(a: Floats) -> Floats:
    """Of a matrix that is not symmetric, this is the svec of its symmetric part."""
    q = a.shape[-1]
    return a.reshape(*a.shape[:-2], q * q) @ units(q).T


def smat(v: Floats) -> Floats:
    q = isqrt(2 * v.shape[-1])
    return (v @ units(q)).reshape(*v.shape[:-1], q, q)


def sandwich(tensor: Floats) -> Floats:
    """The matrix of X ↦ Σ A X B' on svecs, from tensor[..., i, j, k, l] = Σ A[i, j] B[k, l].

    For symmetric A and B its elements are Σ tr(Eₐ A E_b B).
    """
    q = tensor.shape[-1]
    return units(q) @ tensor.swapaxes(-3, -2).reshape(*tensor.shape[:-4], q * q, q * q) @ units(q).T


def congruence(a: Floats) -> Floats:
    """The matrix of X ↦ A X A' on svecs."""
    return sandwich(a[..., :, :, None, None] * a[..., None, None, :, :])


def psd_root(a: Floats, symmetric: bool = False) -> Floats:
    """A square root of the nearest positive semidefinite matrix. A symmetric one moves smoothly."""
    values, vectors = np.linalg.eigh(a)
    lengths = np.sqrt(np.maximum(values, 0))
    return compose(lengths, vectors) if symmetric else vectors * lengths


def inverse_root(information: Floats, flat: float) -> Floats:
    """A root of the inverse, without the directions in which the scaled matrix is under `flat`."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(scale[:, None] * information * scale)
    kept = values > flat
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def compose(values: Floats, vectors: Floats) -> Floats:
    """The matrices with these eigenvalues and eigenvectors."""
    return (vectors * values[..., None, :]) @ vectors.swapaxes(-1, -2)
