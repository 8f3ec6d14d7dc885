"""The mode of each top-level group's standardized effects, and the curvature there.

A subject's D effects are its own and then a copy of its school's. The school's curvature is an
arrow, so it is factorized a subject at a time.
"""

from functools import cached_property

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.glmm.family import Family
from hlmgrowth.engine.glmm.problem import Block

_MAX_STEPS, _MAX_HALVINGS = 200, 40
# Squared lengths of Newton's step, in SDs: it needs no check, it is the last, or it is not needed.
_SAFE, _NEAR, _THERE = 1e-4, 1e-11, 1e-22


class Curvature:
    """Of I plus `gram` (D, D, subjects), whose first `own` effects are the subject's."""

    def __init__(self, block: Block, gram: Floats, own: int) -> None:
        self._block, self._own = block, own
        self._inner, log_det = stacks.ridge_root(gram[:own, :own])
        self.log_det = block.by_top(log_det)
        if block.schools is not None:
            half = stacks.product(self._inner, gram[:own, own:])
            self._link = stacks.product(stacks.transpose(self._inner), half)
            left = gram[own:, own:] - stacks.product(stacks.transpose(half), half)
            self._outer, log_det = stacks.ridge_root(block.by_top(left))
            self.log_det = self.log_det + log_det

    def solve(self, gradient: Floats) -> Floats:
        """Newton's step (D, subjects), from each subject's part of the gradient."""
        block, own = self._block, gradient[: self._own]
        step = _inverse_times(self._inner, own)
        if block.schools is None:
            return step
        left = gradient[self._own :] - stacks.apply(stacks.transpose(self._link), own)
        shared = block.to_subjects(_inverse_times(self._outer, block.by_top(left)))
        return np.vstack([step - stacks.apply(self._link, shared), shared])

    @cached_property
    def root(self) -> Floats:
        """(D, D, subjects), upper: of the inverse's block for each subject and its school."""
        inner, own = stacks.transpose(self._inner), self._own
        if self._block.schools is None:
            return inner
        outer = self._block.to_subjects(stacks.transpose(self._outer))
        root = np.zeros((own + len(outer), own + len(outer), outer.shape[-1]))
        root[:own, :own], root[own:, own:] = inner, outer
        root[:own, own:] = -stacks.product(self._link, outer)
        return root


def _inverse_times(root: Floats, x: Floats) -> Floats:
    return stacks.apply(stacks.transpose(root), stacks.apply(root, x))


class Integrand:
    """The log of the joint density of one block's outcomes and effects, at given parameters."""

    def __init__(
        self, block: Block, family: Family, fixed: Floats, loading: Floats, psi: Floats, own: int
    ) -> None:
        self.block, self.family, self.psi, self.own = block, family, psi, own
        self.base = fixed @ block.x + block.offset  # (K, rows)
        self.a = (
            loading.swapaxes(1, 2) @ block.z
        )  # (K, D, rows): the derivative of η in the effects
        # A school's prior is shared out among its subjects.
        self.prior = np.ones((self.a.shape[1], len(block.sizes)))
        if block.schools is not None:
            self.prior[own:] /= block.to_subjects(block.by_top(np.ones(len(block.sizes))))

    def pull(self, by_eta: Floats) -> Floats:
        """(D, subjects): a gradient in η as one in the effects."""
        return self.block.by_subject(np.einsum("kdn,kn->dn", self.a, by_eta))


class Place:
    """The integrand at some effects (D, subjects)."""

    def __init__(self, integrand: Integrand, effects: Floats) -> None:
        block, a = integrand.block, integrand.a
        self.integrand, self.effects, self.by_row = integrand, effects, block.to_rows(effects)
        self.eta = integrand.base + stacks.apply(a, self.by_row)
        terms = integrand.family.terms(
            block.outcome, self.eta, integrand.psi, 3 if len(effects) else 1
        )
        k, n = self.eta.shape
        self.slopes = [x.reshape(*[k] * order, n) for order, x in enumerate(terms.eta)]
        self.psi_slopes = terms.psi
        penalty = (integrand.prior * effects**2).sum(axis=0) / 2
        self.value = block.by_top(block.by_subject(self.slopes[0]) - penalty)

    @cached_property
    def gradient(self) -> Floats:
        return self.integrand.pull(self.slopes[1]) - self.integrand.prior * self.effects

    @cached_property
    def bent(self) -> Floats:
        """(K, D, rows): the second derivative in η, times `a`."""
        return stacks.product(self.slopes[2], self.integrand.a)

    @cached_property
    def curvature(self) -> Curvature:
        block, a = self.integrand.block, self.integrand.a
        gram = np.empty((a.shape[1], *self.effects.shape))
        for j in range(len(gram)):
            column = block.by_subject(np.einsum("kn,kdn->dn", a[:, j], self.bent[:, j:]))
            gram[j:, j] = gram[j, j:] = -column
        return Curvature(block, gram, self.integrand.own)


def find_mode(integrand: Integrand, start: Floats) -> Place | None:
    """By Newton's method, with each group's step shortened until its integrand rises."""
    block, place = integrand.block, Place(integrand, start)
    if not len(start):
        return place
    if (lost := ~(place.value > -1e100)).any():
        place = Place(integrand, np.where(block.to_subjects(lost), 0.0, start))
    last = np.inf
    for _ in range(_MAX_STEPS):
        step = place.curvature.solve(place.gradient)
        distances = block.by_top((step * place.gradient).sum(axis=0))
        if not (distance := distances.max()) > _THERE or last / 2 < distance < _SAFE:
            break  # it is there, or only rounding is left
        floor = np.where(distances < _SAFE, -1e100, place.value - 1e-8 * np.abs(place.value))
        for _ in range(_MAX_HALVINGS):
            trial = Place(integrand, place.effects + step)
            if (rises := trial.value >= floor).all():
                break
            step *= block.to_subjects(np.where(rises, 1.0, 0.3))
        else:
            return None
        place, last = trial, distance
        if distance < _NEAR:
            break
    return place if distance < _SAFE and (place.value > -1e100).all() else None
