"""Looking inside formulas, and making new ones from them."""

from collections.abc import Callable, Mapping, Sequence

from regdsl.columns import Series
from regdsl.runtime.formulas import Apply, Formula, Parameter, Variable, apply, leaves, substitute

Values = Mapping[str, Formula]  # what stands in for some variables, by key


def variables_in(*formulas: Formula) -> list[Variable]:
    """Each once, from left to right."""
    return list({leaf.key: leaf for leaf in leaves(*formulas) if isinstance(leaf, Variable)}.values())


def positions_in(*formulas: Formula) -> list[int]:
    """Of the parameters that formulas depend on."""
    return sorted({leaf.position for leaf in leaves(*formulas) if isinstance(leaf, Parameter)})


def with_values(formula: Formula, values: Values) -> Formula:
    return substitute(formula, lambda leaf: values.get(leaf.key) if isinstance(leaf, Variable) else None)


def with_parameters(formula: Formula, values: Mapping[int, Formula]) -> Formula:
    return substitute(formula, lambda leaf: values.get(leaf.position) if isinstance(leaf, Parameter) else None)


def rebuilt(formula: Formula, change: Callable[[Series], Formula], done: dict[Series, Formula]) -> Formula:
    """The formula with `change` made to each of its parts, the innermost first. `done` may serve several calls."""
    if not isinstance(formula, Series):
        return formula
    if formula not in done:
        part: Formula = formula
        if isinstance(formula, Apply):
            part = apply(formula.name, *(rebuilt(argument, change, done) for argument in formula.arguments))
        done[formula] = change(part) if isinstance(part, Series) else part
    return done[formula]


def sharing(formulas: Sequence[Formula]) -> tuple[list[Formula], int]:
    """The formulas with equal parts made one, so that `values_at` computes each once; and how many parts there are."""
    known: dict[object, Series] = {}
    done: dict[Series, Formula] = {}

    def first_like(part: Series) -> Series:
        if isinstance(part, Apply):
            return known.setdefault((part.name, *part.arguments), part)
        return known.setdefault(part.position if isinstance(part, Parameter) else part, part)

    return [rebuilt(formula, first_like, done) for formula in formulas], len(known)
