"""Panels, absorbed effects, two-stage least squares and time series."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, gretl, ours, python, r
from scipy.signal import lfilter

ROWS = 1_000_000


def _outcome(random: np.random.Generator, **ids: np.ndarray) -> pd.DataFrame:
    """Six terms, each of them correlated with the effects."""
    effects = sum(random.normal(size=codes.max() + 1)[codes] for codes in ids.values())
    x = random.normal(size=(len(effects), 6)) + effects[:, None] * np.linspace(0.1, 0.6, 6)
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 7)])
    return frame.assign(y=x @ np.linspace(0.2, 1, 6) + effects + random.normal(size=len(x)), **ids)


def balanced(rows: int = ROWS) -> pd.DataFrame:
    return _outcome(np.random.default_rng(1), worker=np.arange(rows) // 20 + 1).assign(year=np.arange(rows) % 20 + 1)


def well_mixed(rows: int = ROWS) -> pd.DataFrame:
    random = np.random.default_rng(2)
    return _outcome(random, worker=random.integers(1, rows // 20 + 1, rows), firm=random.integers(1, 501, rows))


def poorly_connected(reach: int | None, rows: int = ROWS) -> pd.DataFrame:
    """Workers are seen for 10 years and seldom move: to a firm within `reach` of their own, or else to any firm."""
    random, workers, firms = np.random.default_rng(3), rows // 10, rows // 100
    steps = (
        random.integers(1, firms, (workers, 10)) if reach is None else random.integers(-reach, reach + 1, (workers, 10))
    )
    moves = np.cumsum(steps * (random.random((workers, 10)) < 0.02), axis=1)
    firm = (random.integers(0, firms, (workers, 1)) + moves) % firms
    return _outcome(random, worker=np.arange(rows) // 10 + 1, firm=firm.ravel() + 1)


def untidy(rows: int = ROWS) -> pd.DataFrame:
    """In no order, with far-flung ids, missing values, weights, and terms in very different units."""
    frame, random = balanced(rows).sample(frac=1, random_state=7), np.random.default_rng(7)
    frame["worker"] *= 1_000_003
    holes = frame["x1"].where(random.random(rows) > 0.1)
    return frame.assign(x1=holes, x2=1e3 * frame["x2"] + 1e5, x3=1e-3 * frame["x3"], w=random.uniform(1, 3, rows))


def instrumented() -> pd.DataFrame:
    random = np.random.default_rng(4)
    x, z, u = random.normal(size=(ROWS, 8)), random.normal(size=(ROWS, 4)), random.normal(size=ROWS)
    w = z @ random.uniform(0, 1, (4, 2)) + x[:, :2] + u[:, None] + random.normal(size=(ROWS, 2))
    names = [f"{letter}{j + 1}" for letter, count in {"w": 2, "x": 8, "z": 4}.items() for j in range(count)]
    return pd.DataFrame(np.hstack([w, x, z]), columns=names).assign(y=1 + w.sum(axis=1) + x.sum(axis=1) + u)


def series() -> pd.DataFrame:
    frame = _outcome(np.random.default_rng(5), regime=np.zeros(ROWS, dtype=int))
    return frame.assign(y=frame["y"] + lfilter([1, 0.4], [1, -0.7], np.random.default_rng(6).normal(size=ROWS)))


def _panel_ols(frame: pd.DataFrame) -> Callable[[], Sequence[float]]:
    from linearmodels import PanelOLS

    indexed = frame.set_index(["worker", "year"])

    def fit() -> Sequence[float]:
        result = PanelOLS(indexed["y"], indexed.filter(like="x"), entity_effects=True, check_rank=False).fit()
        return [*result.params, *result.std_errors]

    return fit


_FIXEST = "library(fixest); setFixest_nthreads(0); setFixest_notes(FALSE)"
_GRETL_PANEL = "setobs 20 1:01 --stacked-time-series\nlist X = x*"
_GRETL_SERIES = "setobs 1 1 --special-time-series\nlist X = x*"
_TERMS = "y ~ x1 + x2 + x3 + x4 + x5 + x6"
_OURS_ABSORB = "REGRESS ; Lhs = y ; Rhs = x* ; Absorb = worker,firm ; Cluster = worker $"
_fixest_absorb = partial(r, f"feols({_TERMS} | worker + firm, d, cluster = ~worker, lean = TRUE)", _FIXEST)

CASES = [
    Case(
        "Fixed effects, 1,000,000 rows by 6, 50,000 groups",
        2,
        balanced,
        ours("REGRESS ; Lhs = y ; Rhs = x* ; Panel ; Str = worker ; Fixed $"),
        {
            "fixest": r(f'feols({_TERMS} | worker, d, vcov = "iid", lean = TRUE)', _FIXEST),
            "gretl": gretl(
                "panel y const X --quiet",
                _GRETL_PANEL,
                "$coeff[2:] | $stderr[2:]",
                1,
            ),
            "linearmodels": python(_panel_ols, 1),
        },
    ),
    Case(
        "Fixed effects, 1,000,000 shuffled rows with holes, weights and mixed units",
        1,
        untidy,
        ours("REGRESS ; Lhs = y ; Rhs = x* ; Str = worker ; Fixed ; Wts = w ; Cluster = worker $"),
        {"fixest": r(f"feols({_TERMS} | worker, d, cluster = ~worker, weights = ~w, lean = TRUE)", _FIXEST, repeats=2)},
    ),
    Case(
        "Fixed effects, 20,000 rows with 500 indicators",
        1,
        partial(well_mixed, 20_000),
        ours("REGRESS ; Lhs = y ; Rhs = x*,#firm ; Absorb = worker ; Cluster = worker $", repeats=2),
        {"fixest": r(f"feols({_TERMS} + i(firm) | worker, d, cluster = ~worker, lean = TRUE)", _FIXEST, repeats=1)},
    ),
    Case(
        "Absorb, 50,000 and 500 levels, clustered",
        2,
        well_mixed,
        ours(_OURS_ABSORB),
        {"fixest": _fixest_absorb()},
    ),
    Case(
        "Absorb, 40,000 workers who seldom move among 4,000 firms",
        1,
        partial(poorly_connected, None, 400_000),
        ours(_OURS_ABSORB),
        {"fixest": _fixest_absorb(repeats=1)},
        tolerance=1e-4,  # the peer stops its iterations sooner
    ),
    Case(
        "Absorb, 100,000 rows of workers who move only to nearby firms",
        1,
        partial(poorly_connected, 10, 100_000),
        ours(_OURS_ABSORB),
        {"fixest": _fixest_absorb(repeats=1)},
        tolerance=1e-3,  # here the peer stops further still from the solution
    ),
    Case(
        "2SLS, 1,000,000 rows by 10, 2 endogenous",
        2,
        instrumented,
        ours("2SLS ; Lhs = y ; Rhs = One,w*,x* ; Inst = One,x*,z* ; Dfc $"),
        {
            "fixest": r('feols(y ~ x.[1:8] | w1 + w2 ~ z.[1:4], d, vcov = "iid", lean = TRUE)', _FIXEST, repeats=1),
            "gretl": gretl("tsls y const W X ; const X Z --quiet", "list W = w*\nlist X = x*\nlist Z = z*", repeats=1),
        },
    ),
    Case(
        "Random effects, 1,000,000 rows by 6, 50,000 groups",
        2,
        balanced,
        ours("REGRESS ; Lhs = y ; Rhs = One,x* ; Panel ; Str = worker ; Random ; Swamy $"),
        {"gretl": gretl("panel y const X --random-effects --quiet", _GRETL_PANEL, "$coeff", 1)},
    ),
    Case(
        "Newey-West, 1,000,000 rows by 6, 20 lags",
        2,
        series,
        ours("REGRESS ; Lhs = y ; Rhs = One,x* ; Pds = 20 $"),
        {"gretl": gretl("ols y const X --robust --quiet", f"{_GRETL_SERIES}\nset hac_lag 20", repeats=1)},
    ),
    Case(
        "AR1, 1,000,000 rows by 6",
        2,
        series,
        ours("REGRESS ; Lhs = y ; Rhs = One,x* ; AR1 $"),
        {"gretl": gretl("ar1 y const X --pwe --quiet", _GRETL_SERIES, repeats=1)},
        tolerance=1e-4,  # the peer takes rho from a regression of the residuals
    ),
    Case(
        "ARMAX(1,0,1), 1,000,000 rows",
        2,
        series,
        ours("ARMAX ; Lhs = y ; Rhs = One ; Model = 1,0,1 $", answer=lambda reg: reg["b"][1:, 0], repeats=2),
        {"R": r('arima(d$y, c(1, 0, 1), method = "CSS")', answer="coef(fit)[1:2]", repeats=1)},
        tolerance=1e-2,  # the peer stops its iterations sooner
    ),
]
