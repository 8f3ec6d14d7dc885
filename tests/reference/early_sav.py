"""Write the `early` trial as a wide SPSS file: python tests/reference/early_sav.py"""

import pyreadstat

import hlmgrowth as hg

wide = hg.datasets.load("early").pivot(index=["id", "trt"], columns="age", values="cog")
wide = wide.set_axis(["cog12", "cog18", "cog24"], axis=1).reset_index()
pyreadstat.write_sav(
    wide.assign(trt=1 * (wide.trt == "Y")).rename(columns={"trt": "arm"}),
    str(hg.datasets.path("early.sav")),
    file_label="Singer & Willett (2003), ch. 3; from R package mlmRev",
    variable_value_labels={"arm": {0: "control", 1: "intervention"}},
    variable_measure={"arm": "nominal"},
)
