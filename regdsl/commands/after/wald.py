"""WALD: functions of estimates, with their standard errors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.commands.shared.delta import LOST_ERRORS, Delta
from regdsl.commands.shared.likelihood_options import values as listed_values
from regdsl.commands.shared.tables import estimates_table
from regdsl.engine.algebra import is_symmetric
from regdsl.engine.inference import chi_squared_p, wald_statistic
from regdsl.errors import Error, counted, suggest
from regdsl.memory import require_memory
from regdsl.report.items import Facts, Item, Note
from regdsl.report.numbers import p_value
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Formula, Parameter, Variable, leaves, values_at
from regdsl.runtime.functions.vectors import shape_of
from regdsl.runtime.options import EXPRESSION, FLAG, NUMBER, QUIETLY, VALUES, Option
from regdsl.runtime.parameters import ParameterScope, labels_in
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.rewriting import positions_in
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Value, Workspace
from regdsl.syntax.nodes import Binary, Call, Name, Node, text_of

_NO_ROWS = slice(0, 0)


class _Estimates(NamedTuple):
    params: Vector
    cov: Matrix
    labels: Sequence[str]
    fit: Fit | None  # None if the user gave the numbers


def _check(given: Statement) -> None:
    if "Start" in given and not ("Var" in given and "Labels" in given):
        raise given.error("Start", "estimates of your own need Labels and Var too", "Var is their covariance matrix")


@command(
    "WALD",
    "After any model",
    """
    IMPORT ; File = houses.csv $
    REGRESS ; Lhs = price ; Rhs = One,size ; Quietly $
    WALD ; Fn1 = ratio = b_one/b_size ; Fn2 = b1 + 2*b2 $
    """,
    options=(
        Option("Fn", EXPRESSION, "A function, perhaps named: Fn1 = wtp = -b_time/b_cost.", True, numbered=True),
        Option("Labels", VALUES, "Names for the estimates; 3_c is c1,c2,c3. Alone, they rename B."),
        Option("Start", VALUES, "Estimates to use in place of the last model's.", aliases=("Parameters",)),
        Option("Var", EXPRESSION._replace(shape="matrix"), "Their covariance.", aliases=("Covariance", "Variance")),
        Option("K&R", FLAG, "Simulate the covariance, as Krinsky and Robb do.", aliases=("Krinsky",)),
        Option("Pts", NUMBER, "The number of draws under K&R; 1000 unless given."),
        QUIETLY,
    ),
    keeps="WALDFNS VARWALD WALD",
    check=_check,
)
def wald(session: Session, given: Statement) -> None:
    """Functions of the last model's estimates, with standard errors by the delta method.

    An estimate is written b_name, b2 or b(2), or by its label; a scalar is a constant. WALD holds the chi-squared
    statistic of the joint test that all the functions are 0.
    """
    estimates = _estimates(session, given)
    scope = _EstimateScope(session.workspace, estimates)
    names, formulas = zip(*(_function(scope, *each) for each in sorted(given["Fn"].items())), strict=True)
    draws = session.whole(given, "Pts", 1000, low=2) if "K&R" in given else 0
    source = estimates.cov if estimates.fit is None or "Var" in given else estimates.fit
    statistic = show_functions(session, names, formulas, estimates.params, source, draws=draws)
    session.workspace.keep("WALD", statistic)
    session.show(lambda: [_joint_test(statistic, len(names))])
    session.notes([*scope.notes, "Pts has no effect without K&R." if "Pts" in given and not draws else None])


def show_functions(
    session: Session,
    names: Sequence[str],
    formulas: Sequence[Formula],
    params: Vector,
    cov: Fit | Matrix,
    title: str = "Functions of the estimates",
    draws: int = 0,
) -> float:
    """Show formulas, in which Parameter(j) is `params[j]`, with their errors, and keep WALDFNS and VARWALD.

    The covariance is the delta method's, or that of so many `draws`. Gives the statistic of the test that all are 0.
    """
    delta, used = Delta(cov), positions_in(*formulas)
    values = np.array(values_at(formulas, _NO_ROWS, params.tolist()), dtype=float)
    _require_finite(names, values, "has no finite value at the estimates")
    if draws:
        covariance = _simulated(session, formulas, params, delta, draws)
        statistic = wald_statistic(values, covariance)
    else:
        gradients = np.zeros((len(values), len(params)))
        for j in used:
            if delta.root[j].any() or np.take(delta.unknown, j):  # a fixed parameter needs no derivative
                gradients[:, j] = values_at([derivative(f, Parameter(j)) for f in formulas], _NO_ROWS, params.tolist())
        _require_finite(names, gradients.sum(axis=1), "has no finite derivative at the estimates")
        covariance, statistic = delta.covariance(gradients), delta.wald(values, gradients)
    session.workspace.keep("WALDFNS", values[:, None])
    session.workspace.keep("VARWALD", covariance)
    errors = np.sqrt(covariance.diagonal())
    how = f"Standard errors are from {draws:,} draws." if draws else "Standard errors are by the delta method."
    session.show(lambda: [estimates_table(names, values, errors, None, (), ("Function", "Estimate"), title, how)])
    session.notes([LOST_ERRORS if np.isnan(errors).any() else None])
    return statistic


def _require_finite(names: Sequence[str], values: Vector, lacks: str) -> None:
    for name, value in zip(names, values.tolist(), strict=True):
        if not math.isfinite(value):
            raise Error(f"{name} {lacks}", "look for a division by 0, or the logarithm of a negative number")


def _simulated(session: Session, formulas: Sequence[Formula], params: Vector, delta: Delta, count: int) -> Matrix:
    used = positions_in(*formulas)
    if np.take(delta.unknown, used).any():
        raise Error("one of these estimates has no standard error, so it cannot be drawn")
    require_memory(count * (2 * len(params) + 8 * len(formulas)), f"{count:,} draws", "lower Pts")
    roots, vectors = np.linalg.eigh(delta.middle)
    spread = delta.root[used] @ (vectors * np.sqrt(roots.clip(min=0)))
    drawn = params.tolist()
    for j, line in zip(used, spread @ session.workspace.random.standard_normal((len(roots), count)), strict=True):
        drawn[j] = drawn[j] + line
    draws = np.array([np.broadcast_to(line, count) for line in values_at(formulas, _NO_ROWS, drawn)])
    good = draws[:, np.isfinite(draws).all(axis=0)]
    if good.shape[1] < count:
        session.notes([f"Left out {counted(count - good.shape[1], 'draw')} in which a function has no finite value."])
    if good.shape[1] < 2:
        raise Error("the functions have no finite value in nearly all the draws", "leave out K&R")
    return np.atleast_2d(np.cov(good - good[:, :1]))


def _joint_test(statistic: float, count: int) -> Item:
    if math.isnan(statistic):
        return Note("There is no joint test: one of the functions is fixed, or follows from the others.")
    p = p_value(chi_squared_p(statistic, count))
    return Facts([(f"Chi-squared({count}) that all are 0", statistic), ("p-value", p)])


def _estimates(session: Session, given: Statement) -> _Estimates:
    scope = session.scope()
    labels = labels_in(given["Labels"]) if "Labels" in given else []
    if "Start" in given:
        fit, params, cov = None, listed_values(scope, given["Start"]), np.empty(0)
    else:
        fit = session.workspace.last_model()
        size = fit.shown if "Var" in given and len(scope.matrix(given["Var"])) == fit.shown else len(fit.params)
        params, cov = fit.params[:size], fit.cov
    if labels and len(labels) not in (len(params), fit and fit.shown):
        count = fit.shown if fit else len(params)
        raise given.error("Labels", f"there are {counted(len(labels), 'label')} for {counted(count, 'estimate')}")
    if "Var" in given:
        cov = _covariance(given, scope.matrix(given["Var"]), len(params))
    return _Estimates(params, cov, labels, fit)


def _covariance(given: Statement, cov: Matrix, size: int) -> Matrix:
    name = text_of(given["Var"])
    if cov.shape != (size, size):
        raise given.error("Var", f"{name} is {shape_of(cov)}, and {counted(size, 'estimate')} need {size} by {size}")
    if np.isfinite(cov).all() and is_symmetric(cov) and (np.linalg.eigvalsh(Delta(cov).middle) > -1e-6).all():
        return cov
    raise given.error("Var", f"{name} is not a covariance matrix", "it must be symmetric and positive semidefinite")


def _function(scope: "_EstimateScope", number: int, node: Node) -> tuple[str, Formula]:
    name = f"Fn{number}"
    if isinstance(node, Binary) and node.operator == "=":
        if not isinstance(node.left, Name) or scope.place_of(node.left.key, bare=False) is not None:
            raise Error(f"{name} is an equation", "to test a = c, give the function a - c", node.span)
        name, node = node.left.name, node.right
    formula, fit = scope.formula(node), scope.estimates.fit
    for leaf in leaves(formula):
        if not isinstance(leaf, Parameter):
            what = leaf.name if isinstance(leaf, Variable) else "a part of it"
            hint = f"write b_{what} for its coefficient, or Xbr({what}) for its mean"
            message = f"{name} is a function of the estimates, and {what} has a value for each row"
            raise Error(message, hint if isinstance(leaf, Variable) else None, node.span)
        if fit is not None and leaf.position in fit.omitted:
            raise Error(f"{fit.names[leaf.position]} was omitted, so {name} cannot use it", None, node.span)
    return name, formula


class _EstimateScope(ParameterScope):
    """No way of naming an estimate may give a plain number, which would have no variance."""

    def __init__(self, workspace: Workspace, estimates: _Estimates) -> None:
        super().__init__(workspace, estimates.labels)
        self.estimates = estimates
        self.parameters += [Parameter(j) for j in range(len(self.parameters), len(estimates.params))]

    def call(self, node: Call) -> Value:
        if self._is_vector(node.callee):
            place, *more = node.arguments or [node.callee]
            if more and (len(more) > 1 or self.number(more[0]) != 1):
                raise Error(f"{node.callee.name} takes one subscript", None, node.span)
            position = self.whole(place, 1, len(self.parameters), f"this subscript of {node.callee.name}")
            return self.checked(self.parameters[position - 1], node)
        return super().call(node)

    def lookup(self, name: Name) -> Value:
        if (place := self.place_of(name.key)) is not None:
            if name.key not in self.named and name.key in self.workspace.names:
                self.notes.append(f"{name.name} here is the estimate, not your own name.")
            return self.checked(self.parameters[place], name)
        own, fit = name.key in self.workspace.names, self.estimates.fit
        if self._is_vector(name) and not own:
            raise Error(f"{name.name} is all the estimates", "write b(2) for one, or a'B for a sum", name.span)
        if name.key[0] == "b" and name.key[1:].isdecimal() and not own:
            raise Error(f"{name.name} is out of range: there are {len(self.parameters)} estimates", None, name.span)
        if fit is None and not own and (name.key.startswith("b_") or self.workspace.find(name.key) is None):
            hint = suggest(name.name, self.labels) or "with Start, the estimates go by their Labels"
            raise Error(f"no label is called {name.name}", hint, name.span)
        return super().lookup(name)

    def run_from(self, node: Node) -> Sequence[Parameter] | None:
        return self.parameters if isinstance(node, Name) and self._is_vector(node) else super().run_from(node)

    def place_of(self, key: str, bare: bool = True) -> int | None:
        """By label, by b_name, by the model's own name for it unless that is a variable's, or by position."""
        fit, size = self.estimates.fit, len(self.parameters)
        label = self.named.get(key, self.named.get(key.removeprefix("b_")))
        if isinstance(label, Parameter):
            return label.position
        place = fit.place_of(key[2:]) if fit and key.startswith("b_") else None
        if place is None and fit and bare and key != "one" and not isinstance(self.workspace.find(key), Variable):
            place = fit.place_of(key)
        if place is None and fit and bare and (key == "_s" or (key == "s" and key not in self.workspace.names)):
            place = fit.place_of("sigma")  # the kept S is that estimate, with its error
        if place is None and key[0] == "b" and key[1:].isdecimal() and len(key) < 9:
            place = int(key[1:]) - 1
        return place if place is not None and 0 <= place < size else None

    def _is_vector(self, name: Name) -> bool:
        return name.key in ("b", "_b") and self.place_of(name.key) is None
