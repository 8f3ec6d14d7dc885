"""The reduced data and the estimates as plain state."""

from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.gaussian.solution import Information, Solution
from hlmgrowth.formula.design import Design
from hlmgrowth.inference.base import Inference
from hlmgrowth.inference.methods import Choices
from hlmgrowth.inference.sandwich import Clusters
from hlmgrowth.sampling.replication import Method
from hlmgrowth.storage import State

_REDUCTION = ("scale", "z", "projected", "remainder", "sizes")
_INFORMATION = ("score", "expected", "observed", "fixed_slopes", "cross")
_FIT = ("params", "cov_root", "factors", "alpha", "flat", "sigma2", "llf", "reml", "method")
_SEARCH = ("converged", "gain", "zero_sigma2", "history")


def _dump(source: object, keys: tuple[str, ...]) -> State:
    return {key: getattr(source, key) for key in keys}


def dump_reduction(reduction: Reduction) -> State:
    return _dump(reduction, _REDUCTION)


def load_reduction(state: State, design: Design) -> Reduction:
    return Reduction(design.layout, design.level2_values, **state)


def dump_results(inference: Inference, choices: Choices) -> State:
    """What can only be computed from the rows is saved if they are not."""
    solution, clusters = inference.solution, choices.clusters
    state = {
        "fit": _dump(solution.fit, _FIT + _SEARCH),
        "ddf": choices.ddf,
        "cov_type": choices.cov_type,
        "clusters": None if clusters is None else {"name": clusters.name, "codes": clusters.codes},
    }
    if choices.survey is not None:
        state["survey"] = choices.survey._asdict()
    if inference.design.held is None or choices.survey is not None:
        state["inference"] = inference.state()
    if solution.kept is not None:
        state["whitened"] = dump_reduction(solution.kept[0])
        state["information"] = _dump(solution.kept[1], _INFORMATION)
    return state


def load_results(state: State, design: Design, problem: Problem) -> tuple[Solution, Choices]:
    kept = None
    if "whitened" in state:
        kept = load_reduction(state["whitened"], design), Information(**state["information"])
    clusters = state["clusters"] and Clusters(**state["clusters"])
    solution = Solution(problem, Fit(space=problem.space, **state["fit"]), kept)
    return solution, Choices(
        state["ddf"],
        state["cov_type"],
        clusters,
        Method(**state["survey"]) if "survey" in state else None,
    )
