"""Look up in the table of offers whether one model has something, and refuse it if not."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from hlmgrowth.core.offers import (
    EVERY_KIND,
    KINDS,
    NEEDS,
    NO_KIND,
    NOT_POOLED,
    RESTRICTIONS,
    SURVEY_REGRESSIONS,
)
from hlmgrowth.errors import NotOfferedError
from hlmgrowth.nouns import and_list

_ANY_KIND = frozenset().union(*(row.offers for row in KINDS.values()))
_ANY_REGRESSION = frozenset().union(*(row.offers for row in SURVEY_REGRESSIONS.values()))


class Support(NamedTuple):
    """A model as the table sees it: its kind, and the features that can rule things in or out."""

    kind: str
    features: frozenset[str] = frozenset()

    def offers(self, entry: str) -> bool:
        """Tell whether the model has a public name or an option."""
        return self._refusal(entry) is None

    def require(self, entry: str) -> None:
        """Refuse a public name or an option that the model lacks, saying what to do instead."""
        refusal = self._refusal(entry)
        if refusal is not None:
            raise NotOfferedError(f"{entry} {refusal}")

    def refuse(self, entry: str) -> NoReturn:
        """Refuse a name that exists only so as to say what to do instead."""
        raise NotOfferedError(f"{entry} {self._refusal(entry)}")

    def _refusal(self, entry: str) -> str | None:
        """Return the rest of the sentence that refuses an entry, or None if it is offered."""
        if entry in NO_KIND:
            return NO_KIND[entry]
        row = KINDS.get(self.kind) or SURVEY_REGRESSIONS[self.kind]
        if entry in EVERY_KIND and entry not in row.instead:
            return None
        if entry not in row.offers:
            if entry in row.instead:
                return f"{row.reason}. {row.instead[entry]}"
            return f"is not offered for a model made by {row.maker}.{_others_that_offer(entry)}"
        for feature, restriction in RESTRICTIONS.items():
            if feature in self.features and entry in restriction.instead:
                return f"{restriction.reason}. {restriction.instead[entry]}"
        need = NEEDS.get(entry)
        if need is not None and need.feature not in self.features:
            return need.refusal
        return None


def makers_of(entry: str) -> list[str]:
    """List the calls whose models offer an entry, without those that are a case of another."""
    makers = list(dict.fromkeys(row.maker for row in KINDS.values() if entry in row.offers))
    return [x for x in makers if not any(x.startswith(f"{other} ") for other in makers)]


def _others_that_offer(entry: str) -> str:
    makers = makers_of(entry)
    if not makers:
        return ""
    return f" Fit the model with {and_list(makers, 'or')}."


def refuse_for_pooled(entry: str, has_means: bool = True) -> NoReturn:
    """Refuse for pooled results something that only each of their fits has."""
    instead = NOT_POOLED.instead.get(entry)
    if instead is None or (entry == "predict" and not has_means):
        instead = "Ask each of the fits that were pooled."
    raise NotOfferedError(f"{entry} {NOT_POOLED.reason}. {instead}")


def missing_attribute(
    results: object, name: str, support: Callable[[], Support], is_pooled: bool = False
) -> Any:
    """Do the work of `__getattr__`: refuse a name that other results have, with what to do instead.

    `support` is called only for such a name, since results that are being opened have no fit yet.
    """
    if isinstance(getattr(type(results), name, None), property):
        # Python comes here when a property raises an AttributeError. Let that one out.
        return object.__getattribute__(results, name)
    if name in _ANY_KIND or name in _ANY_REGRESSION or name in EVERY_KIND:
        support().require(name)
        if is_pooled:
            refuse_for_pooled(name, support().offers("marginal_means"))
    raise AttributeError(
        f"{type(results).__name__!r} object has no attribute {name!r}", name=name, obj=results
    )


def left_out(part: object) -> NotImplementedError:
    """Make the error for a kind whose row in the table lists something that it does not do."""
    return NotImplementedError(
        f"The table of offers lists something that {type(part).__name__} does not implement."
    )
