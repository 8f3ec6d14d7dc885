"""A design as plain state."""

import importlib
import pickle
from types import ModuleType

from hlmgrowth.engine.gaussian.rows import Layout, Rows
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.coding import Coding, Column
from hlmgrowth.formula.design import Design, Observations
from hlmgrowth.formula.expressions import Expression
from hlmgrowth.formula.factors import Factor
from hlmgrowth.formula.sample import Dropped
from hlmgrowth.formula.variables import Variable
from hlmgrowth.storage import State
from hlmgrowth.storage.labels import dump_index, load_index


def dump_design(design: Design) -> State:
    layout, dropped = design.layout, design.dropped
    return {
        "formula": design.formula,
        "outcome": _dump_factor(design.outcome),
        "level1": _dump_coding(design.level1),
        "n_level1": design.n_level1,
        "level2": _dump_coding(design.level2),
        "means": {name: _dump_factor(factor) for name, factor in design.means.items()},
        "layout": {"random": layout.random, "column": layout.column, "value": layout.value},
        "ids": dump_index(design.ids),
        "group_variables": _dump_variables(design.group_variables),
        "level2_values": design.level2_values,
        "dropped": {"rows": dropped.rows, "groups": dropped.groups, "columns": dropped.by_column},
        "rows": None if design.held is None else _dump_rows(design.held),
    }


def load_design(state: State) -> Design:
    level1, ids = _load_coding(state["level1"]), load_index(state["ids"])
    layout, dropped = state["layout"], state["dropped"]
    return Design(
        formula=state["formula"],
        outcome=_load_factor(state["outcome"]),
        level1=level1,
        n_level1=state["n_level1"],
        level2=_load_coding(state["level2"]),
        means={name: _load_factor(factor) for name, factor in state["means"].items()},
        layout=Layout(len(level1.columns), layout["random"], layout["column"], layout["value"]),
        ids=ids,
        group_variables=_load_variables(state["group_variables"]),
        level2_values=state["level2_values"],
        dropped=Dropped(dropped["rows"], dropped["groups"], dropped["columns"]),
        held=None if state["rows"] is None else _load_rows(state["rows"], len(ids)),
    )


def _dump_rows(held: Observations) -> State:
    return {
        "y": held.rows.y,
        "columns": held.rows.columns,
        "groups": held.rows.grouping.codes,
        "index": dump_index(held.index),
        "variables": _dump_variables(held.variables),
    }


def _load_rows(state: State, n_groups: int) -> Observations:
    rows = Rows(state["y"], state["columns"], Grouping(state["groups"], n_groups))
    return Observations(rows, load_index(state["index"]), _load_variables(state["variables"]))


def _dump_variables(variables: dict[str, Variable]) -> State:
    return {
        name: {
            "kind": v.kind,
            "values": v.values,
            "missing": v.missing,
            "categories": None if v.categories is None else dump_index(v.categories),
            "ordered": v.ordered,
        }
        for name, v in variables.items()
    }


def _load_variables(state: State) -> dict[str, Variable]:
    variables = {}
    for name, v in state.items():
        categories = None if v["categories"] is None else load_index(v["categories"])
        variables[name] = Variable(
            name, v["kind"], v["values"], v["missing"], categories, v["ordered"]
        )
    return variables


def _dump_coding(coding: Coding) -> State:
    return {
        "factors": {source: _dump_factor(factor) for source, factor in coding.factors.items()},
        "columns": [{"name": c.name, "term": c.term, "parts": c.parts} for c in coding.columns],
    }


def _load_coding(state: State) -> Coding:
    return Coding(
        {source: _load_factor(factor) for source, factor in state["factors"].items()},
        [Column(c["name"], c["term"], c["parts"]) for c in state["columns"]],
    )


def _dump_factor(factor: Factor) -> State:
    expression, modules, constants = factor.expression, {}, {}
    for name, value in expression.constants.items():
        if isinstance(value, ModuleType):
            modules[name] = value.__name__
            continue
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise SpecificationError(
                f"Cannot save {name!r}, which the term {expression.source} uses ({error}). Define "
                "it with def at the top level of a module, or make the term a column of the data."
            ) from None
        constants[name] = value
    return {
        "source": expression.source,
        "columns": expression.columns,
        "modules": modules,
        "constants": constants,
        "memory": expression.memory,
        "levels": factor.levels,
        "width": factor.width,
        "rowwise": factor.rowwise,
    }


def _load_factor(state: State) -> Factor:
    modules = {name: importlib.import_module(path) for name, path in state["modules"].items()}
    constants = {**state["constants"], **modules}
    expression = Expression(state["source"], state["columns"], constants, state["memory"])
    return Factor(expression, state["levels"], state["width"], state["rowwise"])
