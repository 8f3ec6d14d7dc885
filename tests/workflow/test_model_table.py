"""What `hg.table` puts in its rows, cells and notes."""

import pickle
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hlmgrowth as hg
from hlmgrowth.report.model_table import Line, Style, Value, models_document
from kind_examples import EXAMPLES

WAGES = hg.datasets.load("wages").groupby("ethn", observed=True).head(160)
WAGES = WAGES.assign(ethn=WAGES.ethn.astype(str).str.lower())
LABELS = {"exper": "Experience", "ethn": "Ethnicity", "id": "men"}
CODE = re.compile(r"\[T\.|\bC\(|\bI\(|np\.|var\(|cov\(|rho|~|\w=|\w:\w|\w\|\w|values of id")


def fit(formula, data=WAGES, reml=False, **options):
    return hg.hlm(formula, data, groups="id", **options).fit(reml=reml)


def rows_of(table):
    """Read the Markdown back, as pairs of a label and its cells. A heading has no cells."""
    rows = []
    for line in table.as_markdown().splitlines():
        if line.startswith("| "):
            plain = line[2:-2].replace("&emsp;", "").replace("&lt;", "<")
            plain = re.sub(r"(?<!\\)\*", "", plain).replace("\\", "")
            label, *cells = (" ".join(cell.split()) for cell in plain.split(" | "))
            rows.append((label, cells if any(cells) else None))
    return rows[2:]


def under(table, heading):
    rows = rows_of(table)
    rest = rows[rows.index((heading, None)) + 1 :]
    return dict(rest[: next((k for k, (_, x) in enumerate(rest) if x is None), len(rest))])


def words(table):
    return " ".join(str(table).split())


@pytest.fixture(scope="module")
def models():
    return {
        "A": fit("wage ~ 1"),
        "B": fit("wage ~ exper"),
        "C": fit("wage ~ exper", level2="~ C(ethn, Treatment('other'))"),
        "D": fit("wage ~ C(ethn, Treatment('other')) * exper + union", random="~ exper"),
    }


def test_rows_are_in_words_and_grouped_and_tidy_keeps_the_names(models):
    table = hg.table(models, labels=LABELS)
    status = ["Intercept", "Ethnicity: black", "Ethnicity: hispanic"]
    assert list(under(table, "Initial status")) == status
    assert list(under(table, "Rate of change")) == [
        "Experience",
        *(f"Experience × {name}" for name in status[1:]),
    ]
    assert list(under(table, "Time-varying predictors")) == ["union"]
    assert under(table, "Sample")["Men"] == ["60"] * 4
    covariance = under(table, "Between men")["Covariance of initial status and rate of change"]
    assert_allclose(float(covariance[1].split()[0]), models["B"].tau.iloc[0, 1], atol=1e-4)
    assert "Reference category: other for Ethnicity." in words(table)
    tidy = table.tidy().query("model == 'D'").drop(columns="model").reset_index(drop=True)
    assert tidy.equals(models["D"].tidy())


@pytest.mark.parametrize(
    ("kind", "name"),
    [(kind, name) for kind in EXAMPLES if kind != "mixture" for name in EXAMPLES[kind]],
)
@pytest.mark.slow
def test_every_model_has_every_parameter_and_no_code(kind, name):
    example = EXAMPLES[kind][name]
    res = example.make(example.data()).fit(**example.fit_options)
    everything = ["deviance", "parameters", "icc", "r2", "pseudo_r2"]
    table = hg.table([res, res], statistics=everything, tests=True)
    assert not CODE.search(words(table))
    labels = [label for label, _ in rows_of(table)]
    estimates = [cells for _, cells in rows_of(table)[: labels.index("Sample")] if cells]
    assert len(estimates) == len(res.packed_params)
    reopened = pickle.loads(pickle.dumps(res))
    reopened.remove_data()
    assert rows_of(hg.table(reopened)) == rows_of(hg.table(res))
    assert "Rubin's rules" in words(hg.table(hg.pool([res, res]), statistics=everything))


@pytest.mark.parametrize("name", EXAMPLES["mixture"])
@pytest.mark.slow
def test_every_mixture_has_every_parameter_of_each_class_and_no_code(name):
    example = EXAMPLES["mixture"][name]
    res = example.make(example.data()).fit(**example.fit_options)
    table = hg.table(res, digits=3)
    assert not CODE.search(words(table))
    labels = [label for label, _ in rows_of(table)]
    parameters = [cells for _, cells in rows_of(table)[: labels.index("Classes")] if cells]
    for number, shown in enumerate(zip(*parameters, strict=True), 1):
        estimates = [float(re.match(r"-?[\d.]+", cell)[0]) for cell in shown]
        other = 3 - number
        not_its_own = res.packed_params.index.str.contains(f"logit|class{other}|class = {other}")
        assert sorted(estimates) == pytest.approx(sorted(res.packed_params[~not_its_own]), abs=5e-4)
    reopened = pickle.loads(pickle.dumps(res))
    reopened.remove_data()
    assert rows_of(hg.table(reopened)) == rows_of(hg.table(res))


def test_spellings_of_one_model_share_their_rows():
    table = hg.table(
        fit("wage ~ exper", level2="~ ethn"), fit("wage ~ C(ethn) * exper", random="~ exper")
    )
    assert all(cells[0] == cells[1] for _, cells in rows_of(table) if cells)


def test_other_reference_categories_get_other_rows(models):
    table = hg.table({"C": models["C"], "E": fit("wage ~ exper", level2="~ ethn")})
    status = under(table, "Initial status")
    assert status["ethn: hispanic (vs. other)"][1] == status["ethn: hispanic (vs. black)"][0] == ""
    assert "other for ethn in C; black for ethn in E" in words(table)


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ("union", "C(union)", None),
        ("bs(exper, df=3)", "bs(exper, df=4)", None),
        ("union", "married", {"union": "Status", "married": "Status"}),
        ("C(ethn, Sum)", "C(ethn, Treatment(1))", None),
    ],
)
def test_different_effects_never_share_a_row_or_their_words(first, second, labels):
    fits = [fit(f"wage ~ {term}", random="~ 1") for term in (first, second)]
    table = hg.table(fits, labels=labels, time=False)
    rows = rows_of(table)
    rows = rows[2 : rows.index(("Variance components", None))]
    assert len(dict(rows)) == len(rows) == sum(len(res.params) - 1 for res in fits)


def test_one_models_labels_serve_the_others(models):
    table = hg.table(models["B"], fit("wage ~ exper", labels=LABELS))
    assert all(under(table, "Rate of change")["Experience"])


def test_curves_and_ready_made_columns_of_time_are_change():
    data = WAGES.assign(squared=WAGES.exper**2, both=WAGES.exper * WAGES.school)
    formula = "wage ~ exper + squared + np.maximum(exper - 5, 0) + school + both + union"
    table = hg.table(fit(formula, data, random="~ 1"))
    assert set(under(table, "Rate of change")) == {"exper", "squared", "exper after 5", "both"}
    assert list(under(table, "Initial status")) == ["Intercept", "school"]


def test_without_time_there_is_no_initial_status(models):
    data = WAGES.assign(noise=np.random.default_rng(0).normal(size=len(WAGES)))
    for table in (hg.table(fit("wage ~ noise", data, random="~ 1")), hg.table(models, time=False)):
        assert "initial status" not in words(table).lower()


def test_rows_are_chosen_and_ordered(models):
    table = hg.table(models, rows=["ethn", "Intercept", "ethn:exper"], variances=False)
    assert list(under(table, "Initial status")) == ["ethn: black", "ethn: hispanic", "Intercept"]
    assert len(under(table, "Rate of change")) == 2
    assert "Fitted but not shown: exper; union." in words(table)
    assert "Variance components" not in words(table)


def test_intervals_and_ratios(models):
    res = models["B"]
    lower, upper = res.conf_int(0.1).loc["Intercept"]
    table = hg.table(res, intervals=True, alpha=0.1)
    assert under(table, "Initial status")["Intercept"][0].endswith(f"[{lower:.3f}, {upper:.3f}]")
    assert "90% confidence" in words(table)
    odds = hg.hglm("union ~ exper", WAGES, groups="id", family="binomial", random="~ 1").fit()
    table = hg.table(odds, ratios=True)
    ratio, lower, upper, _ = odds.ratios().loc["exper"]
    shown = re.findall(r"[\d.]+", under(table, "Rate of change")["exper"][0])
    assert shown == [f"{x:.3f}" for x in (ratio, lower, upper)]
    assert_allclose(table.tidy().set_index("term").ratio["exper"], ratio)


def test_shares_of_variance(models):
    table = hg.table(models, statistics=["icc", "r2", "pseudo_r2"])
    tidy = table.tidy().set_index(["model", "term"]).estimate
    a, b, c, d = models.values()
    assert_allclose(tidy["A", "ICC (id)"], a.tau.iloc[0, 0] / (a.tau.iloc[0, 0] + a.sigma2))
    assert_allclose(tidy["D", "R2 (marginal)"], d.r_squared["marginal"])
    assert_allclose(tidy["D", "Pseudo-R2 (Residual)"], 1 - d.sigma2 / a.sigma2)
    rate = 1 - c.tau.iloc[1, 1] / b.tau.iloc[1, 1]
    assert under(table, "Fit")["Pseudo-R², rate of change"][:3] == ["", "", f"{rate:.3f}"]
    assert ("B", "Pseudo-R2 (Intercept)") not in tidy
    chosen = hg.table(models, statistics="pseudo_r2", baseline="C").tidy().set_index("term")
    assert_allclose(chosen.estimate["Pseudo-R2 (Residual)"].iloc[-1], 1 - d.sigma2 / c.sigma2)


def test_pseudo_r_squared_needs_the_same_rows_and_method(models):
    for other in (fit("wage ~ exper", WAGES.iloc[8:]), fit("wage ~ exper", reml=True)):
        table = hg.table([models["B"], other], statistics=["pseudo_r2"])
        assert not table.tidy().term.str.startswith("Pseudo").any()
        assert "Model 2: no pseudo-R² is available" in words(table)


def test_notes_count_what_is_missing_and_end_with_the_callers(models):
    gaps = WAGES.assign(union=WAGES.union.mask(np.arange(len(WAGES)) % 100 == 0))
    table = hg.table(models["B"], fit("wage ~ union", gaps, random="~ 1"), notes="Mine.")
    assert "Model 2: 5 observations left out for missing values." in words(table)
    assert words(table).endswith("do not compare models of different observations. - Mine.")


def test_deviance_tests(models):
    table = hg.table(models, tests=True)
    tests = table.tidy().query("part == 'test'")
    assert_allclose(tests.estimate, -np.diff([res.deviance for res in models.values()]))
    assert_allclose(tests.pvalue, hg.compare(models).pvalue[1:])
    assert under(table, "Deviance test against the previous model")["df"] == ["", "3", "4", "1"]
    table = hg.table(models, tests={"C": "B", "D": "B"})
    assert under(table, "Deviance test against B")["df"] == ["", "", "4", "5"]


def test_reml_fits_with_other_fixed_effects_are_tested_by_ml(models):
    fits = [fit("wage ~ exper", reml=True, level2=x) for x in (None, "~ ethn")]
    table = hg.table(fits, tests=True)
    chi2 = table.tidy().query("part == 'test'").estimate.item()
    assert_allclose(chi2, models["B"].deviance - models["C"].deviance, atol=1e-5)
    assert "for the test, both models were fitted by maximum likelihood" in words(table)


def test_a_pair_without_a_valid_test_gets_the_reason(models):
    res = models["B"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hg.ConvergenceWarning)
        stopped = hg.hlm("wage ~ exper + union", WAGES, groups="id").fit(maxiter=1)
    others = {
        "observations differ": fit("wage ~ exper + union", WAGES.iloc[8:], random="~ exper"),
        "not nested": fit("wage ~ union + married + school + ethn", random="~ 1"),
        "pooled fits": hg.pool([models["C"]] * 2),
        "did not converge": stopped,
    }
    for reason, other in others.items():
        table = hg.table([res, other], tests=True)
        assert reason in words(table)
        assert "test" not in set(table.tidy().part)
        assert under(table, "Deviance test against the previous model")["p"] == ["", "-"]


def test_a_comparison_is_laid_out_in_words(models):
    comparison = hg.compare(models)
    text = words(comparison.summary())
    assert "Parameters Log-likelihood AIC BIC chi2 df p" in text and "pvalue" not in text
    assert f"D 11 {models['D'].llf:.2f} {models['D'].aic:.1f}" in text


def test_apa(models):
    table = hg.table(models, style="apa", statistics="icc", tests=True, title="Table 2. Wages")
    assert under(table, "Fit")["Intraclass correlation"][0] == f"{models['A'].icc:.2f}"[1:]
    assert under(table, "Deviance test against the previous model")["p"][1] == "<.001"
    assert under(table, "Rate of change")["exper"][1].startswith("0.")
    assert r"\textbf{Table 2}" in table.as_latex() and r"\textit{Wages}" in table.as_latex()
    assert "<i>Note.</i>" in table.as_html() and "\N{MINUS SIGN}" in table.as_html()
    assert str(table).endswith("\n*p < .05. **p < .01. ***p < .001.")


@seed(1)
@settings(deadline=None)
@given(st.lists(st.tuples(st.floats(-8, 8), st.floats(-12, 6)), min_size=1, max_size=6))
def test_a_row_has_one_number_of_decimals_and_keeps_two_digits_of_each_error(draws):
    values = [Value(t * 10**power, 10**power) for t, power in draws]
    line = Line((), "x", values)
    (row,) = models_document("", [], [line], [""], Style(None, False, False)).blocks[0].rows
    texts = [text.strip("()") for text in (*row.cells, *row.errors) if text != "0"]
    assert len({len(text.partition(".")[2].partition("e")[0]) for text in texts}) == 1
    for value, error in zip(values, row.errors, strict=True):
        assert_allclose(float(error.strip("()")), value.se, rtol=0.051)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": ["expr"]}, "Did you mean 'exper'"),
        ({"rows": [1]}, "rows= must list"),
        ({"time": "expr"}, "Did you mean 'exper'"),
        ({"statistics": ["AIC"]}, "Choose from 'loglik'"),
        ({"tests": {"C": "Z"}}, "not the name of a model"),
        ({"tests": "B"}, "must be True, False, or a dict"),
        ({"baseline": "A"}, "Add 'pseudo_r2'"),
        ({"ratios": True}, "'A' has neither"),
        ({"style": "mla"}, "Choose from 'plain', 'apa'"),
        ({"labels": ["exper"]}, "Give a dict"),
        ({"notes": [1]}, "notes= must be text"),
        ({"alpha": 95}, "between 0 and 1"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(hg.SpecificationError, match=message):
        hg.table(models, **options)


def test_likelihoods_of_different_observations_are_said_not_to_compare():
    data = hg.datasets.load("sleepstudy")
    whole, part = (
        hg.hlm("Reaction ~ Days", rows, groups="Subject").fit() for rows in (data, data.iloc[1:])
    )
    assert "different observations" in words(hg.table([whole, part]))
    assert "different observations" not in words(hg.table([whole, whole]))


def test_an_mmrm_s_variances_are_named_for_what_they_are():
    data = hg.datasets.load("orthodont")
    res = hg.mmrm("distance ~ Sex + C(age)", data, groups="Subject", visit="age").fit()
    rows = dict(rows_of(hg.table(res, digits=3)))
    first = float(rows["Residual variance for age: 8"][0].split()[0])
    log_ratio = float(rows["Log variance ratio for age: 14"][0].split()[0])
    assert first * np.exp(log_ratio) == pytest.approx(res.visit_cov.loc[14, 14], rel=1e-3)
