"""Fisher scoring on Ψ, for b replicates at once."""

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats
from hlmgrowth.engine.gaussian.derivatives import Derivatives, differentiate, differentiate_roughly
from hlmgrowth.engine.gaussian.likelihood import Blocks, Point, evaluate
from hlmgrowth.engine.gaussian.scoring import propose
from hlmgrowth.engine.gaussian.search import Search, rounding_error
from hlmgrowth.engine.symmetric import compose

MAXITER = 200
_SUFFICIENT_RISE = 0.1  # as a share of the predicted gain
_SHORTEST_STEP = 2.0**-30
# Near the optimum, scoring that cuts the gain by less than this hands over to Newton's method.
_CRAWLING = 1e-3
_NEAR = 1.0
_LONGEST_STEP = 256.0
_LARGE = 1000  # groups for each fixed effect


def fisher_scoring(
    blocks: Blocks,
    point: Point,
    reml: bool,
    maxiter: int,
    tol: float,
    derivatives: Derivatives | None = None,
) -> Search:
    """Climb from `point`, whose `derivatives` may be known already.

    Each round evaluates one trial for every unfinished replicate: a full step after a success,
    half the last one after a failure. The step that follows convergence is taken too, because
    it is the one that lands exactly on a boundary. Along a curved boundary the quadratic model
    can be far too cautious, so a step that rose almost linearly is followed by a longer one.
    """
    search = Search.starting_at(point)
    b = len(search.llf)
    target, length, stride = search.psi.copy(), np.ones(b), np.ones(b)
    resolution, steps, newton = np.zeros(b), np.zeros(b, int), np.zeros(b, bool)
    active = np.arange(b)
    large = blocks.z.shape[-1] > _LARGE * (blocks.n_fixed + 1)
    moved = np.isfinite(search.llf)
    going = moved.copy()
    while True:
        fresh = moved & going
        if fresh.any():
            which = active[fresh]
            if derivatives is None or not fresh.all():
                derive = differentiate_roughly if large and not newton.any() else differentiate
                derivatives = derive(blocks.take(which), point.take(fresh), reml)
            proposal = propose(search.psi[which], derivatives, newton[which])
            crawling = proposal.gain > _CRAWLING * search.gain[which]
            newton[which] |= crawling & (proposal.gain < _NEAR)
            target[which], resolution[which] = proposal.psi, proposal.resolution
            done = search.judge(which, proposal.gain, proposal.resolution, tol)
            length[which] = np.where(done, 1.0, stride[which])
            if large:  # where the last step costs a pass over the groups, and gains nothing
                going[fresh] = ~(done & _well_inside(search.psi[which], proposal.psi))
        active = active[going & (steps[active] < maxiter)]
        if not len(active):
            return search
        remaining = blocks.take(active)
        trial = _between(search.psi[active], target[active], length[active])
        point, derivatives = evaluate(remaining, trial, reml), None
        slack = rounding_error(remaining, search.llf[active]) + resolution[active]
        last, gain, share = search.converged[active], search.gain[active], length[active]
        rise = point.llf - search.llf[active]
        moved = rise >= np.where(last, -tol, _SUFFICIENT_RISE * np.minimum(share, 1) * gain) - slack
        search.move(active, point, moved)
        stride[active] = 1.0
        if (timid := newton[active] & (share == 1) & (gain > slack) & (rise > 1.5 * gain)).any():
            # The top of the parabola that starts with slope 2·gain and has this rise.
            bend = np.maximum(2 - rise[timid] / gain[timid], 1 / _LONGEST_STEP)
            stride[active[timid]] = 2 ** np.floor(-np.log2(bend))
        steps[active] += moved
        length[active] /= 2
        going = ~last & (moved | (length[active] > _SHORTEST_STEP))
        going &= ~blocks.runaway(search.psi[active])


def _well_inside(psi: Floats, target: Floats) -> Bools:
    """Whether no eigenvalue is about to vanish, and the step changes no digit that is printed."""
    step = np.abs(target - psi).max(axis=(1, 2))
    return step < 1e-6 * np.linalg.eigvalsh(psi)[:, 0]


def _between(start: Floats, end: Floats, share: Floats) -> Floats:
    """Past `end` the path is straight in the square root of Ψ, which follows the boundary."""
    far, share = share > 1, share[:, None, None]
    trial = (1 - share) * start + share * end
    if far.any():
        values, vectors = np.linalg.eigh(np.stack([start[far], end[far]]))
        first, second = compose(np.sqrt(np.maximum(values, 0)), vectors)
        root = first + share[far] * (second - first)
        trial[far] = root @ root
    return trial
