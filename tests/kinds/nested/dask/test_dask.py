"""A Dask DataFrame gives what the same rows give in memory, however they are partitioned."""

import os
import pickle
import time

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hlmgrowth as hg
from grids import quick_for
from hlmgrowth.cli import main
from samples import panel, school_panel

DATA = school_panel(n=60, visits=(1, 6), schools=10).assign(
    site=lambda d: np.array(["north", "south", "east"])[d.id % 3], region=lambda d: d.school // 2
)
DATA["grade"] = np.array(["pre", "K", "1", "middle", "high", "K"])[DATA.wave]
NO_EXAMPLE = DATA.index[DATA.id < 20][1]  # a row that does not stand for the first twenty subjects
THREE = {"groups": ["id", "school"]}
MODELS = {
    "plain": ("y ~ t", {"level2": "x + site"}),
    "covariate": ("y ~ t + w + x", {"random": "t", "level2": {"t": "center(poor)"}}),
    "categories": ("y ~ C(wave, Sum) + site + I(w > 0)", {"random": "1"}),
    "transforms": ("standardize(y) ~ center(np.exp(center(t) / 9)) + bs(w, df=4)", {"random": "1"}),
    "summaries": (
        "y ~ I(t - t.mean()) + np.digitize(w, np.quantile(w, [0.3, 0.6]))",
        {"random": "1"},
    ),
    "subsets": ("y ~ I(w / w[wave == 1].std()) + square(t) + center(x=x)", {"random": "1"}),
    "tensor": ("y ~ te(cr(t, df=3), cr(w, df=3), constraints='center')", {"random": "1"}),
    "grades": ("y ~ I(grade == 'K')", {"random": "1"}),
    "means": ("y ~ t + group_center(center(w))", {"random": "t", "level2": "group_mean(w)"}),
    "arms": ("y ~ t", {"tau": "diagonal", "tau_by": "arm", "level2": "arm"}),
    "none": ("y ~ t * x", {"random": "0"}),
    "schools": (
        "y ~ t + w",
        THREE | {"random": "t", "level2": {"t": "x"}, "level3": {"Intercept": "poor"}},
    ),
    "slopes by school": ("y ~ t", THREE | {"random": {"id": "1", "school": "t"}}),
}


def square(x):
    return x**2


def winsorized(x):
    return x.clip(upper=x.mean() + 2.2 * x.std())


def split(data, by):
    """Partitions by the values of `by`."""
    return dd.from_delayed(
        [dask.delayed(x) for _, x in data.groupby(np.asarray(by))], data[:0], verify_meta=False
    )


SPLITS = {
    "by subject": lambda d: split(d, d.id // 16),
    "by wave": lambda d: split(d, d.wave),
    "shuffled": lambda d: dd.from_pandas(d, 7, sort=False),
}


def assert_same(ours, theirs):
    assert (ours.nobs, ours.n_groups, ours.dropped) == (
        theirs.nobs,
        theirs.n_groups,
        theirs.dropped,
    )
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-8)
    for name in ("packed_params", "bse", "ddf"):
        pd.testing.assert_series_equal(
            getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8
        )
    for level in theirs._fit.design.levels:
        a, b = ours.level(level), theirs.level(level)
        assert_allclose(a.reliability, b.reliability, rtol=1e-6, atol=1e-8)
        assert_allclose(a.variance_tests(), b.variance_tests(), rtol=1e-6, atol=1e-8)
        assert_allclose(a.group_coefs(), b.group_coefs(), rtol=1e-6, atol=1e-8)
        assert a.group_coefs().index.tolist() == b.group_coefs().index.tolist()


def both(formula, data, lazy, **options):
    return [hg.hlm(formula, x, **{"groups": "id"} | options) for x in (lazy, data)]


@pytest.mark.parametrize("how", quick_for(["shuffled"], SPLITS))
@pytest.mark.parametrize(
    "name", quick_for(["plain", "categories", "transforms", "means", "schools"], MODELS)
)
def test_equal_to_the_fit_in_memory(name, how):
    formula, options = MODELS[name]
    models = both(formula, DATA, SPLITS[how](DATA), **options)
    ours, theirs = (x.fit() for x in models)
    assert_same(ours, theirs)
    assert_same(*(x.fit(cov_type="CR1", cluster="region") for x in models))
    assert_allclose(ours.resid.compute().loc[DATA.index], theirs.resid, atol=1e-6)
    assert_allclose(
        ours.get_prediction(DATA[:5]).summary_frame(),
        theirs.get_prediction(DATA[:5]).summary_frame(),
        rtol=1e-6,
    )


@pytest.mark.slow
@given(st.integers(0, 999), st.integers(1, 9))
def test_any_partition_of_data_with_holes(seed, n):
    rng = np.random.default_rng(seed)
    data = panel(40, seed, (1, 7))
    for name, share in {"y": 0.1, "t": 0.05, "x": 0.6, "g": 0.4, "id": 0.03}.items():
        data[name] = data[name].mask(rng.random(len(data)) < share)
    lazy = split(data, np.minimum(rng.geometric(0.6, len(data)), n))
    models = both("y ~ center(t) + x", data, lazy, random="1", level2={"Intercept": "g"})
    assert_same(*(x.fit(cov_type="CR0") for x in models))


@pytest.mark.slow
def test_other_ways_to_hold_the_data():
    text = DATA.assign(id="child " + DATA.id.astype(str))
    expected = hg.hlm("y ~ t + site", text, groups="id", level2={"t": "x"}, random="t").fit()
    lazy, level2 = SPLITS["shuffled"](text), text.drop_duplicates("id")[["id", "x"]]
    for data, options in (
        (lazy.set_index("id"), {}),
        (lazy[lazy.wave < 99].repartition(npartitions=400), {}),
        (lazy.drop(columns="x"), {"level2_data": dd.from_pandas(level2, 2)}),
    ):
        made = hg.hlm("y ~ t + site", data, groups="id", level2={"t": "x"}, random="t", **options)
        assert_same(made.fit(), expected)
    unknown = split(
        DATA.sort_values("site", ascending=False), DATA.site.sort_values(ascending=False) == "east"
    ).astype({"site": "category"})
    assert_same(*(x.fit() for x in both("y ~ site", unknown.compute(), unknown, random="1")))


def test_waves_and_columns_that_are_made_as_needed(monkeypatch):
    expected = {
        name: hg.hlm(MODELS[name][0], DATA, **{"groups": "id"} | MODELS[name][1]).fit()
        for name in ("plain", "schools")
    }
    monkeypatch.setattr("hlmgrowth.kinds.nested.dask.passes._WAVE", 50)
    monkeypatch.setattr("hlmgrowth.engine.gaussian.conditioning._MOST_HELD", 0)
    for name, res in expected.items():
        lazy, in_memory = both(MODELS[name][0], DATA, SPLITS["shuffled"](DATA), **MODELS[name][1])
        assert_same(lazy.fit(), res)
        for kind in ("parametric", "cases"):
            assert_allclose(
                in_memory.fit().bootstrap(3, kind, seed=0).se,
                res.bootstrap(3, kind, seed=0).se,
                rtol=1e-4,
            )


@pytest.mark.parametrize(
    ("formula", "change", "reads"),
    [
        ("y ~ t + site", {}, 2),
        ("y ~ t + site", {"y": DATA.y.mask((DATA.id < 10) | (DATA.wave == 2))}, 2),
        ("y ~ center(t) + site", {}, 3),
        # Complete rows are dropped with their subject, so the terms need their own pass.
        ("y ~ t + site", {"x": DATA.x.mask(DATA.site == "east")}, 3),
        ("y ~ t + np.log(w)", {"x": DATA.x.mask(DATA.id == 0), "w": DATA.w**2 * DATA.id}, 3),
        # The example rows miss the scale of t, so the reduction needs its own pass.
        ("y ~ t", {"t": DATA.t.mask(DATA.index == NO_EXAMPLE, 3000)}, 3),
        ("y ~ t", {"t": DATA.t.where(DATA.index == NO_EXAMPLE, 0)}, 3),
    ],
)
def test_how_often_the_rows_are_read(formula, change, reads):
    data = DATA.assign(**change)
    parts = [part for _, part in data.groupby(data.id // 20)]
    opened = []

    def read(k):
        opened.append(k)
        return parts[k]

    lazy = dd.from_delayed([dask.delayed(read)(k) for k in range(3)], data[:0], verify_meta=False)
    models = both(formula, data, lazy, random="t", level2={"Intercept": "x"})
    assert len(opened) == 3 * reads
    ours, theirs = (model._kind.problem.likelihood(True) for model in models)
    start = models[1]._kind.problem.start[None]
    assert ours.evaluate(start).llf == pytest.approx(theirs.evaluate(start).llf, abs=1e-8)


MIDDLE = DATA.id.between(20, 30)
NOT_FITTED = {"y": DATA.y.mask((DATA.id < 3) | MIDDLE | (DATA.wave == 2))}


@pytest.mark.parametrize(
    ("formula", "options", "change", "reads"),
    [
        ("y ~ t", {}, {}, 1),
        ("np.exp(y / 99) ~ t * site + w", {"random": "t", "level2": {"t": "x"}}, NOT_FITTED, 1),
        ("y ~ t + w", MODELS["schools"][1], {}, 1),
        ("y ~ t + w", {"random": "t"}, {}, 2),  # level 2 multiplies w, which is not random
        # The ends lack a category, or a value of x, that the middle has.
        ("y ~ t + site", {"random": "t", "level2": None}, {"site": DATA.site.mask(MIDDLE, "a")}, 2),
        ("y ~ t", {"level2": "site"}, {"site": DATA.site.mask(MIDDLE, "west")}, 2),
        ("y ~ t + w", {"random": "t"}, {"x": DATA.x.where(MIDDLE, 1.0)}, 2),
        ("y ~ t", {}, {"t": DATA.t.mask(MIDDLE, 500 * DATA.t)}, 2),  # and its scale
        ("y ~ t", {}, {"y": DATA.y.where(MIDDLE)}, 2),  # the ends have no complete row
        ("y ~ center(t)", {}, {}, 3),
        ("y ~ t", {}, {"x": DATA.x.mask(DATA.id == 25)}, 3),
    ],
)
def test_a_draft_from_the_ends_saves_a_pass_or_is_dropped(formula, options, change, reads):
    data = DATA.assign(**change).sort_values("id")
    parts = np.array_split(np.arange(len(data)), 9)  # which splits some subjects
    opened = []

    def read(k):
        opened.append(k)
        return data.iloc[parts[k]]

    lazy = dd.from_delayed([dask.delayed(read)(k) for k in range(9)], data[:0], verify_meta=False)
    models = both(formula, data, lazy, **{"level2": "x"} | options)
    assert opened.count(4) == reads
    assert_same(*(model.fit() for model in models))


def test_a_draft_of_a_broadcast_join():
    """Dask cannot select partitions from such a frame, but it can compute each one's task."""
    subjects = dd.from_pandas(DATA[["id", "x"]].drop_duplicates(), 2)
    lazy = dd.from_pandas(DATA.drop(columns="x"), 9).merge(subjects, on="id", broadcast=True)
    assert_same(*(x.fit() for x in both("y ~ t", DATA, lazy, level2="x")))


def test_counts_in_an_error_from_one_partition_say_so():
    with pytest.raises(hg.DataError, match="In one partition, 'w' differs within"):
        hg.hlm("y ~ t", dd.from_pandas(DATA, 2), groups="id", level2="w")


def test_results_by_row_are_lazy():
    lazy = SPLITS["by wave"](DATA)
    ours, theirs = (x.fit() for x in both("y ~ t", DATA, lazy, level2="x", **THREE))

    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        found = [ours.fittedvalues, ours.predict(level="school"), ours.predict(level="population")]
        found += [
            ours.predict(lazy),
            theirs.get_prediction(lazy, level="school").summary_frame(0.1),
        ]
    expected = [
        theirs.fittedvalues,
        theirs.predict(level="school"),
        theirs.predict(level="population"),
    ]
    expected += [theirs.fittedvalues, theirs.get_prediction(level="school").summary_frame(0.1)]
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a.compute().loc[DATA.index], b, rtol=1e-6, atol=1e-7)


def test_threads_take_turns_to_search_the_fitted_ids(monkeypatch):
    """In pandas 2, two first searches at once can find a unique index not to be."""
    lazy = SPLITS["by wave"](DATA)
    res = hg.hlm("y ~ t", lazy, random="1", **THREE).fit()
    search, inside, crowds = pd.Index.get_indexer, [], []

    def slowly(index, *args, **kwargs):
        if index.nlevels == 1:
            return search(index, *args, **kwargs)
        inside.append(index)
        crowds.append(len(inside))
        time.sleep(0.05)  # lets another thread in, if it may
        inside.pop()
        return search(index, *args, **kwargs)

    found = [res.fittedvalues, res.predict(lazy)]
    monkeypatch.setattr(pd.Index, "get_indexer", slowly)
    dask.compute(*found, scheduler="threads", num_workers=4)
    assert len(crowds) >= 2 * lazy.npartitions
    assert max(crowds) == 1


def test_results_by_row_align_with_files_that_dask_merges(tmp_path):
    dd.from_pandas(DATA, 12, sort=False).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    ours, theirs = (x.fit(cov_type="CR1", cluster="region") for x in both("y ~ t", DATA, lazy))
    assert_same(ours, theirs)
    found = lazy.assign(
        resid=ours.resid, forecast=ours.predict(lazy), se=ours.get_prediction(lazy).se_obs
    )
    expected = [theirs.resid, theirs.fittedvalues, theirs.get_prediction().se_obs]
    assert_allclose(found[["resid", "forecast", "se"]].compute().T, expected, atol=1e-6)
    assert_allclose((lazy.y - ours.fittedvalues).compute(), theirs.resid, atol=1e-6)


def test_a_partition_without_fitted_rows_still_orders_the_categories():
    data = pd.concat([DATA[:20].assign(site="south", y=np.nan), DATA], ignore_index=True)
    lazy = split(data, data.index >= 20).astype({"site": "category"})
    ours, theirs = (x.fit() for x in both("y ~ site", lazy.compute(), lazy, random="1"))
    assert_same(ours, theirs)
    assert_allclose(ours.resid.compute(), theirs.resid, atol=1e-6)


@pytest.mark.parametrize(
    "term",
    [
        "winsorized(w)",
        "group_center(winsorized(w))",
        "w.groupby(id).cumsum()",
        "site.cat.codes",
        "t.rank()",
    ],
)
def test_terms_that_use_other_rows_are_refused(term):
    lazy = split(DATA, DATA.site == "east").repartition(npartitions=6).astype({"site": "category"})
    with pytest.raises(hg.SpecificationError, match="other rows.*Dask"):
        hg.hlm(f"y ~ {term}", lazy, groups="id", random="1")


def test_compare_notices_a_column_that_has_changed():
    lazy = SPLITS["shuffled"](DATA)
    small = hg.hlm("y ~ t", lazy, groups="id", random="1").fit()
    large = hg.hlm("y ~ t + w", lazy.assign(t=lazy.t**2), groups="id", random="1").fit()
    assert "cannot be shown to be nested" in repr(hg.compare(small, large))


def test_simulate():
    data = panel(3000, visits=(4, 4))
    res = hg.hlm("y ~ t", dd.from_pandas(data, 3), groups="id", level2="x", tau_by="g").fit()
    drawn = res.simulate(0).compute()
    assert drawn.equals(res.simulate(0).compute())
    again = hg.hlm("y ~ t", data.assign(y=drawn), groups="id", level2="x", tau_by="g").fit()
    assert (abs(again.packed_params - res.packed_params) < 4 * res.packed_bse).all()


def test_partitions_with_the_same_curves_draw_different_errors():
    rng, ids = np.random.default_rng(0), np.tile(np.arange(300), 3)
    data = pd.DataFrame({"id": ids, "y": rng.normal(size=300)[ids] + rng.normal(size=900)})
    res = hg.hlm("y ~ 1", dd.from_pandas(data, 3), groups="id").fit()  # a partition for each wave
    within = res.simulate(1).compute().groupby(ids).var().mean()
    assert within == pytest.approx(res.sigma2, rel=0.2)


@pytest.mark.slow
def test_what_needs_no_rows_works(tmp_path):
    lazy, found = SPLITS["shuffled"](DATA), []
    for data in (lazy, DATA):
        small, medium, large = (
            hg.hlm("y ~ t", data, groups="id", **x).fit()
            for x in ({"random": "1"}, {}, {"level2": "x"})
        )
        loaded = pickle.loads(pickle.dumps(large.model.fit(cov_type="CR1")))
        tables = [
            hg.compare(small, medium),
            hg.compare(large, medium, small),
            large.variance_conf_int(),
        ]
        tables += [
            large.model.fit(ddf="kenward-roger").pvalues,
            large.model.fit(method="em").tau,
            loaded.bse,
        ]
        tables += [large.variance_explained(medium), large.simple_slopes("t", {"x": [0, 1]})]
        found.append(np.concatenate([np.ravel(x) for x in tables]))
        large.report(tmp_path / "report.html")
    assert_allclose(*found, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": hg.AR1("wave")},
        {"variance": "t"},
        {"design": hg.SurveyDesign(psu="school")},
        {"subset": [1]},
    ],
)
def test_options_that_are_refused(options):
    with pytest.raises(hg.SpecificationError, match=f"{next(iter(options))}=.*Dask"):
        hg.hlm("y ~ t", SPLITS["shuffled"](DATA), groups="id", **options)


def test_methods_that_are_refused():
    res = hg.hlm("y ~ t", lazy := SPLITS["shuffled"](DATA), groups="id").fit()
    calls = {
        name: getattr(res, name)
        for name in ("bootstrap", "get_influence", "hausman", "plot_trajectories", "get_prediction")
    }
    calls |= {
        "fit_gee": res.model.fit_gee,
        "fit_within": res.model.fit_within,
        "r_squared": lambda: res.r_squared,
    }
    calls |= {
        "CR2": lambda: res.model.fit(cov_type="CR2"),
        "data=": lambda: hg.icc("y", lazy, groups="id"),
    }
    calls |= {"hg.hglm": lambda: hg.hglm("y ~ t", lazy, groups="id", family="gamma")}

    for name, call in calls.items():
        with pytest.raises(hg.SpecificationError, match=f"{name}.*Dask"):
            call()


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ t", {}, {"level2": "w"}, "'w' differs within"),
        ("y ~ t + x", {}, {}, "constant within every id"),
        ("y ~ poor", {}, THREE | {"random": {"id": "1"}}, "constant within every school"),
        ("y ~ t + w", {"w": 2 * DATA.t}, {"random": "1"}, "collinear"),
        ("y ~ t", {"y": DATA.y.where(DATA.wave < 5)}, {"missing": "raise"}, "'y' in"),
        ("y ~ t", {"y": DATA.y.where(DATA.index != 7, np.inf)}, {}, "inf"),
        ("y ~ t", {"t": DATA.t.astype(str)}, {}, "mostly numbers"),
        ("y ~ t", {"y": 1.0}, {}, "exactly"),
        ("y ~ t", {"id": DATA.index}, {}, "single row"),
    ],
)
def test_bad_data(formula, change, options, message):
    with pytest.raises((hg.DataError, hg.SpecificationError), match=message):
        hg.hlm(formula, SPLITS["by wave"](DATA.assign(**change)), **{"groups": "id"} | options)


def test_data_that_change_between_passes_are_refused():
    rng = np.random.default_rng(0)
    lazy = SPLITS["shuffled"](DATA).map_partitions(
        lambda x: x[rng.random(len(x)) < 0.8], meta=DATA[:0]
    )
    with pytest.raises(hg.DataError, match="changed between"):
        hg.hlm("y ~ t", lazy, groups="id")


def test_the_command_takes_a_folder(tmp_path, capsys):
    DATA.to_parquet(tmp_path / "waves", partition_cols=["wave"])
    start = ["fit", str(tmp_path / "waves"), "y ~ wave", "--groups", "id", "--level2", "~ site"]
    assert main([*start, "--coefs", str(tmp_path / "coefs.csv")]) == 0
    assert (
        f"{hg.hlm('y ~ wave', DATA, groups='id', level2='site').fit().llf:.4f}"
        in capsys.readouterr().out
    )
    assert len(pd.read_csv(tmp_path / "coefs.csv")) == 60
    assert main([*start, "--family", "gamma"]) == 2
    (tmp_path / "empty").mkdir()
    assert main(["fit", str(tmp_path / "empty"), *start[2:]]) == 2
    assert ".parquet files" in capsys.readouterr().err


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", ["subsets", "means", "schools"])
@pytest.mark.slow
def test_on_a_cluster(client, name):
    (formula, options), lazy = MODELS[name], SPLITS["shuffled"](DATA)
    ours, theirs = (x.fit(cov_type="CR1") for x in both(formula, DATA, lazy, **options))
    assert_same(ours, theirs)
    for found in (ours.fittedvalues, ours.predict(lazy)):
        assert_allclose(found.compute().loc[DATA.index], theirs.fittedvalues, atol=1e-6)


@pytest.mark.slow
def test_a_draft_on_a_cluster(client):
    lazy = split(DATA, DATA.id // 6)
    assert_same(*(x.fit() for x in both("y ~ t", DATA, lazy, level2="x + site")))


@pytest.mark.slow
def test_a_worker_is_lost_in_mid_fit(client, tmp_path):
    def read(rows):
        """The process that reads for the 11th time dies: that is in the second pass of two."""
        with open(tmp_path / "reads", "ab", buffering=0) as log:
            log.write(b".")
            if log.tell() == 11:
                os._exit(1)
        return rows

    before = set(client.run(os.getpid).values())
    lazy = SPLITS["shuffled"](DATA).map_partitions(read, meta=DATA[:0])
    assert_same(*(x.fit() for x in both("y ~ t", DATA, lazy, level2="x")))
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1


@pytest.mark.slow
def test_replicates_run_on_a_cluster(client):
    res = hg.hlm("y ~ t", DATA, groups="id").fit()
    with joblib.parallel_config(backend="dask"):
        found = res.bootstrap(8, seed=0, n_jobs=-1, statistic=lambda x: [x.llf, os.getpid()]).draws
    assert_allclose(found[0], res.bootstrap(8, seed=0, statistic=lambda x: x.llf).draws[0])
    assert set(found[1]) <= set(client.run(os.getpid).values())
