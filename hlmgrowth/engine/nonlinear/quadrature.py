"""Each subject's marginal likelihood and its exact gradient, on a grid of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.nonlinear.blocks import Block, cut_into_blocks
from hlmgrowth.engine.nonlinear.curve import zero_for_undefined
from hlmgrowth.engine.nonlinear.frames import Frames, Placement
from hlmgrowth.engine.nonlinear.integrand import Integrand
from hlmgrowth.engine.nonlinear.nodes import count_nodes, place_nodes
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem

_LEAST_VARIANCE = 0.1  # of the present grid's. A grid that is too wide sees no variance at all


class Integral(NamedTuple):
    """What the quadrature gives for each subject. It is zero for one that was left out."""

    values: Floats  # (m,): the log-likelihoods
    scores: Floats  # (local, m), if they were asked for
    centre: Floats  # (d, m): the posterior mean of the nonlinear standard effects
    covariance: Floats  # (d, d, m)


class WeighedNodes(NamedTuple):
    """A block's nodes, with their posterior probabilities."""

    subjects: Ints
    effects: Floats  # (d, m, nodes)
    integrand: Integrand
    values: Floats  # (m,)
    shares: Floats  # (m, nodes)

    def mean(self, by_cell: Floats) -> Floats:
        """Average values (..., cells) over each subject's posterior, to (..., m)."""
        by_node = by_cell.reshape(*by_cell.shape[:-1], *self.shares.shape)
        return einsum("...mk,mk->...m", by_node, self.shares)

    def mean_product(self, left: Floats, right: Floats) -> Floats:
        """Average the outer products of (i, m, nodes) and (j, m, nodes), to (i, j, m)."""
        return einsum("imk,jmk->ijm", left, right * self.shares)


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A rule for every subject's integral: where its nodes lie, and how many it has."""

    problem: NonlinearProblem
    frames: Frames
    points: Ints  # (m,): for each dimension. A subject with none is left out

    @cached_property
    def _blocks(self) -> list[tuple[int, Block]]:
        blocks = []
        for points in np.unique(self.points[self.points > 0]).tolist():
            subjects = np.flatnonzero(self.points == points)
            width = count_nodes(self.problem, points)
            blocks += [(points, x) for x in cut_into_blocks(self.problem, subjects, width)]
        return blocks

    @property
    def work(self) -> int:
        """The number of times that one integral evaluates the curve."""
        rows = np.bincount(self.points, self.problem.subjects.sizes)
        grids = [points for points in np.flatnonzero(rows).tolist() if points]
        return sum(int(rows[points]) * count_nodes(self.problem, points) for points in grids)

    def place(self, local: Local) -> Placement:
        return Placement(self.problem, self.frames, local)

    def weighed_nodes(self, local: Local, placement: Placement | None) -> Iterator[WeighedNodes]:
        """Evaluate the integrand block by block. An exact integral needs no placement."""
        effects: Floats
        logs: Floats
        for points, block in self._blocks:
            if placement is None:
                effects = np.empty((0, len(block.subjects), 1))
                logs = np.zeros((len(block.subjects), 1))
            else:
                centre = placement.centre[:, block.subjects]
                root = placement.root[:, :, block.subjects]
                effects, logs = place_nodes(self.problem, block, local, centre, root, points)
            integrand = Integrand(self.problem, block, local, effects)
            heights = logs + integrand.value.reshape(logs.shape)
            peaks = heights.max(axis=1)
            shares = np.exp(heights - peaks[:, None])
            totals = shares.sum(axis=1)
            shares /= totals[:, None]
            yield WeighedNodes(block.subjects, effects, integrand, peaks + np.log(totals), shares)

    def integrate(self, local: Local, with_scores: bool = True) -> Integral:
        problem = self.problem
        d, m = problem.n_integrated, problem.n_subjects
        placement = self.place(local) if d else None
        values = np.zeros(m)
        centre = np.zeros((d, m))
        covariance = np.zeros((d, d, m))
        sums = _ScoreSums(problem, local)
        for nodes in self.weighed_nodes(local, placement):
            values[nodes.subjects] = nodes.values
            means = einsum("imk,mk->im", nodes.effects, nodes.shares)
            deviations = nodes.effects - means[:, :, None]
            centre[:, nodes.subjects] = means
            covariance[:, :, nodes.subjects] = nodes.mean_product(deviations, deviations)
            if with_scores:
                sums.add(nodes)
        scores = sums.scores(placement, centre, covariance) if with_scores else np.empty((0, m))
        return Integral(values, scores, centre, covariance)

    def centred_on(self, local: Local, integral: Integral) -> Self:
        """Move the nodes to the posterior moments that an integral at these parameters found."""
        if not self.problem.n_integrated:
            return self
        placement = self.place(local)
        floor = _LEAST_VARIANCE * stacks.gram(placement.root)
        covariance = (1 - _LEAST_VARIANCE) * integral.covariance + floor
        centre = np.where(self.points > 0, integral.centre, np.nan)
        return replace(self, frames=placement.frames_on(centre, covariance))


class _ScoreSums:
    """The posterior means from which each subject's score follows."""

    def __init__(self, problem: NonlinearProblem, local: Local) -> None:
        q, m = len(problem.random), problem.n_subjects
        self._problem = problem
        self._lower = local.lower
        self._by_mean = np.zeros_like(local.means)
        self._by_root = np.zeros((q, q, m))
        self._by_variance = np.zeros((1 + len(local.alpha) + (problem.power is None), m))

    def add(self, nodes: WeighedNodes) -> None:
        d = len(nodes.effects)
        slopes = nodes.integrand.slopes()
        by_coefficient, by_root, by_variance = map(zero_for_undefined, slopes)
        by_random = by_coefficient[self._problem.varying].reshape(-1, *nodes.shares.shape)
        self._by_mean[:, nodes.subjects] = nodes.mean(by_coefficient)
        self._by_root[:, :d, nodes.subjects] = nodes.mean_product(by_random, nodes.effects)
        self._by_root[d:, d:, nodes.subjects] = nodes.mean(by_root)
        self._by_variance[:, nodes.subjects] = nodes.mean(by_variance)

    def scores(self, placement: Placement | None, centre: Floats, covariance: Floats) -> Floats:
        problem = self._problem
        if placement is not None:
            columns = self._lower[:, : len(centre)]
            slope = columns.T @ self._by_mean[problem.varying] - centre
            moment = np.tensordot(columns.T, self._by_root[:, : len(centre)], 1)
            moment -= covariance + centre[:, None] * centre
            by_mean, by_root = placement.slopes(slope, moment)
            self._by_mean[problem.varying] += by_mean
            self._by_root += by_root
        return np.vstack([self._by_mean, self._by_root[problem.free_elements], self._by_variance])
