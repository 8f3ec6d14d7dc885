"""The reduced data and the estimates as plain state."""

from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.formula.design import Design
from hlmgrowth.storage import State


def dump_reduction(reduction: Reduction) -> State:
    return {
        "scale": reduction.scale,
        "z": reduction.z,
        "projected": reduction.projected,
        "remainder": reduction.remainder,
        "sizes": reduction.sizes,
    }


def load_reduction(state: State, design: Design) -> Reduction:
    arrays = (state[key] for key in ("scale", "z", "projected", "remainder", "sizes"))
    return Reduction(design.layout, design.level2_values, *arrays)


def dump_fit(fit: Fit) -> State:
    return {
        "params": fit.params,
        "cov_root": fit.cov_root,
        "factor": fit.factor,
        "sigma2": fit.sigma2,
        "llf": fit.llf,
        "reml": fit.reml,
        "method": fit.method,
        "converged": fit.converged,
        "gain": fit.gain,
        "zero_sigma2": fit.zero_sigma2,
        "history": fit.history,
    }


def load_fit(state: State, reduction: Reduction) -> Fit:
    return Fit(
        params=state["params"],
        cov_root=state["cov_root"],
        basis=reduction.basis,
        factor=state["factor"],
        sigma2=state["sigma2"],
        llf=state["llf"],
        reml=state["reml"],
        method=state["method"],
        converged=state["converged"],
        gain=state["gain"],
        zero_sigma2=state["zero_sigma2"],
        history=state["history"],
    )
