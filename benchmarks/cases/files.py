"""Data in and out of files."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from harness import REGDSL, RSCRIPT, Case, Data, Timing, best_of, ours, r, whole_process

import regdsl


def survey(width: int = 20) -> pd.DataFrame:
    """About 10 MB a column as text."""
    random = np.random.default_rng(1)
    x = random.normal(size=(1_000_000, width))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, width + 1)])
    return frame.assign(y=1 + x @ np.linspace(0.2, 1, width) + random.normal(size=len(x))).round(6)


def people() -> pd.DataFrame:
    return survey(1).assign(id=pd.Series(np.random.default_rng(2).permutation(1_000_000)).map("person {}".format))


def _first(reg: regdsl.Interpreter) -> Sequence[float]:
    return list(reg["y"][:10])


def _pandas_merge(data: Data) -> Timing:
    data.frame[["id", "y"]][::-1].to_csv(path := data.folder / "theirs.csv", index=False)
    left = data.frame[["id", "x1"]]
    return Timing(*best_of(lambda: left.merge(pd.read_csv(path, engine="pyarrow"), "left", "id")["y"][:10].tolist()))


def _pandas_parquet(data: Data) -> Timing:
    def job() -> Sequence[float]:
        data.frame.to_parquet(data.folder / "theirs.parquet")
        return pd.read_parquet(data.folder / "theirs.parquet")["y"][:10].tolist()

    return Timing(*best_of(job))


_DATA_TABLE = "library(data.table); setDTthreads(0)"
_OURS = """
IMPORT ; File = data.csv $
REGRESS ; Lhs = y ; Rhs = One,x* ; Hetero $
CALC ; List ; RESULT = B(2) $
"""
_R = """
library(data.table); library(fixest); setDTthreads(0); setFixest_nthreads(0)
d <- fread("data.csv")
fit <- feols(reformulate(paste0("x", 1:20), "y"), d, vcov = "hetero", lean = TRUE); print(fit)
cat("RESULT", coef(fit)[2])
"""

CASES = [
    Case(
        "A 200 MB CSV imported and fitted, whole process",
        2,
        survey,
        whole_process(REGDSL, "job.reg", _OURS, 3),
        {"fread and fixest": whole_process([RSCRIPT], "job.R", _R, 1)},
        1e-5,
    ),
    Case(
        "EXPORT to CSV, 1,000,000 rows by 10",
        1,
        partial(survey, 9),
        ours("EXPORT ; File = out.csv $", answer=_first),
        {"data.table": r('fwrite(d, "theirs.csv")', _DATA_TABLE, "d$y[1:10]")},
    ),
    Case(
        "SAVE and LOAD, 1,000,000 rows by 10",
        1,
        partial(survey, 9),
        ours("SAVE ; File = out.ws $ LOAD ; File = out.ws $", answer=_first),
        {
            "R": r('saveRDS(d, "theirs.rds", compress = FALSE); readRDS("theirs.rds")', "", "fit$y[1:10]"),
            "pandas": _pandas_parquet,
        },
    ),
    Case(
        "MERGE from a CSV by 1,000,000 text ids",
        1,
        people,
        ours(
            "MERGE ; File = keys.csv ; By = id ; Replace $",
            "CREATE ; row = _OBSNO $ SORT ; Lhs = row ; Descending $"
            " EXPORT ; id,y ; File = keys.csv $ SORT ; Lhs = row $",
            _first,
        ),
        {"pandas": _pandas_merge},
    ),
]
