"""Fit a design with latent variables, and keep what outlasts its rows."""

from dataclasses import dataclass

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.latent.coordinates import Coordinates
from hlmgrowth.engine.latent.data import LatentData
from hlmgrowth.engine.latent.fit import LatentObjective, Optimum
from hlmgrowth.engine.latent.identification import unidentified
from hlmgrowth.errors import SpecificationError
from hlmgrowth.kinds.latent.design import LatentDesign
from hlmgrowth.kinds.latent.naming import name_parameter
from hlmgrowth.kinds.nested.heterogeneity import variance_root


@dataclass(frozen=True, eq=False)
class LatentSolution:
    """The estimates, and what they say of each subject."""

    packed: Floats
    root: Floats  # of the covariance of `packed`
    history: Floats
    trouble: str | None
    tau_root: Floats  # (q, rank)
    psi_rank: int
    effects: Floats  # (q, m)
    effects_se: Floats  # (q, m)
    sampling_variances: Floats  # (q, m): of the subjects' own estimates, or NaN without one
    trait_scores: Floats  # (L, m)
    outcome_scores: Floats | None  # (N,); None after remove_data()


def require_identified(design: LatentDesign, data: LatentData, coordinates: Coordinates) -> None:
    """Refuse a model that is not identified, naming the parameters and the likely cause."""
    places = unidentified(data, coordinates)
    if not len(places):
        return
    parameters = [name_parameter(design, coordinates.free[place]) for place in places]
    of_indicators = {x.of[0] for x in parameters if x.part == "indicator"}
    weak = [name for name, listed in design.latent.items() if of_indicators & set(listed)]
    if weak and len(design.latent[weak[0]]) == 2:
        cause = (
            f"{weak[0]!r} has only two indicators, which are enough only if they are measured "
            "together and it is related to something else in the model. Add a third."
        )
    elif weak:
        cause = (
            f"Too few indicators of {weak[0]!r} are ever measured together. Leave out those that "
            "are not."
        )
    elif any(x.part == "tau" for x in parameters):
        cause = (
            "The subjects have too few distinct occasions for so many random coefficients. Name "
            "fewer in random=."
        )
    else:
        cause = "Too few subjects have the indicators. Use fewer predictors."
    names = listing(list(dict.fromkeys(x.name for x in parameters)))
    raise SpecificationError(
        f"The model is not identified: other values of {names} would fit exactly as well. {cause}"
    )


def solution_at(objective: LatentObjective, optimum: Optimum) -> LatentSolution:
    """Work out the estimates and the subjects' scores where the search ended."""
    coordinates = objective.coordinates
    standard = coordinates.standard(optimum.x)
    evaluation = objective.at(standard)
    basis = coordinates.basis
    q = len(basis)
    posterior = einsum("ai,ijm,aj->am", basis, evaluation.covariances[:q, :q], basis)
    own_root = np.tensordot(basis, variance_root(evaluation.information[:q, :q]), 1)
    tau_root = _factor_of(coordinates, optimum.x, "tau")
    return LatentSolution(
        packed=coordinates.packed(standard),
        root=optimum.packed_root(coordinates),
        history=optimum.history,
        trouble=optimum.trouble,
        tau_root=basis @ tau_root,
        psi_rank=_factor_of(coordinates, optimum.x, "psi").shape[1],
        effects=basis @ evaluation.effects[:q],
        effects_se=np.sqrt(np.maximum(posterior, 0)),
        sampling_variances=stacks.diagonal(stacks.gram(own_root)).copy(),
        trait_scores=evaluation.trait_scores,
        outcome_scores=evaluation.outcome_scores,
    )


def _factor_of(coordinates: Coordinates, search: Floats, field: str) -> Floats:
    """Return a root of the working T or of Ψ, without the columns that are zero."""
    matrix = getattr(coordinates.parameters(coordinates.standard(search)), field)
    cones = [x for x in coordinates.cones if coordinates.free[x.span.start].field == field]
    factor = np.zeros_like(matrix)
    for cone in cones:
        first = coordinates.free[cone.span.start].place[0]
        factor[first : first + cone.size, first : first + cone.size] = cone.lower(search)
    lengths = np.linalg.norm(factor, axis=1)
    factor *= (np.sqrt(np.diag(matrix)) / np.where(lengths > 0, lengths, 1))[:, None]
    return factor[:, factor.any(axis=0)]
