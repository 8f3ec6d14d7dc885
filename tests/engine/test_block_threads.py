"""Blocks of groups run on threads, and nothing but the time depends on how many there are."""

import multiprocessing
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hlmgrowth as hg
from hlmgrowth.engine import arrays, stacks, threads
from hlmgrowth.engine.gaussian import conditioning, plain, reduction
from hlmgrowth.engine.gaussian.plain import Plain
from samples import panel

BLOCKS = range(100)


@pytest.fixture
def use_threads(monkeypatch):
    """Set the number of threads, even in a worker of pytest's."""
    return lambda n: monkeypatch.setattr(threads, "thread_count", lambda: n)


@pytest.fixture(scope="module")
def data():
    return panel(13_000).sample(frac=1, random_state=0)


def fit(data, **options):
    return hg.hlm("y ~ t + w", data, groups="id", random="t", level2={"t": "x"}).fit(**options)


def numbers(res):
    return np.hstack([res.packed_params, res.bse, res.llf, res.ddf])


def in_two_threads(job):
    """Run a job in the caller's thread and in a helper, and return both results."""
    meeting = threading.Barrier(2, timeout=60)
    results = {}

    def meet(block):
        if block in (0, threads._SHARE):
            meeting.wait()
            results[threading.get_ident()] = job()

    threads.for_each_block(meet, BLOCKS)
    return list(results.values())


@pytest.mark.parametrize("stored", [True, False])
def test_a_fit_is_the_same_to_the_bit(data, stored, use_threads, monkeypatch):
    in_few_blocks = numbers(fit(data))
    for module in (arrays, reduction):
        monkeypatch.setattr(module, "CACHE_CELLS", 100)
    monkeypatch.setattr(threads, "_SHARE", 1)
    if not stored:
        monkeypatch.setattr(conditioning, "_MOST_HELD", 0)
    fits = []
    for n in (1, 2, 5):
        use_threads(n)
        fits.append(numbers(fit(data)))
    assert_array_equal(fits[0], fits[1])
    assert_array_equal(fits[0], fits[2])
    assert_allclose(fits[0], in_few_blocks, rtol=1e-7)


def test_derivatives_gathered_while_evaluating_are_those_of_a_pass_of_their_own(data):
    problem = fit(data)._fit.solution.problem
    likelihood = problem.likelihood(True)
    assert isinstance(likelihood, Plain)
    apart = likelihood.evaluate(problem.start[None])
    gathered = likelihood.with_rough_derivatives().evaluate(problem.start[None])
    assert isinstance(gathered.state, list)
    for detail in ("rough", "exact"):
        ours, theirs = (likelihood.differentiate(x, detail=detail) for x in (gathered, apart))
        assert_array_equal(ours.traces, theirs.traces)
        assert_array_equal(ours.slopes, theirs.slopes)


def test_a_rough_first_pass_leads_to_the_same_fit(monkeypatch):
    many = panel(40_000)
    quick = fit(many)
    problem = quick._fit.solution.problem
    assert problem.likelihood(True).first_point(problem.start)[1] is not None
    monkeypatch.setattr(plain, "_DWARFS", np.inf)
    assert problem.likelihood(True).first_point(problem.start)[1] is None
    assert_allclose(numbers(quick), numbers(fit(many)), rtol=1e-6)


def test_a_rough_first_pass_misses_no_variance_that_the_fixed_effects_absorb(data):
    only_one = data.assign(z=data.t * (data.id == data.id.value_counts().idxmax()))
    with pytest.raises(hg.DataError, match="fixed effects"):
        hg.hlm("y ~ z", only_one, groups="id", random="0 + z").fit()


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 7, 16, 17])
def test_total_products(rows):
    a, b = np.random.default_rng(rows).normal(size=(2, 2, rows, 1500))
    for other in (a, b):
        expected = np.einsum("kim,kjm->kij", a, other)
        assert_allclose(stacks.total_products(a, other), expected, atol=1e-10)


def test_results_are_combined_in_order_when_the_first_is_last(use_threads):
    use_threads(2)
    last_is_done = threading.Event()

    def job(share):
        if share[0] == 0:
            assert last_is_done.wait(60)
        if share[-1] == BLOCKS[-1]:
            last_is_done.set()
        return list(share)

    assert threads.combine_shares(job, BLOCKS, list.__add__) == list(BLOCKS)


def test_helpers_have_the_callers_errstate_and_warning_filters(use_threads):
    use_threads(2)

    def divide():
        try:
            return np.ones(1) / 0
        except (FloatingPointError, RuntimeWarning) as error:
            return type(error)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with np.errstate(divide="raise"):
            assert in_two_threads(divide) == [FloatingPointError] * 2
        with np.errstate(divide="warn"):
            assert in_two_threads(divide) == [RuntimeWarning] * 2
        with np.errstate(divide="ignore"):
            assert in_two_threads(divide) == [np.inf] * 2


def test_the_first_error_is_raised_and_no_thread_is_left(use_threads):
    use_threads(3)
    before = set(threading.enumerate())

    def job(block):
        if block >= 30:
            raise ValueError(block)

    with pytest.raises(ValueError, match=r"^30$"):
        threads.for_each_block(job, BLOCKS)
    assert set(threading.enumerate()) <= before


def test_few_blocks_start_no_thread(use_threads):
    use_threads(4)
    seen = set()
    threads.for_each_block(lambda _: seen.add(threading.active_count()), range(20))
    assert seen == {threading.active_count()}


def total(n=100):
    return threads.sum_blocks(lambda block: (block,), range(n))[0]


def test_concurrent_passes(use_threads):
    use_threads(2)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(total, range(100, 130))) == [sum(range(n)) for n in range(100, 130)]
    assert threads._holders == 0


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_pass_after_a_fork_while_the_lock_is_held(use_threads):
    use_threads(2)
    total()
    child = multiprocessing.get_context("fork").Process(target=total, daemon=True)
    with threads._lock:
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(threading, "main_thread", threading.current_thread)
    monkeypatch.delenv("HLMGROWTH_NUM_THREADS", raising=False)
    for cores, openmp, expected in ((1, "", 1), (3, "", 3), (64, "", 4), (3, "1", 1), (2, "8", 2)):
        monkeypatch.setattr(threads, "cpu_count", lambda cores=cores: cores)
        monkeypatch.setenv("OMP_NUM_THREADS", openmp)
        assert threads.thread_count() == expected
    monkeypatch.setenv("HLMGROWTH_NUM_THREADS", "1")
    assert threads.thread_count() == 1
    for bad in ("0", "-1", "two"):
        monkeypatch.setenv("HLMGROWTH_NUM_THREADS", bad)
        with pytest.raises(ValueError, match="HLMGROWTH_NUM_THREADS"):
            threads.thread_count()


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_a_worker_has_one_thread(backend, monkeypatch):
    monkeypatch.setenv("HLMGROWTH_NUM_THREADS", "3")
    jobs = [joblib.delayed(threads.thread_count)()] * 2
    assert joblib.Parallel(2, backend)(jobs) == [1, 1]
