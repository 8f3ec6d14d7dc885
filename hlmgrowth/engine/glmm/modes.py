"""The mode of each top-level group's standardized effects, and the curvature there.

A subject's D effects are its own and then a copy of its school's. The school's curvature is an
arrow, so it is factorized a subject at a time.
"""

from copy import copy
from functools import cached_property

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.glmm.family import Family
from hlmgrowth.engine.glmm.problem import Block

_MAX_STEPS = 200
_MAX_HALVINGS = 40
# Squared lengths of Newton's step, in SDs: it needs no check, it is the last, or it is not needed.
_SAFE = 1e-4
_NEAR = 1e-11
_THERE = 1e-22


class Curvature:
    """The factorized curvature of each top-level group's log integrand.

    It is I plus `gram` (D, D, subjects), whose first `n_subject` effects are the subject's.
    """

    def __init__(self, block: Block, gram: Floats, n_subject: int) -> None:
        self._block = block
        self._n_subject = n_subject
        self._inner, log_det = stacks.ridge_root(gram[:n_subject, :n_subject])
        self.log_det = block.by_top(log_det)
        if block.schools is not None:
            half = stacks.product(self._inner, gram[:n_subject, n_subject:])
            self._link = stacks.product(stacks.transpose(self._inner), half)
            left = gram[n_subject:, n_subject:] - stacks.product(stacks.transpose(half), half)
            self._outer, log_det = stacks.ridge_root(block.by_top(left))
            self.log_det = self.log_det + log_det

    def solve(self, gradient: Floats) -> Floats:
        """Return Newton's step (D, subjects), from each subject's part of the gradient."""
        block = self._block
        subject_part = gradient[: self._n_subject]
        step = _inverse_times(self._inner, subject_part)
        if block.schools is None:
            return step
        left = gradient[self._n_subject :] - stacks.apply(
            stacks.transpose(self._link), subject_part
        )
        shared = block.to_subjects(_inverse_times(self._outer, block.by_top(left)))
        return np.vstack([step - stacks.apply(self._link, shared), shared])

    @cached_property
    def root(self) -> Floats:
        """An upper root (D, D, subjects) of the inverse's block for each subject and its school."""
        inner = stacks.transpose(self._inner)
        n_subject = self._n_subject
        if self._block.schools is None:
            return inner
        outer = self._block.to_subjects(stacks.transpose(self._outer))
        root = np.zeros((n_subject + len(outer), n_subject + len(outer), outer.shape[-1]))
        root[:n_subject, :n_subject] = inner
        root[n_subject:, n_subject:] = outer
        root[:n_subject, n_subject:] = -stacks.product(self._link, outer)
        return root


def _inverse_times(root: Floats, x: Floats) -> Floats:
    return stacks.apply(stacks.transpose(root), stacks.apply(root, x))


class Integrand:
    """The log of the joint density of one block's outcomes and effects, at given parameters."""

    def __init__(
        self,
        block: Block,
        family: Family,
        fixed: Floats,
        loading: Floats,
        psi: Floats,
        n_subject: int,
    ) -> None:
        self.block = block
        self.family = family
        self.psi = psi
        self.n_subject = n_subject
        self.base = fixed @ block.x + block.offset  # (K, rows)
        # (K, D, rows): the derivative of η in the effects
        self.a = loading.swapaxes(1, 2) @ block.z
        # A school's prior is shared out among its subjects.
        self.prior = np.ones((self.a.shape[1], len(block.sizes)))
        if block.schools is not None:
            self.prior[n_subject:] /= block.to_subjects(block.by_top(np.ones(len(block.sizes))))

    def given_school(self, subjects: Block, effects: Floats) -> "Integrand":
        """Return the two-level integrand that is left once the schools' effects are known.

        `subjects` is the block without its schools, and `effects` has a copy for each subject.
        """
        q = self.n_subject
        given = copy(self)
        given.block = subjects
        given.base = self.base + stacks.apply(self.a[:, q:], subjects.to_rows(effects))
        given.a = self.a[:, :q]
        given.prior = self.prior[:q]
        return given

    def shifted(self, change: Floats) -> "Integrand":
        """Return the integrand with `change` (K, rows) added to η."""
        shifted = copy(self)
        shifted.base = self.base + change
        return shifted

    def pull(self, by_eta: Floats) -> Floats:
        """Turn a gradient (K, rows) in η into one (D, subjects) in the effects."""
        return self.block.by_subject(einsum("kdn,kn->dn", self.a, by_eta))


class Place:
    """The integrand at some effects (D, subjects)."""

    def __init__(self, integrand: Integrand, effects: Floats) -> None:
        block = integrand.block
        a = integrand.a
        self.integrand = integrand
        self.effects = effects
        self.by_row = block.to_rows(effects)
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
        """Each subject's part (D, subjects) of the gradient in the effects."""
        return self.integrand.pull(self.slopes[1]) - self.integrand.prior * self.effects

    @cached_property
    def bent(self) -> Floats:
        """The second derivative in η times `a`, as (K, D, rows)."""
        return stacks.product(self.slopes[2], self.integrand.a)

    @cached_property
    def curvature(self) -> Curvature:
        """The curvature of each group's log-integrand at these effects."""
        block = self.integrand.block
        a = self.integrand.a
        gram = np.empty((a.shape[1], *self.effects.shape))
        for j in range(len(gram)):
            column = block.by_subject(einsum("kn,kdn->dn", a[:, j], self.bent[:, j:]))
            gram[j:, j] = -column
            gram[j, j:] = gram[j:, j]
        return Curvature(block, gram, self.integrand.n_subject)


def find_mode(integrand: Integrand, start: Floats) -> Place | None:
    """Return the integrand at its mode, or None if that is not found."""
    return climb_to_mode(Place(integrand, start))


def climb_to_mode(place: Place) -> Place | None:
    """Go from this place to its integrand's mode, or return None if that is not found.

    This is Newton's method, with each group's step shortened until its integrand rises.
    """
    integrand, start = place.integrand, place.effects
    block = integrand.block
    if not len(start):
        return place
    lost = ~(place.value > -1e100)
    if lost.any():
        place = Place(integrand, np.where(block.to_subjects(lost), 0.0, start))
    last = np.inf
    for _ in range(_MAX_STEPS):
        step = place.curvature.solve(place.gradient)
        distances = block.by_top((step * place.gradient).sum(axis=0))
        distance = distances.max()
        if not distance > _THERE or last / 2 < distance < _SAFE:
            break  # it is there, or only rounding is left
        floor = np.where(distances < _SAFE, -1e100, place.value - 1e-8 * np.abs(place.value))
        for _ in range(_MAX_HALVINGS):
            trial = Place(integrand, place.effects + step)
            rises = trial.value >= floor
            if rises.all():
                break
            step *= block.to_subjects(np.where(rises, 1.0, 0.3))
        else:
            return None
        place = trial
        last = distance
        if distance < _NEAR:
            break
    return place if distance < _SAFE and (place.value > -1e100).all() else None
