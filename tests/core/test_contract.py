"""What every registered kind of model must do. The models are in `kind_examples.py`."""

import pickle
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime

import hlmgrowth as hg
from grids import slow_unless
from hlmgrowth.core import offers
from hlmgrowth.core.registry import REGISTRY
from hlmgrowth.core.support import makers_of
from hlmgrowth.errors import NotOfferedError
from hlmgrowth.results.base import fit_of
from hlmgrowth.results.level import LevelResults
from hlmgrowth.results.outcome import OutcomeResults
from kind_examples import EXAMPLES
from public_calls import (
    LEVEL_METHODS,
    MODEL_METHODS,
    OPTIONS,
    RESULTS_METHODS,
    Case,
    copy_without_rows,
    saved_and_loaded,
)

# statsmodels' hook for its constructors, and the link from results to their model.
OUTSIDE_THE_TABLE = {"initialize", "model"}
# These have a column for each random coefficient, and so are empty in a model without any.
BY_RANDOM_COEFFICIENT = {
    *("tau", "cov_re", "tau_corr", "level", "group_reliability"),
    *("random_effects", "random_effects_se", "standardized_random_effects"),
}


def example_parameters():
    for kind, examples in EXAMPLES.items():
        for name, example in examples.items():
            yield slow_unless(example.quick, (kind, name), id=f"{kind}, {name}")


@cache
def fitted(kind, name):
    example = EXAMPLES[kind][name]
    data = example.data()
    res = example.make(data).fit(**example.fit_options)
    assert res.converged and not res.singular
    return Case(example, data, res)


@pytest.fixture(params=list(example_parameters()))
def case(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return fitted(*request.param)


def support_of(res):
    return fit_of(res).kind.support


def public_names(thing):
    return sorted({name for name in dir(thing) if not name.startswith("_")} - OUTSIDE_THE_TABLE)


def model_entry(name):
    """Return the table's entry for one of a model's names."""
    return "model.predict" if name == "predict" else name


def results_names():
    """List the names of every kind's results, so that each kind is asked for the others' too."""
    return sorted({name for entry in REGISTRY.values() for name in public_names(entry.results)})


def use_results(case, name):
    if name in RESULTS_METHODS:
        return RESULTS_METHODS[name](case)
    return getattr(case.res, name)


def use_model(case, name):
    if model_entry(name) in MODEL_METHODS:
        return MODEL_METHODS[model_entry(name)](case)
    return getattr(case.res.model, name)


def use_level(level, name):
    if name in LEVEL_METHODS:
        return LEVEL_METHODS[name](level)
    return getattr(level, name)


def in_memory(value):
    return value.compute() if hasattr(type(value), "compute") else value


def assert_has_content(value):
    """Require a figure to show something, text to say something, and numbers to hold a number."""
    value = in_memory(value)
    assert value is not None and not callable(value)
    if isinstance(value, Figure):
        assert any(axes.has_data() for axes in value.axes)
        pyplot.close(value)
    elif isinstance(value, str):
        assert value
    elif isinstance(value, pd.DataFrame):
        assert value.select_dtypes("number").notna().any(axis=None)
    elif isinstance(value, pd.Series | np.ndarray | float):
        assert np.size(value) == 0 or not np.isnan(np.asarray(value, float)).all()


def assert_works_or_is_refused(support, entry, call):
    if support.offers(entry):
        assert_has_content(call())
        return
    with pytest.raises(NotOfferedError) as expected:
        support.require(entry)
    with pytest.raises(NotOfferedError) as raised:
        call()
    assert str(raised.value) == str(expected.value)


def assert_same(first, second):
    first = in_memory(first)
    second = in_memory(second)
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, rtol=1e-7, atol=1e-10)
    elif isinstance(first, pd.Series):
        pd.testing.assert_series_equal(first, second, rtol=1e-7, atol=1e-10)
    elif isinstance(first, dict):
        assert list(first) == list(second)
        for key in first:
            assert_same(first[key], second[key])
    elif isinstance(first, float | np.ndarray):
        assert_allclose(first, second, rtol=1e-7, atol=1e-10)
    else:
        assert first == second


def is_an_empty_table(res, name):
    """Tell whether an offered name has a row for each random coefficient, and there are none."""
    return name in BY_RANDOM_COEFFICIENT and support_of(res).offers(name) and res.tau.empty


def lacks_a_random_line(res, name):
    """Tell whether a name is offered, but the coefficients that it needs are not random."""
    if name == "plot_random_effects":
        return res.tau.empty
    needed = {"latent_regression": {"Intercept", "t"}, "status_change_corr": {"t"}}.get(name, set())
    return support_of(res).offers(name) and not needed <= {x.removeprefix("y:") for x in res.tau}


def names_with_values(res):
    """List the results' names that are offered and give something to compare."""
    names = [name for name in public_names(res) if support_of(res).offers(name)]
    names = [name for name in names if not lacks_a_random_line(res, name)]
    return [name for name in names if not name.startswith(("plot_", "report"))]


def test_every_registered_kind_has_a_row_and_examples():
    assert set(REGISTRY) == set(offers.KINDS) == set(EXAMPLES)
    for kind, examples in EXAMPLES.items():
        assert any(example.quick for example in examples.values()), kind


def test_the_examples_have_every_feature_in_the_table():
    features = []
    for kind, examples in EXAMPLES.items():
        for example in examples.values():
            support = example.make(example.data())._kind.support
            assert support.kind == kind
            features.append(support.features)
    in_table = {*offers.RESTRICTIONS, *(need.feature for need in offers.NEEDS.values())}
    assert in_table - frozenset.union(*features) == set()
    assert in_table & frozenset.intersection(*features) == set()


@pytest.mark.parametrize("kind", REGISTRY)
def test_every_public_name_is_in_the_table_and_every_method_has_a_call(kind):
    classes = [
        (REGISTRY[kind].model, MODEL_METHODS, model_entry),
        (REGISTRY[kind].results, RESULTS_METHODS, str),
        (LevelResults, LEVEL_METHODS, str),
    ]
    for public_class, calls, to_entry in classes:
        for name in public_names(public_class):
            entry = to_entry(name)
            assert entry in offers.EVERY_KIND or entry in offers.NO_KIND or makers_of(entry), name
            assert entry in calls or not callable(getattr(public_class, name)), name


@pytest.mark.parametrize("kind", REGISTRY)
def test_every_name_that_a_row_offers_exists(kind):
    entry = REGISTRY[kind]
    names = {*public_names(entry.model), *public_names(entry.results), *dir(hg)}
    offered = offers.EVERY_KIND | offers.KINDS[kind].offers
    assert {name for name in offered if name.isidentifier()} <= names


def test_an_instance_adds_no_public_name(case):
    for thing in (case.res, case.res.model):
        assert public_names(thing) == public_names(type(thing))


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize("name", results_names())
def test_a_name_of_the_results_works_or_is_refused(case, name):
    if lacks_a_random_line(case.res, name):
        with pytest.raises(hg.SpecificationError, match=r"random|vary"):
            use_results(case, name)
    elif is_an_empty_table(case.res, name):
        assert use_results(case, name).empty
    else:
        assert_works_or_is_refused(support_of(case.res), name, partial(use_results, case, name))


@pytest.mark.slow
def test_the_report_renders_or_is_refused(case):
    assert_works_or_is_refused(support_of(case.res), "report", partial(use_results, case, "report"))


@pytest.mark.filterwarnings("ignore:The InversePower link")  # from statsmodels' GEE
def test_each_name_of_the_model_works_or_is_refused(case):
    support = support_of(case.res)
    for name in public_names(case.res.model):
        assert_works_or_is_refused(support, model_entry(name), partial(use_model, case, name))


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize("name", public_names(OutcomeResults))
def test_each_name_of_one_of_several_outcomes_works(name):
    """The view borrows methods from the whole results, which a type checker cannot follow."""
    whole = fitted("multivariate HLM", next(iter(EXAMPLES["multivariate HLM"])))
    assert_has_content(use_results(whole._replace(res=whole.res.outcome("y")), name))


def test_each_name_of_each_level_works_or_is_refused(case):
    support = support_of(case.res)
    for factor in fit_of(case.res).factors:
        level = case.res.level(factor)
        for name in public_names(level):
            if is_an_empty_table(case.res, name):
                assert use_level(level, name).empty
            else:
                assert_works_or_is_refused(support, name, partial(use_level, level, name))


@pytest.mark.parametrize("entry", OPTIONS)
@pytest.mark.filterwarnings("ignore:1 of the .* rows of history are left out .* in .lag")
def test_an_option_works_or_is_refused(case, entry):
    """A refusal of an option may list the choices, in place of the table's sentence."""
    if support_of(case.res).offers(entry):
        assert_has_content(OPTIONS[entry](case))
    else:
        with pytest.raises(hg.SpecificationError, match=re.escape(entry)):
            OPTIONS[entry](case)


def assert_same_without_rows(case, res):
    """Require each name to give what it gave with the rows, or to say that they are gone."""
    names = names_with_values(case.res)
    # The notes of a summary may count rows, so it is compared by its numbers.
    names.remove("summary")
    summary = res.summary()
    expected = case.res.summary().tables
    if "The means are left out. This needs the fitted rows" in str(summary):
        expected = expected[:-2]  # a trial's means and their differences
    for ours, theirs in zip(summary.tables, expected, strict=True):
        assert_same(ours, theirs)
    for name in names:
        try:
            value = use_results(case._replace(res=res), name)
        except (hg.DataError, hg.DataWarning) as error:  # the tests turn warnings into errors
            assert "remove_data" in str(error)
            assert name not in offers.EVERY_KIND | offers.RANDOM_EFFECTS
        else:
            assert_same(value, use_results(case, name))


def test_saved_results_give_the_same(case):
    loaded = saved_and_loaded(case.res)
    assert type(loaded) is type(case.res)
    if not fit_of(case.res).kind.has_rows:
        assert_same_without_rows(case, loaded)
        return
    for name in names_with_values(case.res):
        assert_same(use_results(case._replace(res=loaded), name), use_results(case, name))


def test_a_saved_model_gives_the_same_fit(case):
    model = pickle.loads(pickle.dumps(case.example.make(case.data)))
    assert_same(model.fit(**case.example.fit_options).packed_params, case.res.packed_params)


def test_removing_the_rows_changes_no_result(case):
    assert_same_without_rows(case, copy_without_rows(case.res))
    assert_same_without_rows(case, saved_and_loaded(case.res, remove_data=True))


def test_row_order_and_relabelled_ids_change_nothing(case):
    data = case.data.sample(frac=1, random_state=7)
    labels = {number: f"s{(number * 37) % 101}" for number in data.id}
    assert len(set(labels.values())) == len(labels)
    changed = data.assign(id=data.id.map(labels)).reset_index(drop=True)
    res = case.example.make(changed).fit(**case.example.fit_options)
    assert res.llf == pytest.approx(case.res.llf, abs=1e-6)
    for name in ("params", "bse", "ddf", "tau"):
        assert_allclose(getattr(res, name), getattr(case.res, name), 1e-4, 1e-6, err_msg=name)
    effects = case.res.random_effects.rename(index=labels, level="id")
    assert_allclose(res.random_effects.loc[effects.index], effects, atol=1e-4)
    if support_of(res).offers("predict"):
        assert_allclose(res.predict(changed), case.res.predict(data), atol=1e-4)


def test_the_score_and_the_hessian_match_differences(case):
    model = case.res.model
    point = case.res.packed_params.copy()
    # Away from the maximum the score is not zero, and larger variances are off any boundary.
    point.iloc[: len(case.res.params)] *= 1.03
    is_variance = point.index.str.startswith("var(")
    point[is_variance] = 1.1 * point[is_variance] + 0.01
    point = point.to_numpy()
    assert model.loglike(case.res.packed_params) == pytest.approx(case.res.llf, abs=1e-7)
    slopes = approx_fprime(point, model.loglike, 1e-6, centered=True).ravel()
    assert_allclose(model.score(point), slopes, rtol=1e-4, atol=1e-5)
    step = 1e-5 * point * np.cos(np.arange(len(point)))
    change = (model.score(point + step) - model.score(point - step)) / 2
    assert_allclose(model.hessian(point) @ step, change, rtol=1e-3, atol=1e-4 * abs(change).max())
