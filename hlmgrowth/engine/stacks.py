"""Linear algebra on stacks of small matrices, shaped (..., rows, columns, m).

LAPACK pays a call for each matrix. With the group axis last, each step here is one vector
operation over all groups.
"""

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.triangles import cholesky, invert

# With more rows than this, the call for each matrix costs less than the vector operations.
_SMALL = 24
_LONG = 1000  # groups, for which the choice of a BLAS routine is worth a few more calls
_THIN = 16  # rows, up to which BLAS's general product is several times faster than its symmetric


def product(a: Floats, b: Floats) -> Floats:
    """Multiply matrices (..., i, j, m) by matrices (..., j, k, m), group by group."""
    return einsum("...ijm,...jkm->...ikm", a, b)


def gram(a: Floats) -> Floats:
    """Multiply each matrix of (rows, columns, m) by its own transpose."""
    if len(a) <= _SMALL:
        return product(a, transpose(a))
    matrices = np.ascontiguousarray(np.moveaxis(a, -1, 0))
    return np.moveaxis(matrices @ matrices.swapaxes(1, 2), 0, -1)


def total_products(a: Floats, b: Floats) -> Floats:
    """Sum over the groups the outer products of vectors (..., i, m) and (..., j, m)."""
    if a.shape[-1] < _LONG or a.shape[:-2] != b.shape[:-2]:
        return a @ b.swapaxes(-1, -2)
    out = np.empty((*a.shape[:-1], b.shape[-2]))
    # Unlike matmul, np.dot lets other threads run when its result is small.
    for k in np.ndindex(a.shape[:-2]):
        thin = a is b and 2 < a.shape[-2] <= _THIN
        out[k] = _thin_products(a[k]) if thin else np.dot(a[k], b[k].T)
    return out


def _thin_products(a: Floats) -> Floats:
    """Return aa' from two general products, one for each half of its rows."""
    half = (len(a) + 1) // 2
    out = np.empty((len(a), len(a)))
    out[:half] = np.dot(a[:half], a.T)
    out[half:, half - 1 :] = np.dot(a[half:], a[half - 1 :].T)  # not square, so not symmetric
    out[half:, :half] = out[:half, half:].T
    return out


def transpose(a: Floats) -> Floats:
    return a.swapaxes(-3, -2)


def apply(a: Floats, x: Floats) -> Floats:
    """Multiply matrices (..., rows, columns, m) by vectors (..., columns, m)."""
    return einsum("...ijm,...jm->...im", a, x)


def times(a: Floats, common: Floats) -> Floats:
    """Multiply each matrix by one matrix (..., columns, k) that all groups share."""
    return common.swapaxes(-1, -2)[..., None, :, :] @ a


def diagonal(a: Floats) -> Floats:
    """Return a writable view (..., q, m) of the diagonals."""
    return einsum("...iim->...im", a)


def inverse_root(a: Floats) -> Floats:
    """Return the lower triangles J with J a J' = I, or NaN where `a` is not positive definite."""
    if a.ndim == 3 and len(a) > _SMALL:
        factors = cholesky(np.moveaxis(a, -1, 0))
        return np.stack([invert(factor.T).T for factor in factors], axis=-1)
    root = np.zeros(a.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        for j in range(a.shape[-2]):
            if j == 0:
                root[..., 0, 0, :] = 1 / np.sqrt(a[..., 0, 0, :])
                continue
            done = root[..., :j, :j, :]
            row = apply(done, a[..., j, :j, :])
            scale = 1 / np.sqrt(a[..., j, j, :] - einsum("...im,...im->...m", row, row))
            root[..., j, :j, :] = apply(transpose(done), row) * -scale[..., None, :]
            root[..., j, j, :] = scale
    return root


def solve_upper(triangle: Floats, right: Floats) -> Floats:
    """Solve upper triangles (q, q, m) for `right` (q, k, m). A zero pivot gives its group NaN."""
    pivots = diagonal(triangle)
    pivots = np.where((pivots != 0).all(axis=0), pivots, np.nan)
    out = np.empty((*right.shape[:2], triangle.shape[-1]))
    for j in reversed(range(len(triangle))):
        known = einsum("im,ikm->km", triangle[j, j + 1 :], out[j + 1 :])
        out[j] = (right[j] - known) / pivots[j]
    return out


def ridge_root(gram: Floats) -> tuple[Floats, Floats]:
    """Return the `inverse_root` of I + gram, and log|I + gram|. This overwrites `gram`."""
    diagonal(gram)[...] += 1
    root = inverse_root(gram)
    return root, -2 * np.log(diagonal(root).prod(axis=-2))
