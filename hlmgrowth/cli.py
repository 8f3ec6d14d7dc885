"""The `hlmgrowth` command."""

import argparse
import io
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hlmgrowth.demo import demo
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.flags import (
    ARGUMENTS,
    DESIGN,
    FILE_OPTIONS,
    in_order,
    make_parser,
    read_family,
    read_formulas,
    read_structure,
)
from hlmgrowth.formula.syntax import parse_model
from hlmgrowth.formula.table import is_dask
from hlmgrowth.models.hglm import hglm
from hlmgrowth.models.hlm import hlm
from hlmgrowth.report import files
from hlmgrowth.sampling.design import SurveyDesign
from hlmgrowth.workflow.reading import Reader


def _check_outputs(args: argparse.Namespace) -> None:
    for path, offered in ((args.report, (".html", ".htm")), (args.coefs, files.SHEETS)):
        if path is not None:
            files.extension(path, offered)
            if (
                files.check_place(path).exists()
                and Path(args.file).exists()
                and files.check_place(path).samefile(args.file)
            ):
                raise SpecificationError(f"{path!r} is the data file. Write to another name.")


def _fit(args: argparse.Namespace) -> int:
    _check_outputs(args)
    family = read_family(args)
    outcome = parse_model(args.formula)[0]
    options = {name: getattr(args, name) for name in FILE_OPTIONS}
    reader = Reader(
        args.file,
        options,
        args.na_values,
        not args.no_labels,
        args.groups,
        [] if args.family == "nominal" or args.categories else re.findall(r"[\w.]+", outcome),
    )
    data = reader.read()
    for name in ("family", "correlation", "variance", *DESIGN) if is_dask(data) else ():
        if getattr(args, name) is not None:
            raise SpecificationError(
                f"{name}= is not offered for a folder, which is fitted by Dask. Give one file."
            )
    if not set(args.groups) <= set(data.columns) and (hint := reader.hint(data, args.groups)):
        raise DataError(f"{args.file} has no column {args.groups[0]!r}. {hint}")
    design = {name: getattr(args, name) for name in DESIGN if getattr(args, name) is not None}
    if args.categories:
        data = in_order(data, outcome, args.categories)
    make: Any = hglm if family else hlm
    model = make(
        args.formula,
        data,
        groups=args.groups,
        **{
            name: read_formulas(name, getattr(args, name))
            for name in ("level2", "level3", "random")
        },
        tau=args.tau,
        tau_by=args.tau_by,
        correlation=read_structure(args.correlation),
        variance=read_structure(args.variance),
        design=SurveyDesign(**design) if design else None,
        eval_env=-1,
        **family,
    )
    if used := [name for name in reader.labelled if name in model._design.categories]:
        warnings.warn(
            f"Read as categories, by their value labels: {', '.join(used)}. --no-labels keeps the "
            "numbers.",
            stacklevel=1,
        )
    fitting = {
        name: getattr(args, name)
        for name in ("method", "maxiter", "ddf", "cov_type", "cluster", *["n_quad"] * bool(family))
    }
    res = model.fit(
        reml=False if args.ml else None, seed=0 if args.cov_type == "bootstrap" else None, **fitting
    )
    summary, outputs = res.summary().as_text(), {}
    if res.converged and args.report:
        outputs[args.report] = res._report(None, args.time)
    if res.converged and args.coefs:
        outputs[args.coefs] = files.sheet(
            res.group_coefs().reset_index(allow_duplicates=True),
            files.extension(args.coefs, files.SHEETS),
        )
    files.write(outputs)
    with suppress(BrokenPipeError):
        print(summary, flush=True)
    if not res.converged:
        _say("error", "The fit did not converge, so no file was written.")
    return int(not res.converged)


def _say(kind: str, message: object, *_: object) -> None:
    """The library's messages name arguments, and here those are flags."""
    text = re.sub(
        rf"\b({'|'.join(ARGUMENTS)})=",
        lambda match: f"--{match[1].replace('_', '-')} ",
        str(message),
    )
    text = re.sub(r"(--[\w-]+) (?=[ .,:]|$)", r"\1", text).replace(
        "Convert it with pd.to_numeric, or read", "Read"
    )
    text = re.sub(r"pd\.Categorical\(.*ordered=True\)", "--categories NAME NAME ...", text)
    print(f"hlmgrowth: {kind}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be outside its encoding
    if args.command == "demo":
        print(demo())
        return 0
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _say("note", message)
        try:
            return _fit(args)
        except (DataError, SpecificationError, ImportError, OSError) as error:
            _say("error", error)
            return 2
