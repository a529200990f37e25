"""Quantile regression with its standard errors."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Case, ours, r


def skewed_data(rows: int, width: int) -> pd.DataFrame:
    random = np.random.default_rng(2)
    x = random.normal(size=(rows, width))
    errors = random.standard_t(4, rows) * np.exp(x[:, 0] / 3)
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, width + 1)])
    return frame.assign(y=1 + x @ np.linspace(0.2, 1, width) + errors)


_QUANTREG = 'suppressMessages(library(quantreg)); model <- reformulate(grep("^x", names(d), value = TRUE), "y")'


def _case(rows: int, width: int, share: float, method: str) -> Case:
    fit = f'summary(rq(model, {share}, d, method = "{method}"), se = "ker")'
    return Case(
        f"QREG at {share}, {rows:,} rows by {width}",
        2,
        partial(skewed_data, rows, width),
        ours(f"QREG ; Lhs = y ; Rhs = One,x* ; Quantile = {share} $"),
        {f"quantreg {method}": r(f"suppressWarnings({fit})", _QUANTREG, "fit$coefficients[, 1:2]", repeats=3)},
        tolerance=1e-4,
    )


CASES = [_case(200_000, 10, 0.5, "pfn"), _case(200_000, 10, 0.1, "pfn"), _case(2_000, 10, 0.5, "fn")]
