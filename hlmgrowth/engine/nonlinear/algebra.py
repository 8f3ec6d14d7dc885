"""Arithmetic expressions as graphs: read from Python's syntax, evaluated, and differentiated.

Equal parts of an expression are one object, so each is evaluated once, even when a value and its
derivatives share it.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np


class UnknownOperationError(Exception):
    """An expression uses something that has no derivative here. The argument is its source."""


@dataclass(frozen=True, eq=False)
class Term:
    """A symbol, a number, or an operation on other terms.

    Make one with `symbol`, `number`, `apply` or the arithmetic operators.
    """

    operation: str
    arguments: tuple["Term", ...] = ()
    value: Any = None  # a symbol's name, or a number

    @cached_property
    def symbols(self) -> frozenset[str]:
        if self.operation == "symbol":
            return frozenset([self.value])
        return frozenset().union(*(argument.symbols for argument in self.arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unique, (self.operation, self.arguments, self.value)

    def __add__(self, other: "Term") -> "Term":
        return apply("add", self, other)

    def __sub__(self, other: "Term") -> "Term":
        return apply("subtract", self, other)

    def __mul__(self, other: "Term") -> "Term":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Term") -> "Term":
        return apply("divide", self, other)

    def __neg__(self) -> "Term":
        return apply("negative", self)


_TERMS: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()


def _unique(operation: str, arguments: tuple[Term, ...], value: Any) -> Term:
    return _TERMS.setdefault((operation, arguments, value), Term(operation, arguments, value))


def symbol(name: str) -> Term:
    return _unique("symbol", (), name)


def number(value: float) -> Term:
    return _unique("number", (), float(value))


ZERO = number(0)
ONE = number(1)


def _as_number(comparison: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: comparison(left, right).astype(float)


COMPARISONS = ("less", "less_equal", "greater", "greater_equal")
FUNCTIONS = {  # with the number of arguments that each takes
    **dict.fromkeys(["exp", "log", "log10", "log2", "log1p", "expm1", "sqrt", "square"], 1),
    **dict.fromkeys(["sin", "cos", "tanh", "arctan", "abs", "expit"], 1),
    **dict.fromkeys(["power", "minimum", "maximum"], 2),
    "where": 3,
}
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_NOT_NUMPYS: dict[str, Callable[..., Any]] = {
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    **{name: _as_number(getattr(np, name)) for name in COMPARISONS},
}


def _function(operation: str) -> Callable[..., Any]:
    return _NOT_NUMPYS.get(operation) or getattr(np, operation)


def apply(operation: str, *arguments: Term) -> Term:
    """Make the term of an operation, which has NumPy's name, and simplify zeros and ones away."""
    if all(argument.operation == "number" for argument in arguments):
        with np.errstate(all="ignore"):
            return number(_function(operation)(*(np.float64(x.value) for x in arguments)))
    first = arguments[0]
    last = arguments[-1]
    if operation == "multiply" and ZERO in arguments:
        return ZERO
    if operation == "divide" and first is ZERO:
        return ZERO
    if operation in ("add", "subtract") and last is ZERO:
        return first
    if operation in ("multiply", "divide", "power") and last is ONE:
        return first
    if (operation, first) in (("add", ZERO), ("multiply", ONE)):
        return last
    if operation == "subtract" and first is ZERO:
        return -last
    if operation == "negative" and first.operation == "negative":
        return first.arguments[0]
    return _unique(operation, arguments, None)


def read(source: str | ast.expr) -> Term:
    """Turn Python's syntax into a term, in which each name is a symbol."""
    node = ast.parse(source.strip(), mode="eval").body if isinstance(source, str) else source
    match node:
        case ast.Name(name):
            return symbol(name)
        case ast.Constant(int(value) | float(value)):
            return number(value)
        case ast.UnaryOp(ast.USub(), operand):
            return -read(operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return read(operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], read(left), read(right))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            return apply(_OPERATORS[type(comparison)], read(left), read(right))
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy"), name), arguments, []
        ) if FUNCTIONS.get(name) == len(arguments):
            return apply(name, *map(read, arguments))
    raise UnknownOperationError(ast.unparse(node))


class Evaluator:
    """Evaluates terms at some values of their symbols, and remembers every part."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)
        self._known: dict[Term, Any] = {}

    def __call__(self, term: Term) -> Any:
        if term.operation == "symbol":
            return self.values[term.value]
        if term.operation == "number":
            return term.value
        if term not in self._known:
            self._known[term] = _function(term.operation)(*map(self, term.arguments))
        return self._known[term]


def evaluate(terms: Sequence[Term], values: Mapping[str, Any]) -> list[Any]:
    """Evaluate terms at arrays that broadcast. What overflows or is undefined is not finite."""
    with np.errstate(all="ignore"):
        return list(map(Evaluator(values), terms))


def parts(term: Term) -> list[Term]:
    """List the distinct parts of a term, each after its arguments."""
    listed: dict[Term, None] = {}

    def visit(part: Term) -> None:
        if part not in listed:
            for argument in part.arguments:
                visit(argument)
            listed[part] = None

    visit(term)
    return list(listed)


def substitute(term: Term, replacements: Mapping[str, Term]) -> Term:
    """Replace symbols by terms."""
    made: dict[Term, Term] = {}
    for part in parts(term):
        if part.operation == "symbol":
            made[part] = replacements.get(part.value, part)
        elif part.arguments:
            made[part] = apply(part.operation, *(made[x] for x in part.arguments))
        else:
            made[part] = part
    return made[term]


def is_linear(term: Term, names: Collection[str]) -> bool:
    """Tell whether a term is a constant plus a multiple of each of these symbols."""
    degrees: dict[Term, int] = {}
    for part in parts(term):
        inner = [degrees[argument] for argument in part.arguments]
        if part.operation == "symbol":
            degrees[part] = int(part.value in names)
        elif not any(inner):
            degrees[part] = 0
        elif part.operation in ("add", "subtract", "negative"):
            degrees[part] = max(inner)
        elif part.operation == "multiply":
            degrees[part] = sum(inner)
        elif part.operation == "divide" and not inner[1]:
            degrees[part] = inner[0]
        elif part.operation == "where" and not inner[0]:
            degrees[part] = max(inner)
        else:
            degrees[part] = 2
    return degrees[term] <= 1


def gradient(term: Term, names: Sequence[str]) -> list[Term]:
    """Differentiate a term in each named symbol, by the chain rule from the outside in."""
    slopes = {term: ONE}
    for part in reversed(parts(term)):
        if not part.arguments or part.symbols.isdisjoint(names):
            continue
        inner = _chain(part, slopes.get(part, ZERO), names)
        for argument, slope in zip(part.arguments, inner, strict=True):
            slopes[argument] = slopes.get(argument, ZERO) + slope
    return [slopes.get(symbol(name), ZERO) for name in names]


def _chain(term: Term, outer: Term, names: Sequence[str]) -> list[Term]:
    """Multiply `outer` by the derivative of an operation in each of its arguments."""
    x = term.arguments[0]
    y = term.arguments[-1]
    match term.operation:
        case "add":
            return [outer, outer]
        case "subtract":
            return [outer, -outer]
        case "negative":
            return [-outer]
        case "multiply":
            return [outer * y, outer * x]
        case "divide":
            return [outer / y, -(outer / y * term)]
        case "power":
            return [outer * (y * apply("power", x, y - ONE)), outer * term * apply("log", x)]
        case "minimum" | "maximum":
            first_counts = _first_counts(term, names)
            return [outer * first_counts, outer * (ONE - first_counts)]
        case "where":
            return [ZERO, apply("where", x, outer, ZERO), apply("where", x, ZERO, outer)]
        case operation if operation in COMPARISONS:
            return [ZERO, ZERO]
    return [outer * substitute(_DERIVATIVES[term.operation], {"x": x})]


def _first_counts(term: Term, names: Sequence[str]) -> Term:
    """Return 1 where a minimum or a maximum takes its first argument, and 0 elsewhere.

    A tie goes as it would if the first of the named symbols in it were slightly larger. So all the
    pieces that meet at a knot agree on which side of it a visit is.
    """
    x, y = term.arguments
    comparison = "less" if term.operation == "minimum" else "greater"
    moving = next(name for name in names if name in term.symbols)
    (lead,) = gradient(x - y, [moving])
    wins_tie = apply(comparison, lead, ZERO)
    with_tie = apply(f"{comparison}_equal", x, y)
    return wins_tie * with_tie + (ONE - wins_tie) * apply(comparison, x, y)


_DERIVATIVES = {
    "exp": read("exp(x)"),
    "expm1": read("exp(x)"),
    "log": read("1 / x"),
    "log10": read("1 / (x * log(10))"),
    "log2": read("1 / (x * log(2))"),
    "log1p": read("1 / (1 + x)"),
    "sqrt": read("0.5 / sqrt(x)"),
    "square": read("2 * x"),
    "sin": read("cos(x)"),
    "cos": read("-sin(x)"),
    "tanh": read("1 - square(tanh(x))"),
    "arctan": read("1 / (1 + square(x))"),
    "abs": read("(x > 0) - (x < 0)"),
    "expit": read("expit(x) * (1 - expit(x))"),
}
