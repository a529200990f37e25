"""Descriptive statistics, counts, orders and groups."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, gretl, ours, python, r


def numbers(rows: int, width: int) -> pd.DataFrame:
    values = np.random.default_rng(1).normal(5, 2, size=(width, rows))
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(values, 1)})


def categories(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    return pd.DataFrame({"a": random.integers(1, 21, rows), "c": random.integers(1, 6, rows)})


def _pandas(frame: pd.DataFrame) -> Callable[[], Sequence[float]]:
    return lambda: frame.agg(["mean", "std", "min", "max", "count"]).to_numpy()[:2].ravel()


def grouped(rows: int, width: int) -> pd.DataFrame:
    return numbers(rows, width).assign(g=np.random.default_rng(2).integers(0, 1000, rows))


def _pandas_by_group(frame: pd.DataFrame) -> Callable[[], Sequence[float]]:
    def job() -> Sequence[float]:
        table = frame.groupby("g").agg(["mean", "std", "min", "max", "count"])
        return (table.xs("mean", axis=1, level=1) * table.xs("count", axis=1, level=1)).sum().to_numpy() / len(frame)

    return job


def _pandas_group_mean(frame: pd.DataFrame) -> Callable[[], Sequence[float]]:
    return lambda: (frame.groupby("g")["x1"].transform("mean") + frame["x1"].rank())[:10].tolist()


_DATA_TABLE = "library(data.table); setDTthreads(0); setDT(d)"

CASES = [
    Case(
        "DSTAT, 1,000,000 rows by 20",
        2,
        partial(numbers, 1_000_000, 20),
        ours("DSTAT ; Rhs = * $", answer=lambda reg: reg["lastdsta"][:, :2].T.ravel()),
        {
            "gretl": gretl(
                "summary X --simple", "list X = x*\nmatrix M = {X}", "meanc(M) ~ sdc(M, rows(M) - 1)", repeats=1
            ),
            "R": r("sapply(d, function(x) c(mean(x), sd(x), min(x), max(x), sum(is.na(x))))", "", "fit[1, ], fit[2, ]"),
            "pandas": python(_pandas),
        },
    ),
    Case(
        "DSTAT in 1,000 groups, 1,000,000 rows by 5",
        1,
        partial(grouped, 1_000_000, 5),
        ours("DSTAT ; Rhs = x* ; Str = g $", answer=lambda reg: reg["lastdsta"][:, 0]),
        {"pandas": python(_pandas_by_group)},
    ),
    Case(
        "CROSSTAB, 1,000,000 rows in 20 by 5 cells",
        2,
        partial(categories, 1_000_000),
        ours("CROSSTAB ; Lhs = a ; Rhs = c $", answer=lambda reg: [reg["teststat"]]),
        {
            "data.table": r(
                "chisq.test(xtabs(N ~ a + c, d[, .N, by = .(a, c)]))",
                "library(data.table); setDTthreads(0); d <- as.data.table(lapply(d, as.integer))",
                "fit$statistic",
            )
        },
    ),
    Case(
        "SORT by one key and then another, 1,000,000 rows by 10",
        1,
        partial(numbers, 1_000_000, 10),
        ours("SORT ; Lhs = x1 $ SORT ; Lhs = x2 $", answer=lambda reg: list(reg["x3"][:10])),
        {
            "data.table": r("setorder(d, x1); setorder(d, x2)", _DATA_TABLE, "d$x3[1:10]"),
            "gretl": gretl("dataset sortby x1\ndataset sortby x2", "", "{x3}[1:10]", repeats=1),
        },
    ),
    Case(
        "A group mean and a rank, 1,000,000 rows in 1,000 groups",
        1,
        partial(grouped, 1_000_000, 1),
        ours("CREATE ; v = Group Mean(x1, Str = g) + Rnk(x1) $", answer=lambda reg: list(reg["v"][:10])),
        {
            "data.table": r("d[, m := mean(x1), by = g][, v := m + frank(x1)]", _DATA_TABLE, "d$v[1:10]"),
            "pandas": python(_pandas_group_mean),
        },
    ),
]
