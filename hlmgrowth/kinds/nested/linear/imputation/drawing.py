"""Draw the missing outcomes given the observed ones and some draws of the parameters."""

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, Ints, einsum
from hlmgrowth.kinds.nested.linear.imputation.errors import Conditional, arrange
from hlmgrowth.kinds.nested.linear.imputation.parameters import Draws
from hlmgrowth.kinds.nested.linear.imputation.rows import CodedRows
from hlmgrowth.structures.error_structure import ErrorStructure


class OutcomeSampler:
    """Draws first the random effects, from the top level down, and then the level-1 errors."""

    def __init__(
        self, structure: ErrorStructure | None, rows: CodedRows, units: list[Ints], observed: Bools
    ) -> None:
        self._structure = structure
        self._rows = rows
        self._units = units
        self._observed = observed
        coordinates = np.empty(0) if rows.errors is None else rows.errors.coordinates
        self.errors = arrange(structure, coordinates, units[0], observed)
        # A draw takes a normal for each missing row, and for each random effect of each unit.
        effects = zip(rows.random, units, strict=True)
        self._counts = [int((~observed).sum()), *(len(z) * (codes[-1] + 1) for z, codes in effects)]
        self.n_normals = sum(self._counts)
        width = sum(map(len, rows.random)) + 1
        self.cells = self.errors.cells + len(observed) * width**2

    def draw(self, draws: Draws, residuals: Floats, normals: Floats) -> Floats:
        """Complete the residuals (D, N) from the fixed part, given normals (D, n_normals)."""
        for_rows, *for_effects = np.split(normals, np.cumsum(self._counts)[:-1], axis=1)
        sd = self._level1_sd(draws)
        errors = self.errors.given(draws.alpha)
        scaled = residuals / sd
        random_part: Floats = np.zeros(1)
        if any(map(len, self._rows.random)):
            ratio = (draws.sigma[:, None] / sd)[..., None]
            loadings: list[Floats] = [x * ratio for x in self._loadings(draws)]
            random_part = self._random_part(errors, loadings, scaled, for_effects)
        by_row = np.zeros_like(scaled)
        by_row[:, ~self._observed] = for_rows
        return sd * (random_part + errors.complete(scaled - random_part, by_row))

    def _level1_sd(self, draws: Draws) -> Floats:
        """Return each row's level-1 standard deviation (D, N), or one (D, 1) for all."""
        rows = self._rows.errors
        if self._structure is None or rows is None:
            return draws.sigma[:, None]
        logs = np.array([rows.log_variance(self._structure, alpha) for alpha in draws.alpha])
        return draws.sigma[:, None] * np.exp(logs / 2)

    def _loadings(self, draws: Draws) -> list[Floats]:
        """Return for each level the rows' loadings (D, N, q) on standard normal effects, over σ."""
        of_subjects, *of_schools = self._rows.random
        loadings = np.empty((len(draws.sigma), *of_subjects.T.shape))
        for arm in np.unique(self._rows.arms):
            members = self._rows.arms == arm
            loadings[:, members] = of_subjects.T[members] @ draws.roots[arm]
        return [loadings, *(z.T @ draws.roots[-1] for z in of_schools)]

    def _random_part(
        self, errors: Conditional, loadings: list[Floats], scaled: Floats, normals: list[Floats]
    ) -> Floats:
        """Draw each row's random part (D, N) from the posterior of the effects.

        With whitened columns [A B r] for the subjects' effects, the schools' and the residuals, a
        subject's effects have the precision I + A'A. Absorbing them leaves the schools' equations.
        """
        subjects = self._units[0]
        white = errors.whiten(np.concatenate([*loadings, scaled[..., None]], axis=2))
        sums = _sums_by_unit(white[..., :, None] * white[..., None, :-1], subjects)
        q = loadings[0].shape[2]
        whitener = _posterior_whitener(sums[..., :q, :q])
        absorbed = sums[..., q:, :q] @ whitener.swapaxes(2, 3)  # [B r]'A, for effects made white
        evidence: Floats = absorbed[..., -1, :]
        part: Floats = np.zeros(scaled.shape)
        if len(loadings) > 1:
            schools = self._units[1]
            school_of_subject = schools[_first_rows(subjects)]
            links = absorbed[..., :-1, :]
            left: Floats = sums[..., q:, q:] - absorbed @ links.swapaxes(2, 3)
            left = _sums_by_unit(left, school_of_subject)
            school_whitener = _posterior_whitener(left[..., :-1, :])
            school_evidence = einsum("dsij,dsj->dsi", school_whitener, left[..., -1, :])
            effects = _effects(school_whitener, school_evidence, normals[1])
            part += einsum("dnq,dnq->dn", loadings[1], effects[:, schools])
            evidence = evidence - einsum("dmij,dmi->dmj", links, effects[:, school_of_subject])
        effects = _effects(whitener, evidence, normals[0])
        return part + einsum("dnq,dnq->dn", loadings[0], effects[:, subjects])


def _first_rows(units: Ints) -> Ints:
    return np.flatnonzero(np.diff(units, prepend=-1))


def _sums_by_unit(values: Floats, units: Ints) -> Floats:
    """Sum values (D, rows, ...) over each unit's rows, which are together."""
    return np.add.reduceat(values, _first_rows(units), axis=1)


def _posterior_whitener(precision: Floats) -> Floats:
    """Return L⁻¹, where LL' is the identity of the prior plus the data's precision (..., q, q)."""
    return np.linalg.inv(np.linalg.cholesky(precision + np.eye(precision.shape[-1])))


def _effects(whitener: Floats, evidence: Floats, normals: Floats) -> Floats:
    """Return effects (D, units, q) that are L⁻ᵀ times the whitened evidence plus noise."""
    return einsum("duij,dui->duj", whitener, evidence + normals.reshape(evidence.shape))
