"""Growth mixtures with several numbers of classes, from which one is chosen."""

import pickle
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from hlmgrowth.checks import check_count, listing
from hlmgrowth.core.enumeration import ClassTest, Enumeration
from hlmgrowth.core.kind import subject_of
from hlmgrowth.core.registry import pickled_results
from hlmgrowth.errors import ConvergenceWarning, NotOfferedError, SpecificationError, warn
from hlmgrowth.files.writing import write
from hlmgrowth.inference import runner
from hlmgrowth.nouns import counted
from hlmgrowth.report.class_choice import CRITERIA, choice_document
from hlmgrowth.report.document import Document
from hlmgrowth.report.noted_table import NotedTable, noted
from hlmgrowth.report.summary import Summary
from hlmgrowth.results.loading import load_saved
from hlmgrowth.results.mixture import MixtureResults
from hlmgrowth.storage import State

SAVED_AS = "mixture choice"
TITLE = "Growth mixtures by number of classes"
_MANY_FAILURES = 0.1  # of the replicates
_HOW_TO_TEST = (
    "For the bootstrap likelihood-ratio test of each number of classes against one fewer, give "
    "bootstrap=99 or call bootstrap_test()."
)


class MixtureChoice:
    """Fits with several numbers of classes, as `hg.mixture(model, classes=range(1, 6))` returns.

    `fits[3]` is the `MixtureResults` with three classes, and a loop gives the numbers of classes.
    `hg.table(fits)` sets the comparison for a manuscript.

    Examples
    --------
    >>> import hlmgrowth as hg
    >>> data = hg.datasets.load("chickweight")
    >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
    >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
    >>> fits[2].n_classes
    2
    """

    def __init__(self, enumeration: Enumeration, tests: Mapping[int, ClassTest]) -> None:
        self._enumeration = enumeration
        self._tests = dict(tests)
        self._results = {count: MixtureResults(fit) for count, fit in enumeration.fits.items()}

    def __getitem__(self, count: int) -> MixtureResults:
        if count not in self._results:
            raise KeyError(f"No fit has {count!r} classes. Choose from {listing(self._results)}.")
        return self._results[count]

    def __iter__(self) -> Iterator[int]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

        def __getattr__(self, name: str) -> Any:
            """Refuse, with what to do instead, a name that belongs to one of the fits."""
            if not name.startswith("_") and hasattr(MixtureResults, name):
                raise NotOfferedError(
                    f"{name} belongs to one fit. Choose a number of classes from table(), as in "
                    f"fits[{max(self)}].{name}."
                )
            raise AttributeError(
                f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self
            )

    def table(self) -> NotedTable:
        """Tabulate the fit of each number of classes.

        Returns
        -------
        DataFrame
            A row for each number of classes, with `llf`, `npar`, `aic`, `bic`, `adjusted_bic` and
            `entropy`; the least of the `shares` and of the `class_counts`, as `smallest_share` and
            `smallest_count`; `n_best`, `converged`, and whether a class is `flagged`. The bootstrap
            test adds the likelihood ratio `lr`, its `pvalue`, and the replicates that `failed`.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
        >>> fits.table()["npar"].to_dict()
        {1: 3, 2: 6}
        """
        rows = [_row(res) for res in self._results.values()]
        table = pd.DataFrame(rows, pd.Index(list(self), name="classes"))
        if self._tests:
            tests = {k: (x.statistic, x.pvalue, x.n_failed) for k, x in self._tests.items()}
            table = table.join(
                pd.DataFrame.from_dict(tests, "index", None, ["lr", "pvalue", "failed"])
            )
            table["failed"] = table["failed"].fillna(0).astype(int)
        return noted(table, TITLE, [*self._cautions(), *(self._test_notes() or [_HOW_TO_TEST])])

    def bootstrap_test(self, replicates: int = 99, *, seed: Any = None, n_jobs: int = 1) -> Self:
        """Test each number of classes against one fewer, by the bootstrap likelihood-ratio test.

        Each replicate is drawn from the fit with one class fewer, at the subjects' own times and
        predictors, and both models are fitted to it. The p-value is (1 + the replicates whose ratio
        reaches the observed one) / (1 + the replicates), so with 99 it is at least 0.01. Replicates
        in which a model has no maximum are left out, and counted.

        Parameters
        ----------
        replicates : int, default 99
            The number of simulated data sets for each test.
        seed : int or Generator, optional
            Makes the replicates repeatable, whatever `n_jobs` is. By default the fits' seed does.
        n_jobs : int, default 1
            The number of worker processes; -1 for one on each core.

        Returns
        -------
        MixtureChoice
            The same fits, with the tests in their table and summary.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
        >>> float(fits.bootstrap_test(4).table().loc[2, "pvalue"])
        0.2
        """
        replicates = check_count("replicates", replicates, 1)
        enumeration = self._enumeration
        entropy = enumeration.entropy if seed is None else runner.draw_entropy(seed)
        tests = {k: enumeration.test(k, replicates, entropy, n_jobs) for k in self if k > 1}
        if not tests:
            raise SpecificationError("One class has nothing to be tested against. Fit two as well.")
        for count, test in tests.items():
            if test.n_failed > _MANY_FAILURES * replicates:
                warn(f"{_failures(count, test)} Do not rely on its p-value.", ConvergenceWarning)
        return type(self)(enumeration, tests)

    def summary(self) -> Summary:
        """Lay out the comparison, with a column for each number of classes.

        Returns
        -------
        Summary
            It prints as text, shows as HTML in a notebook, and can be saved for Word or LaTeX.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
        >>> "Adjusted BIC" in fits.summary().as_text()
        True
        """
        table = pd.DataFrame(self.table())
        notes = [*self._notes({}), *([] if self._tests else [_HOW_TO_TEST])]
        return Summary(choice_document(table, TITLE, notes, 2), [table])

    def plot(self, ax: Any = None) -> Any:
        """Draw the criteria, the entropy and the smallest class against the number of classes.

        Parameters
        ----------
        ax : sequence of three matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        Figure
            The matplotlib figure.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
        >>> fits.plot().axes[1].get_ylabel()
        'Entropy'
        """
        from hlmgrowth.plots.class_choice import plot_choice

        return plot_choice(self.table(), CRITERIA, ax)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write all the fits and their tests to a file, which `hg.MixtureChoice.load` opens.

        Parameters
        ----------
        fname : path or binary file
            Where to write.
        remove_data : bool, default False
            Whether to leave out the rows of the data. No bootstrap test can be run without them.

        Returns
        -------
        None
            The file is written.

        Examples
        --------
        >>> import hlmgrowth as hg
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> fits = hg.mixture(model, classes=[1, 2], starts=5, seed=0)
        >>> import io
        >>> file = io.BytesIO()  # or a path, such as "fits.pickle"
        >>> fits.save(file)
        """
        saved = type(self)(self._enumeration.without_rows(), self._tests) if remove_data else self
        content = pickle.dumps(saved, protocol=4)
        if hasattr(fname, "write"):
            fname.write(content)
        else:
            write({fname: content})

    @classmethod
    def load(cls, fname: Any) -> Any:
        """Open the fits that `save` wrote.

        The file is a pickle, which can run code, so open only files that you trust.

        Parameters
        ----------
        fname : path or binary file
            The saved fits.

        Returns
        -------
        MixtureChoice
            The fits and their tests, as they were saved.

        Examples
        --------
        >>> import hlmgrowth as hg, io
        >>> data = hg.datasets.load("chickweight")
        >>> model = hg.hlm("weight ~ Time", data, groups="Chick", random="~ 0")
        >>> file = io.BytesIO()  # or a path, such as "fits.pickle"
        >>> hg.mixture(model, classes=[1, 2], starts=5, seed=0).save(file)
        >>> list(hg.MixtureChoice.load(io.BytesIO(file.getvalue())))
        [1, 2]
        """
        return load_saved(fname, cls)

    def _notes(self, labels: Mapping[str, str]) -> list[str]:
        """Return the notes that a manuscript needs."""
        fit = next(iter(self._enumeration.fits.values()))
        subject = subject_of(fit)
        wording = fit.kind.wording.with_labels(labels)
        units = wording.units(subject.name)
        sample = (
            f"Maximum likelihood fits of {wording.outcome} to {fit.nobs:,} observations of "
            f"{wording.counted(len(subject.ids), subject.name)}. BIC uses the number of {units}, "
            "and adjusted BIC (that number + 2) / 24. The smallest class is given by its estimated "
            f"share, and by the {units} for whom it is the most likely."
        )
        if fit.dropped.rows:
            sample += f" Missing values left out {counted(fit.dropped.rows, 'observation')}."
        return [sample, *self._cautions(), *self._test_notes()]

    def _cautions(self) -> list[str]:
        notes = []
        for count, res in self._results.items():
            faults = [] if res.converged else ["the fit did not converge"]
            for number, flag in res.flags.items():
                verb = "has a" if flag == "collapsing variance" else "is"
                faults.append(f"class {number} {verb} {flag}")
            if n_collapsed := int(res.starts["collapsed"].sum()):
                faults.append(
                    f"{n_collapsed:,} of {counted(len(res.starts), 'start')} ended with a class's "
                    "level-1 variance at zero, where the likelihood has no maximum"
                )
            if faults:
                notes.append(f"With {counted(count, 'class')}, {'; '.join(faults)}.")
        return notes

    def _test_notes(self) -> list[str]:
        if not self._tests:
            return []
        replicates = max(len(test.ratios) for test in self._tests.values())
        notes = [
            "The bootstrap likelihood-ratio test is against one class fewer, with "
            f"{counted(replicates, 'replicate')}, so p is at least {1 / (1 + replicates):.2g}."
        ]
        for count, test in self._tests.items():
            if np.isnan(test.statistic):
                notes.append(f"There is no test of {count} classes, as a variance collapsed.")
            elif test.n_failed:
                notes.append(_failures(count, test))
        return notes

    def __reduce__(self) -> tuple[Any, ...]:
        tests = {count: tuple(test) for count, test in self._tests.items()}
        state: State = self._enumeration.dump() | {"tests": tests}
        return pickled_results(SAVED_AS, state)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def manuscript_table(
    fits: MixtureChoice,
    title: Any,
    labels: Mapping[str, str],
    notes: list[str],
    digits: int | None,
    apa: bool,
) -> Document:
    """Lay out the comparison as `hg.table` shows it."""
    notes = [*fits._notes(labels), *notes]  # noqa: SLF001
    title = TITLE if title is None else str(title)
    return choice_document(fits.table(), title, notes, 1 if digits is None else digits, apa)


def _row(res: MixtureResults) -> dict[str, Any]:
    return {
        "llf": res.llf,
        "npar": len(res.packed_params),
        "aic": res.aic,
        "bic": res.bic,
        "adjusted_bic": res.adjusted_bic,
        "entropy": res.entropy,
        "smallest_share": res.shares.min(),
        "smallest_count": res.class_counts.min(),
        "n_best": res.n_best,
        "converged": res.converged,
        "flagged": bool(res.flags),
    }


def _failures(count: int, test: ClassTest) -> str:
    return (
        f"In the test of {count} classes, {test.n_failed} of {len(test.ratios)} replicates had no "
        "maximum, and are left out."
    )
