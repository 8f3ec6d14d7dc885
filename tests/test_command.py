"""`hlmgrowth fit`, on files as people save them."""

import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import hlmgrowth as hg
from hlmgrowth.cli import main
from samples import panel, school_panel

DATA = panel().round(3).assign(g=lambda d: d.g.replace("a", "ä"))
TEXT = DATA.to_csv(index=False, lineterminator="\n")
EUROPEAN = DATA.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def fit(capsys):
    def run(path, *flags, formula="y ~ t"):
        status = main(["fit", str(path), formula, "--groups", "id", *map(str, flags)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def clean():
    return f"{hg.hlm('y ~ t', DATA, groups='id', level2='~ x + g').fit().summary()}\n"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.CSV", lambda p: p.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))),
        ("a.csv", lambda p: p.write_bytes(TEXT.replace("\n", "\n,,,,,,\n\n", 3).encode())),
        ("a.tsv", lambda p: DATA.to_csv(p, sep="\t", index=False)),
        ("a.xlsx", lambda p: DATA.to_excel(p, index=False)),
        ("a.parquet", DATA.to_parquet),
        ("a.sav", lambda p: pyreadstat.write_sav(DATA, str(p))),
        ("a.dta", lambda p: pyreadstat.write_dta(DATA, str(p))),
        ("a.xpt", lambda p: pyreadstat.write_xport(DATA, str(p))),
    ],
)
def test_each_format_gives_the_clean_result(name, write, fit, clean, tmp_path):
    write(tmp_path / name)
    assert fit(tmp_path / name, "--level2", "~ x + g") == (0, clean, "")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (EUROPEAN.encode(), ["--sep", ";", "--decimal", ","]),
        (DATA.to_csv(index=False, decimal=",").encode(), ["--decimal", ","]),
        (TEXT.encode("cp1252"), ["--encoding", "cp1252"]),
        (TEXT.encode("utf-16"), ["--encoding", "utf-16"]),
        (f"My study\n\n{TEXT}".encode(), ["--skiprows", "2"]),
        (f"My study,,,,,,\n{TEXT}".encode(), ["--skiprows", "1"]),
    ],
    ids=range(6),
)
def test_a_file_that_needs_a_flag_is_told_so(content, flags, fit, clean, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(content)
    status, out, error = fit(path, "--level2", "~ x + g")
    assert (status, out) == (2, "")
    assert flags[0] in error
    assert fit(path, "--level2", "~ x + g", *flags) == (0, clean, "")


def test_sheets(fit, clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["a"], "by": ["b"]}).to_excel(book, sheet_name="About", index=False)
        DATA.to_excel(book, sheet_name="Scores", index=False, startrow=2)
    assert "--sheet" in fit(path)[2]
    assert "--skiprows" in fit(path, "--sheet", "Scores")[2]
    assert fit(path, "--sheet", 2, "--skiprows", 2, "--level2", "~ x + g") == (0, clean, "")


def test_codes_for_missing_values(fit, tmp_path):
    DATA.assign(y=DATA.y.astype(object).mask(DATA.index < 3, ".")).to_csv(
        path := tmp_path / "a.csv"
    )
    assert "--na-values" in fit(path)[2]
    assert "3 rows" in fit(path, "--na-values", ".")[1]
    coded = DATA.assign(y=DATA.y.mask(DATA.index < 3, -99))
    pyreadstat.write_sav(coded, str(path := tmp_path / "a.sav"), missing_ranges={"y": [-99]})
    assert "3 rows" in fit(path)[1]


def test_ids_keep_their_spelling_and_are_written_as_text(fit, tmp_path):
    data = DATA.assign(id=DATA.id.map(lambda k: {0: "007", 1: "=1+1"}.get(k, str(k))))
    data.to_csv(path := tmp_path / "a.csv", index=False)
    assert fit(path, "--coefs", tmp_path / "c.xlsx", "--report", tmp_path / "r.html")[0] == 0
    written = pd.read_excel(tmp_path / "c.xlsx", dtype={"id": str}).set_index("id")
    expected = hg.hlm("y ~ t", data, groups="id").fit().group_coefs()
    assert list(written.index) == list(expected.index)
    assert_allclose(written, expected)
    assert "<img" in (tmp_path / "r.html").read_text("utf-8")


def test_flags_reach_the_model(fit, tmp_path):
    (data := school_panel().round(3)).to_csv(path := tmp_path / "a.csv", index=False)
    flags = ["--groups", "school", "--random", "school = ~ 1", "--level2", "t = ~ x", "--ml"]
    options = {"random": {"school": "~ 1"}, "level2": {"t": "~ x"}, "correlation": hg.AR1("wave")}
    res = hg.hlm("y ~ t", data, groups=["id", "school"], **options).fit(reml=False)
    assert fit(path, *flags, "--correlation", "AR1(wave)")[1] == f"{res.summary()}\n"


@pytest.mark.parametrize(("flags", "status"), [(["--level2", "~ xx"], 2), (["--maxiter", "1"], 1)])
def test_a_failed_run_leaves_the_outputs(flags, status, fit, tmp_path):
    (path := tmp_path / "a.csv").write_text(TEXT, "utf-8")
    (report := tmp_path / "r.html").write_text("mine")
    assert fit(path, "--report", report, "--coefs", tmp_path / "c.csv", *flags)[0] == status
    assert report.read_text() == "mine"
    assert {x.name for x in tmp_path.iterdir()} == {"a.csv", "r.html"}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.sav", "a.sas7bdat", "a.parquet", "a.doc"])
def test_a_broken_file_gets_a_message(name, fit, tmp_path):
    (tmp_path / name).write_bytes(bytes(range(256)))
    status, _, error = fit(tmp_path / name)
    assert status == 2
    assert name in error


def test_the_data_file_is_never_overwritten(fit, tmp_path):
    (path := tmp_path / "a.csv").write_text(TEXT, "utf-8")
    assert "is the data file" in fit(path, "--coefs", path)[2]
