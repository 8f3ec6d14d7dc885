"""Sums over no terms, for which NumPy's einsum reads memory that is not the operand's."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import einsum


def empty_beside_nan(*shape):
    """An empty array as indexing makes it, with no strides, whose address holds NaN."""
    return as_strided(np.full(1, np.nan), shape, (0,) * len(shape))


def test_matrices_without_columns_give_zero():
    """One subject's forecast has this product if every coefficient is random."""
    matrices = np.ones((2, 1, 1))[:, :0]
    product = stacks.apply(matrices, empty_beside_nan(0, 1))
    assert_array_equal(product, np.zeros((2, 1)))


def test_an_empty_sum_is_written_to_out():
    out = np.ones((2, 1))
    einsum("ijm,jm->im", np.ones((2, 1, 1))[:, :0], empty_beside_nan(0, 1), out=out)
    assert_array_equal(out, np.zeros((2, 1)))
