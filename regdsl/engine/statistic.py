"""A test statistic with its law."""

import math
from typing import NamedTuple

from regdsl.engine.inference import chi_squared_p
from regdsl.engine.tails import f_tail


class Test(NamedTuple):
    statistic: float
    restrictions: int
    df: float | None = None  # the second of an F; None for chi-squared

    @property
    def p(self) -> float:
        if math.isnan(self.statistic):
            return math.nan
        if self.df is None:
            return chi_squared_p(self.statistic, self.restrictions)
        return f_tail(self.statistic, self.restrictions, self.df)

    @property
    def law(self) -> str:
        return f"Chi-squared({self.restrictions})" if self.df is None else f"F({self.restrictions}, {self.df:.0f})"
