"""Each kind of model, both as ours and as a dense one."""

import dense_models
import hlmgrowth as hg

CORRELATIONS = {
    None: None,
    "AR1": hg.AR1("wave"),
    "CAR1": hg.CAR1("t"),
    "ARMA": hg.ARMA("wave", 1, 1),
    "Toeplitz": hg.Toeplitz("wave"),
    "Unstructured": hg.Unstructured("wave"),
    "Spatial": hg.Spatial("t", "w"),
}
VARIANCES = {
    None: None,
    "formula": "~ t + arm",
    "PerGroup": hg.PerGroup(),
    "Known": hg.Known("v"),
    "Proportional": hg.Proportional("v"),
}
# One of each feature, and some that have several.
KINDS = {
    "plain": {},
    "diagonal": {"tau": "diagonal"},
    "by arm": {"by_arm": True},
    "AR1": {"correlation": "AR1"},
    "ARMA": {"correlation": "ARMA", "random": "0"},
    "Toeplitz": {"correlation": "Toeplitz", "random": "0"},
    "MMRM": {"correlation": "Unstructured", "random": "0", "variance": "formula"},
    "Spatial": {"correlation": "Spatial", "variance": "Proportional", "random": "1"},
    "Known": {"variance": "Known"},
    "PerGroup": {"variance": "PerGroup", "random": "1"},
    "three levels": {"school_random": "t"},
    "slopes by school only": {"school_random": "t", "random": "1"},
    "everything": {
        "school_random": "1",
        "correlation": "CAR1",
        "variance": "formula",
        "by_arm": True,
        "tau": "diagonal",
    },
}


def both(data, tau=None, given=None, design=None, **options):
    """`given` is the same data in another form."""
    textbook = dense_models.Model(data, **options)
    levels = {"groups": "id", "random": textbook.random}
    if textbook.school_random:
        levels = {
            "groups": ["id", "school"],
            "random": {"id": textbook.random, "school": textbook.school_random},
            "level3": {"Intercept": "poor", "t": "poor"},
        }
    model = hg.hlm(
        "y ~ t + w",
        data if given is None else given,
        design=design or None,
        level2={"Intercept": "x", "t": "x"},
        tau=tau,
        tau_by="arm" if textbook.by_arm else None,
        correlation=CORRELATIONS[textbook.correlation],
        variance=VARIANCES[textbook.variance],
        **levels,
    )
    return model, textbook


def variance_parameters(res):
    return res.packed_params.iloc[len(res.params) :]
