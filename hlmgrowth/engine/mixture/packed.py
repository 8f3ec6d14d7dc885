"""The parameters as they are reported, and the likelihood as a function of them."""

import numpy as np

from hlmgrowth.engine.arrays import Floats, complex_step, einsum
from hlmgrowth.engine.gaussian.posed import Posed
from hlmgrowth.engine.mixture.coordinates import Parameters
from hlmgrowth.engine.mixture.objective import MixtureObjective
from hlmgrowth.engine.mixture.problem import MixtureProblem
from hlmgrowth.engine.mixture.shape import Shape
from hlmgrowth.engine.symmetric import psd_root
from hlmgrowth.engine.triangles import lower_root

_STEP = 1e-4  # of differences of the score, in working units


def pack(shape: Shape, linear: Posed, parameters: Parameters) -> Floats:
    """List the effects, each T's elements, each σ², the level-1 parameters and the logits."""
    roots = parameters.tau_roots[: shape.n_taus]
    tails = np.array(
        [linear.tail(np.append(parameters.alpha, np.log(sigma2))) for sigma2 in parameters.sigma2]
    )
    parts = [
        parameters.effects[:, ~shape.common],
        parameters.effects[0, shape.common],
        (roots @ roots.swapaxes(1, 2))[:, *shape.elements],
        tails[: shape.n_variances, 0],
        tails[0, 1:],
        parameters.logits[1:],
    ]
    return np.concatenate([part.ravel() for part in parts])


def unpack(shape: Shape, linear: Posed, packed: Floats) -> Parameters | None:
    """Read a packed vector, or return None if it is outside the parameter space."""
    n_classes, q = shape.n_classes, shape.n_random
    first_logit = len(packed) - (n_classes - 1) * shape.n_membership
    level1 = packed[shape.variance_span.stop : first_logit]
    tails = [linear.read_tail(np.append(sigma2, level1)) for sigma2 in packed[shape.variance_span]]
    read = [tail for tail in tails if tail is not None and 0 < tail[1] < np.inf]
    if len(read) < len(tails) or not np.isfinite(packed).all():
        return None
    rows, columns = shape.elements
    taus = np.zeros((shape.n_taus, q, q))
    taus[:, rows, columns] = packed[shape.tau_span].reshape(shape.n_taus, len(rows))
    taus[:, columns, rows] = taus[:, rows, columns]
    roots = [_root(tau, shape.diagonal) for tau in taus]
    if any(root is None for root in roots):
        return None
    logits = np.append(np.zeros(shape.n_membership), packed[first_logit:])
    return Parameters(
        packed[shape.effect_places],
        np.broadcast_to(np.array(roots), (n_classes, q, q)),
        np.broadcast_to([sigma2 for _, sigma2 in read], n_classes),
        logits.reshape(n_classes, shape.n_membership),
        read[0][0],
    )


def _root(tau: Floats, diagonal: bool) -> Floats | None:
    """Return a lower triangular root, or None if T is not positive semidefinite."""
    if (np.diag(tau) < 0).any():
        return None
    sds = np.sqrt(np.diag(tau))
    if diagonal or not len(tau):
        return np.diag(sds)
    units = np.where(sds > 0, sds, 1.0)
    correlations = tau / np.outer(units, units)
    if np.linalg.eigvalsh(correlations)[0] < -1e-8:
        return None
    return lower_root(units[:, None] * psd_root(correlations))


def packed_jacobian(problem: MixtureProblem, vector: Floats) -> Floats:
    """Return the derivatives of the packed parameters (in rows) in the search vector and α."""
    shape = problem.shape

    def packed(at: Floats) -> Floats:
        parameters = problem.coordinates.parameters(shape, at[: shape.size], at[shape.size :])
        return pack(shape, problem.linear, parameters)

    return complex_step(packed, vector).T


class PackedLikelihood:
    """The likelihood at some parameters, differentiated in the packed vector."""

    def __init__(self, problem: MixtureProblem, parameters: Parameters) -> None:
        self._problem = problem
        self._objective = MixtureObjective(problem)
        x = problem.coordinates.search_vector(problem.shape, parameters)
        self._vector = np.concatenate([x, parameters.alpha])
        self.value = self._objective.evaluate(self._vector).llf

    @property
    def interior(self) -> bool:
        """Whether every T is far enough from singular for the derivatives to exist."""
        roots = self._problem.shape.split(self._vector[None]).roots
        return bool((np.abs(einsum("bkii->bki", roots)) > 1e-6).all())

    def _score_at(self, vector: Floats) -> Floats:
        jacobian = packed_jacobian(self._problem, vector)
        return np.linalg.solve(jacobian.T, self._objective.evaluate(vector).gradient)

    def score(self) -> Floats:
        return self._score_at(self._vector)

    def hessian(self) -> Floats:
        """Return the second derivatives, by differences of the score."""
        here = self._vector
        steps = _STEP * np.eye(len(here))
        changes = np.array([self._score_at(here + h) - self._score_at(here - h) for h in steps])
        matrix = np.linalg.solve(packed_jacobian(self._problem, here).T, changes / (2 * _STEP))
        return (matrix + matrix.T) / 2
