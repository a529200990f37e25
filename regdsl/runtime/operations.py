"""Operators and functions that work row by row, each with its derivatives.

Each takes numbers or arrays, and gives a missing value where an input is missing or the result is not finite.
A derivative is written in the language itself, in the arguments a, b, c. Names that begin with _ are not for users.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regdsl import special
from regdsl.columns import MISSING_CODE

Compute = Callable[..., Any]


class Operation(NamedTuple):
    signature: str
    compute: Compute
    slopes: tuple[str, ...] = ()  # by argument; an argument beyond these cannot be differentiated
    help: str = ""


def _finite(compute: Compute) -> Compute:
    def guarded(*arguments: Any) -> Any:
        result = compute(*arguments)
        if not isinstance(result, np.ndarray) or not result.ndim:
            return result if math.isfinite(result) else math.nan
        if (infinite := np.isinf(result)).any():
            result[infinite] = np.nan
        return result

    return guarded


def _special(name: str) -> Compute:
    """A function of scipy.special, which loads when it is first called."""
    return _finite(lambda *arguments: getattr(special, name)(*arguments))


def _comparison(compare: Compute) -> Compute:
    return lambda a, b: compare(a, b) + (0.0 * a + 0.0 * b)


def _power(a: Any, b: Any) -> Any:
    if isinstance(b, float) and b == 2:
        return np.square(a)
    return np.power(a, b) + (0.0 * a + 0.0 * b)  # 1 to a missing power is missing, and so is the reverse


def _power_log(a: Any, b: Any, c: Any) -> Any:
    return np.where((a == 0) & (b > 0), 0.0, np.power(a, b) * np.log(a) ** c)


def _normal_hazard(a: Any) -> Any:
    return math.sqrt(2 / math.pi) / special.erfcx(a / math.sqrt(2))


def _round(a: Any) -> Any:
    whole = np.trunc(a)
    return whole + np.trunc(2 * (a - whole))


def _days(values: Any) -> Any:
    return np.floor(np.where(np.abs(values) < 1e9, values, 0)).astype(np.int64).astype("datetime64[D]")


def _date_part(part: Callable[[Any], Any]) -> Compute:
    return lambda a: np.where(np.abs(a) < 1e9, part(_days(a)), np.nan)


def _date(year: Any, month: Any, day: Any) -> Any:
    valid = (np.abs(year) < 1e5) & (month >= 1) & (month <= 12) & (year % 1 == 0) & (month % 1 == 0) & (day % 1 == 0)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    first, following = (
        start.astype("datetime64[D]").astype(float) for start in (months, months + np.timedelta64(1, "M"))
    )
    return np.where(valid & (day >= 1) & (day <= following - first), first + day - 1, np.nan)


_T_DENSITY = "Exp(Lgm((b+1)/2) - Lgm(b/2) - (b+1)/2*Log(1+a^2/b))/Sqr(b*Pi)"
_CHI_DENSITY = "_chain(a>0, Exp((b/2-1)*Log(a) - a/2 - b/2*Log(2) - Lgm(b/2)))"
_F_DENSITY = (
    "_chain(a>0, Exp(b/2*Log(b/c) + (b/2-1)*Log(a) - (b+c)/2*Log(1+a*b/c) + Lgm((b+c)/2) - Lgm(b/2) - Lgm(c/2)))"
)
_FLAT = ("0", "0", "0")

_OPERATORS = [
    Operation("+", operator.add, ("1", "1")),
    Operation("-", operator.sub, ("1", "-1")),
    Operation("*", operator.mul, ("b", "a")),
    Operation("/", _finite(np.divide), ("1/b", "-a/b/b")),
    Operation("^", _finite(_power), ("b*a^(b-1)", "_powlog(a,b,1)")),
    Operation("@", _special("boxcox"), ("a^(b-1)", "Log(a)^2*_moment(b*Log(a),1)")),
    Operation("%", _finite(lambda a, b: 100 * (np.divide(a, b) - 1)), ("100/b", "-100*a/b/b")),
    Operation("!", np.maximum, ("a>=b", "a<b")),
    Operation("~", np.minimum, ("a<=b", "a>b")),
    Operation("=", _comparison(operator.eq), _FLAT),
    Operation("#", _comparison(operator.ne), _FLAT),
    Operation("<", _comparison(operator.lt), _FLAT),
    Operation("<=", _comparison(operator.le), _FLAT),
    Operation(">", _comparison(operator.gt), _FLAT),
    Operation(">=", _comparison(operator.ge), _FLAT),
    Operation("&", lambda a, b: np.where((a == 0) | (b == 0), 0.0, 1 + 0.0 * a + 0.0 * b), _FLAT),
    Operation("|", lambda a, b: np.where((abs(a) > 0) | (abs(b) > 0), 1.0, abs(a) + abs(b)), _FLAT),
    Operation("_negate(a)", operator.neg, ("-1",)),
    Operation("_missing(a)", lambda a: 1.0 * (a != a), _FLAT),
    Operation("_coded(a)", lambda a: np.where(a != a, MISSING_CODE, a), ("1",)),
    Operation(
        "_choose(a,b,c,d)",  # b where a is true, c where it is false, d where it is unknown
        lambda a, b, c, d: np.where(a == 0, c, np.where(a != a, d, b)),
        ("0", "_choose(a,1,0,0)", "_choose(a,0,1,0)", "_missing(a)"),
    ),
    Operation("_chain(a,b)", lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), ("b", "a")),  # 0 times anything
    Operation("_logphi(a)", _special("log_ndtr"), ("-Lmm(a)",)),
    Operation("_loglgp(a)", _special("log_expit"), ("Lgp(-a)",)),
    Operation("_expm1(a)", _finite(np.expm1), ("Exp(a)",)),
    Operation("_log1p(a)", _finite(np.log1p), ("1/(1+a)",)),
    Operation("_polygamma(a,b)", _finite(lambda a, b: special.polygamma(b, a)), ("_polygamma(a,b+1)",)),
    Operation(
        "_powlog(a,b,c)", _finite(_power_log), ("b*_powlog(a,b-1,c) + c*_powlog(a,b-1,(c-1)!0)", "_powlog(a,b,c+1)")
    ),
    Operation(  # the integral of s^b exp(a s) over 0..1, which keeps Box-Cox smooth at a power of 0
        "_moment(a,b)", _finite(lambda a, b: special.hyp1f1(b + 1, b + 2, a) / (b + 1)), ("_moment(a,b+1)",)
    ),
]

MATHS = [
    Operation("Log(x)", _finite(np.log), ("1/a",), "The natural logarithm."),
    Operation("Exp(x)", _finite(np.exp), ("Exp(a)",), "e to the power x."),
    Operation("Abs(x)", abs, ("Sgn(a)",), "The absolute value."),
    Operation("Sqr(x)", np.sqrt, (".5/Sqr(a)",), "The square root, not the square."),
    Operation("Sqrt(x)", np.sqrt, (".5/Sqr(a)",), "The square root."),
    Operation("Sgn(x)", np.sign, _FLAT, "The sign: -1, 0 or 1."),
    Operation("Int(x)", np.trunc, _FLAT, "The whole part, toward 0."),
    Operation("Fix(x)", _round, _FLAT, "The nearest whole number; halves go away from 0."),
    Operation("Sin(x)", np.sin, ("Cos(a)",), "The sine of an angle in radians."),
    Operation("Cos(x)", np.cos, ("-Sin(a)",), "The cosine of an angle in radians."),
    Operation("Tan(x)", np.tan, ("1/Cos(a)^2",), "The tangent of an angle in radians."),
    Operation("Rsn(x)", np.arcsin, ("1/Sqr(1-a^2)",), "The inverse sine."),
    Operation("Rcs(x)", np.arccos, ("-1/Sqr(1-a^2)",), "The inverse cosine."),
    Operation("Rtn(x)", np.arctan, ("1/(1+a^2)",), "The inverse tangent."),
    Operation("Gma(x)", _special("gamma"), ("Gma(a)*Psi(a)",), "The gamma function."),
    Operation("Lgm(x)", _special("gammaln"), ("Psi(a)",), "The logarithm of the gamma function."),
    Operation("Psi(x)", _special("psi"), ("Psp(a)",), "The digamma function."),
    Operation("Psp(x)", _finite(lambda a: special.polygamma(1, a)), ("_polygamma(a,2)",), "Trigamma."),
]

DISTRIBUTIONS = [
    Operation("Phi(z)", _special("ndtr"), ("N01(a)",), "The standard normal distribution function."),
    Operation("N01(z)", lambda a: np.exp(-a * a / 2) / math.sqrt(2 * math.pi), ("-a*N01(a)",), "The normal density."),
    Operation("Inp(p)", _special("ndtri"), ("1/N01(Inp(a))",), "The inverse of Phi."),
    Operation("Ntb(p)", _special("ndtri"), ("1/N01(Inp(a))",), "The inverse of Phi, like Inp."),
    Operation("Lgp(z)", _special("expit"), ("Lgd(a)",), "The logistic distribution function."),
    Operation("Lgd(z)", lambda a: 0.5 / (1 + np.cosh(a)), ("Lgd(a)*(Lgp(-a)-Lgp(a))",), "The logistic density."),
    Operation("Lgt(p)", _special("logit"), ("1/(a*(1-a))",), "The logit, Log(p/(1-p))."),
    Operation("Lmm(z)", lambda a: -_normal_hazard(-a), ("Lmm(a)*(Lmm(a)-a)",), "-N01(z)/Phi(z)."),
    Operation("Lmp(z)", _normal_hazard, ("Lmp(a)*(Lmp(a)-a)",), "N01(z)/(1-Phi(z))."),
    Operation("Tds(t,df)", lambda a, b: special.stdtr(b, a), (_T_DENSITY,), "The lower tail of Student's t."),
    Operation(
        "Chi(c,df)",
        lambda a, b: special.chdtr(b, np.maximum(a, 0)),
        (_CHI_DENSITY,),
        "The lower tail of chi-squared.",
    ),
    Operation(
        "Fds(f,n,d)", lambda a, b, c: special.fdtr(b, c, np.maximum(a, 0)), (_F_DENSITY,), "The lower tail of F."
    ),
    Operation("Ttb(p,df)", _finite(lambda a, b: special.stdtrit(b, a)), (), "The inverse of Tds."),
    Operation("Ctb(p,df)", _finite(lambda a, b: 2 * special.gammaincinv(b / 2, a)), (), "The inverse of Chi."),
    Operation("Ftb(p,n,d)", _finite(lambda a, b, c: special.fdtri(b, c, a)), (), "The inverse of Fds."),
]

DATES = [
    Operation("Date(y,m,d)", _date, _FLAT, "The date with this year, month and day."),
    Operation("Year(d)", _date_part(lambda d: d.astype("M8[Y]").astype(int) + 1970), _FLAT, "The year of a date."),
    Operation("Month(d)", _date_part(lambda d: d.astype("M8[M]").astype(int) % 12 + 1), _FLAT, "Its month, 1 to 12."),
    Operation("Day(d)", _date_part(lambda d: (d - d.astype("M8[M]")).astype(int) + 1), _FLAT, "Its day of the month."),
]

OPERATIONS = {each.signature.partition("(")[0].lower(): each for each in _OPERATORS + MATHS + DISTRIBUTIONS + DATES}
