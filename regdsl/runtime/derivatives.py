"""The one differentiator: exact derivatives of formulas, by the chain rule."""

from collections.abc import Callable

from regdsl.columns import Series
from regdsl.errors import Error
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Apply, Formula, Parameter, Variable, apply, combined
from regdsl.runtime.operations import OPERATIONS

# Their slopes can be infinite or undefined where the other factor is exactly 0, and then the product is 0.
_STEEP = {"^", "sqr", "sqrt", "_powlog", "_choose", "_chain"}


def derivative(of: Formula, by: Parameter | Variable) -> Formula:
    """The derivative in one parameter or variable. It is the number 0.0 if the formula does not depend on it."""
    if isinstance(by, Parameter):
        return _differentiate(of, lambda leaf: isinstance(leaf, Parameter) and leaf.position == by.position, {})
    return _differentiate(of, lambda leaf: isinstance(leaf, Variable) and leaf.key == by.key, {})


def _differentiate(part: Formula, is_target: Callable[[Series], bool], done: dict[int, Formula]) -> Formula:
    if not isinstance(part, Apply):
        return float(isinstance(part, Series) and is_target(part))
    if id(part) not in done:
        products = []
        for position, argument in enumerate(part.arguments):
            inner = _differentiate(argument, is_target, done)
            if inner != 0.0 and (outer := _slope(part, position)) != 0.0:
                products.append(_times(outer, inner, "_chain" if part.name in _STEEP else "*"))
        done[id(part)] = combined("+", products) if products else 0.0
    return done[id(part)]


def _slope(part: Apply, position: int) -> Formula:
    operation = OPERATIONS[part.name]
    if position >= len(operation.slopes):
        raise Error(f"{operation.signature} cannot be differentiated in argument {position + 1}", "hold that one fixed")
    if part.name == "exp":
        return part  # so that it is computed once
    return formula(operation.slopes[position], **dict(zip("abcd", part.arguments, strict=False)))


def _times(outer: Formula, inner: Formula, product: str) -> Formula:
    if outer == 1.0 or inner == 1.0:
        return inner if outer == 1.0 else outer
    return apply("*" if isinstance(outer, float) or isinstance(inner, float) else product, outer, inner)
