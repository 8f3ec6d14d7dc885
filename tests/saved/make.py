"""Write a saved result of each kind that is not here yet, with what it must give when opened.

    python tests/saved/make.py

Never replace a file here: every later release has to open it.
"""

import json
from contextlib import suppress
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import hlmgrowth as hg

HERE = Path(__file__).parent


def two_level():
    data = hg.datasets.load("head_start").astype({"centre": "category"})
    data = data.assign(child="c" + data.child.astype(str), math=data.math.mask(data.index == 5))
    return hg.hlm(
        "science ~ center(months) + bs(np.log(age), df=3) + group_center(math)",
        data.iloc[::-1],
        groups="child",
        level2={"Intercept": "C(centre, Sum) + standardize(hours)", "center(months)": "language"},
        random="~ center(months)",
    ).fit()


def three_levels_with_structures():
    data = hg.datasets.load("head_start").assign(child=lambda d: "c" + d.child.astype(str))
    data["room"] = pd.factorize(data.child)[0] % 12
    return hg.hlm(
        "science ~ months",
        data,
        groups=["child", "room"],
        level2="hours",
        level3={"months": "center(room)"},
        random={"room": "1"},
        tau={"child": "diagonal"},
        tau_by="language",
        correlation=hg.CAR1("months"),
        variance="~ center(age)",
    ).fit(cov_type="CR2")


def mmrm():
    data = hg.datasets.load("head_start").assign(child=lambda d: "c" + d.child.astype(str))
    structure = {"correlation": hg.Unstructured("wave"), "variance": "C(wave)", "random": "0"}
    return hg.hlm("math ~ C(wave)", data, groups="child", **structure).fit(ddf="kenward-roger")


def weighted():
    data = hg.datasets.load("head_start").assign(
        w=lambda d: 1 + d.child % 3, psu=lambda d: d.child % 4
    )
    data["child"] = "c" + data.child.astype(str)
    design = hg.SurveyDesign("centre", "psu", weights="wave", group_weights="w")
    return hg.hlm("science ~ months", data, groups="child", design=design).fit(cov_type="jackknife")


def _scores():
    data = hg.datasets.load("head_start").assign(child=lambda d: "c" + d.child.astype(str))
    return data.assign(
        band=pd.qcut(data.science, 3, ["low", "middle", "high"]),
        room=pd.factorize(data.child)[0] % 12,
    )


def from_dask():
    data = dd.from_pandas(_scores(), 3)
    return hg.hlm("science ~ center(months)", data, groups="child", level2="language").fit(
        cov_type="CR1"
    )


def _generalized(formula, family, **options):
    return hg.hglm(
        formula, _scores(), family=family, **{"groups": "child", "random": "1"} | options
    )


def binomial_in_schools():
    return _generalized(
        "I(math > reading) ~ months", "binomial", link="probit", groups=["child", "room"]
    ).fit(n_quad=1, cov_type="CR1")


def poisson():
    return _generalized(
        "I(np.round(np.exp(math))) ~ months", "poisson", exposure="age", tau_by="language"
    ).fit()


def negbin_weighted():
    design = hg.SurveyDesign("centre", "room", group_weights="hours")
    return _generalized("I(np.round(5 * np.exp(math))) ~ months", "negbin", design=design).fit()


def gamma():
    return _generalized("np.exp(science) ~ months", "gamma", random="months").fit()


def ordinal():
    return _generalized("band ~ months", "ordinal", level2="language").fit()


def nominal():
    return _generalized("pd.cut(math - reading, [-99, -0.5, 0.5, 99]) ~ months", "nominal").fit()


def censored():
    return _generalized("science ~ months", hg.Censored(-1, 1.5)).fit()


def observe(res):
    rows = {"child": ["c7", "c90"], "months": [2.0, 7.0], "age": [55.0, 60.0], "math": [0.0, 1.0]}
    rows["wave"] = [2, 4]
    tables = {
        "packed_params": res.packed_params,
        "pvalues": res.pvalues,
        "reliability": res.reliability,
        "group_coefs": res.group_coefs().iloc[-1],
        "forecasts": res.get_prediction(rows).summary_frame(),
        "fit": [res.llf, res.model.loglike(res.packed_params), res.dropped.rows],
    }
    with suppress(hg.DataError):  # if it was saved without its rows
        tables["fitted"] = res.fittedvalues.iloc[:3]
    return {name: np.asarray(table, float).tolist() for name, table in tables.items()}


if __name__ == "__main__":
    linear = [two_level, three_levels_with_structures, mmrm, weighted, from_dask]
    for make in [
        *linear,
        binomial_in_schools,
        poisson,
        negbin_weighted,
        gamma,
        ordinal,
        nominal,
        censored,
    ]:
        if not (path := HERE / f"{make.__name__}.pickle").exists():
            make().save(path)
            found = observe(hg.HLMResults.load(path))
            path.with_suffix(".json").write_text(json.dumps(found) + "\n")
