"""Every operation's derivatives, against central differences."""

import numpy as np
import pytest

from regdsl.errors import Error
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Parameter, apply, values_at
from regdsl.runtime.operations import OPERATIONS
from regdsl.runtime.rewriting import sharing

_ARGUMENTS = {
    "_choose": [(1.0, 0.3, 0.4, 0.5), (0.0, 0.3, 0.4, 0.5), (np.nan, 0.3, 0.4, 0.5)],
    "_polygamma": [(0.7, 2.0)],
    "_powlog": [(0.7, 1.3, 1.0), (2.5, -0.4, 2.0)],
    "_moment": [(-0.6, 1.0), (0.0, 2.0)],
    "@": [(2.5, 0.7), (0.4, -1.2), (3.0, 0.0)],
    "date": [],
}
_CASES = [
    (name, point, position)
    for name, operation in OPERATIONS.items()
    for count in [operation.signature.count(",") + 1 if "(" in operation.signature else 2]
    for point in _ARGUMENTS.get(name, [(0.3, 4.2, 7.5)[:count], (0.85, 0.6, 3.0)[:count], (-1.7, 3.0, 5.0)[:count]])
    for position in range(name == "_choose", min(count, len(operation.slopes)))
]


def _at(expression, point):
    with np.errstate(all="ignore"):
        return float(values_at([expression], slice(0, 0), list(point))[0])


def _difference(expression, point, position, step=1e-5):
    move = step * np.eye(len(point))[position]
    return (_at(expression, point + move) - _at(expression, point - move)) / (2 * step)


@pytest.mark.parametrize(("name", "point", "position"), _CASES)
def test_first_and_second_derivatives(name, point, position):
    expression = apply(name, *map(Parameter, range(len(point))))
    slope = derivative(expression, Parameter(position))
    if np.isnan(expected := _difference(expression, point, position)):
        assert min(point) < 0  # outside the function's domain
        return
    assert _at(slope, point) == pytest.approx(expected, rel=1e-6, abs=1e-8)
    for other in {each for known, _, each in _CASES if known == name}:
        if not np.isnan(expected := _difference(slope, point, other)):
            assert _at(derivative(slope, Parameter(other)), point) == pytest.approx(expected, rel=1e-5, abs=1e-7)


def test_a_power_of_zero_has_no_slope_in_the_exponent():
    power = formula("x^g", x=Parameter(0), g=Parameter(1))
    slope = derivative(power, Parameter(1))
    assert (_at(slope, (0.0, 0.5)), _at(derivative(slope, Parameter(1)), (0.0, 0.5))) == (0, 0)


def test_a_steep_slope_times_an_exact_zero_is_zero():
    root = formula("(c*x)^.5", c=Parameter(0), x=Parameter(1))
    assert _at(derivative(root, Parameter(0)), (2.0, 0.0)) == 0


def test_a_log_probability_keeps_its_slope_far_in_the_tail():
    assert _at(derivative(formula("Log(Phi(z))", z=Parameter(0)), Parameter(0)), (-50.0,)) == pytest.approx(50.02, 1e-4)


def test_degrees_of_freedom_cannot_be_differentiated():
    with pytest.raises(Error, match="argument 2"):
        derivative(formula("Tds(1,df)", df=Parameter(0)), Parameter(0))


def test_equal_parts_become_one():
    z = Parameter(0)
    (first, second), _ = sharing([formula("Exp(2*z) + 1", z=z), formula("Exp(2*z)", z=z)])
    assert first.arguments[0] is second
