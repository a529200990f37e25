"""IDENTIFY and ADF."""

import math
from collections.abc import Iterator

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.series._rows import GROUP, require_series
from regdsl.commands.shared.estimation import estimation
from regdsl.commands.shared.figures import FIGURE_OPTIONS, show_figure
from regdsl.engine import serial
from regdsl.engine.inference import critical_value
from regdsl.errors import counted
from regdsl.report import numbers
from regdsl.report.figures import Axis, Line, Panel, Rule, Stems
from regdsl.report.items import Facts, Figure, Heading, Item, Note, Paragraph, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.options import FLAG, NUMBER, SAMPLE_OPTIONS, TERM, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import MOST_TERMS, Term

_SERIES = Option("Rhs", TERM, "The series. It may be missing at either end, but not in between.", required=True)


@command(
    "IDENTIFY",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    IDENTIFY ; Rhs = Log(gdp/gdp[-1]) ; Pds = 8 $
    """,
    options=(
        _SERIES,
        Option("Pds", NUMBER, "The number of lags; by default, 10 times the base-10 log of n."),
        *FIGURE_OPTIONS,
        *SAMPLE_OPTIONS,
    ),
    keeps="ACF PACF TESTSTAT TESTPVAL",
)
def identify(session: Session, given: Statement) -> None:
    """The autocorrelations and partial autocorrelations of a series, as a table and a plot.

    ACF and PACF (Yule-Walker) hold lags 1 to Pds. The bands are those of white noise, 1.96 over the root of n.
    TESTSTAT is Ljung and Box's Q for all the lags.
    """
    term, used = _series(session, given, "IDENTIFY", 3)
    n = used.rows.size
    lags = session.whole(given, "Pds", min(int(10 * math.log10(n)), n - 1), 1, min(n - 1, MOST_TERMS))
    acf = serial.autocorrelations(used.rows, used.sample.reader(term.series), lags)
    if np.isnan(acf).any():
        raise given.error("Rhs", f"{term.label} has the same value in every row used", "it has no correlations")
    pacf, tests = serial.partial_autocorrelations(acf), serial.ljung_box(acf, n)
    band = critical_value(0.95, None) / math.sqrt(n)
    for name, value in {"ACF": acf[:, None], "PACF": pacf[:, None]}.items():
        session.workspace.keep(name, value, lasting=True)
    _keep_test(session, tests[-1].statistic, tests[-1].p)

    def report() -> Iterator[Item]:
        yield Heading(f"Correlogram: {term.label}")
        rows = [
            (str(test.restrictions), a, "*" * (abs(a) > band), p, "*" * (abs(p) > band), test.statistic, test.p)
            for a, p, test in zip(acf.tolist(), pacf.tolist(), tests, strict=True)
        ]
        yield Table(
            ["Lag", "ACF", "", "PACF", "", "Ljung-Box Q", "p"],
            rows,
            styles=("text", "number", "stars", "number", "stars", "number", "p"),
            footer=f"*: beyond {numbers.short(band)}, the 95% band of white noise in {n:,} rows.",
        )
        yield from map(Note, used.notes)

    session.show(report)
    panels = [_correlogram("Autocorrelation", acf, band), _correlogram("Partial autocorrelation", pacf, band)]
    show_figure(session, given, Figure(panels, term.label))


@command(
    "ADF",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    ADF ; Rhs = Log(gdp) ; Pds = 4 ; Trend $
    """,
    options=(
        _SERIES,
        Option("Pds", NUMBER, "The number of lagged differences; by default, none."),
        Option("Trend", FLAG, "Add a linear trend to the constant."),
        *SAMPLE_OPTIONS,
    ),
    keeps="TESTSTAT TESTPVAL",
)
def dickey_fuller(session: Session, given: Statement) -> None:
    """The augmented Dickey-Fuller test of a unit root.

    TESTSTAT is the t ratio of the lagged level. The critical values and TESTPVAL are MacKinnon's approximations.
    """
    lags, trend = session.whole(given, "Pds", high=MOST_TERMS), "Trend" in given
    count = 2 + trend + lags
    term, used = _series(session, given, f"ADF with {counted(lags, 'lag')}", count + lags + 2)
    solved = serial.dickey_fuller(used.rows, used.sample.reader(term.series), lags, trend)
    if len(solved.x) < count or solved.error_sum <= 1e-22 * (solved.total_sum + solved.y_mean**2 * solved.rows.size):
        hint = "with no randomness there is nothing to test"
        raise given.error("Rhs", f"{term.label} follows an exact pattern", hint)
    n, slope = solved.rows.size, float(solved.coefficients[1])
    statistic = slope / float(np.linalg.norm(solved.inverse_root()[1])) / math.sqrt(solved.error_sum / (n - count))
    points, p = serial.dickey_fuller_points(n, trend), serial.dickey_fuller_p(statistic, trend)
    _keep_test(session, statistic, p)
    about = "a trend" if trend else "its mean"
    session.show(
        Heading(f"Dickey-Fuller test: {term.label}"),
        Paragraph(f"With a constant{', a trend' * trend} and {counted(lags, 'lagged difference')}."),
        Facts(
            [
                ("Observations", n),
                ("Coefficient of the level", slope),
                ("Dickey-Fuller t", statistic),
                ("p-value, in large samples", numbers.p_value(p)),
                *((f"Critical value at {size}%", f"{x:.3f}") for size, x in zip((1, 5, 10), points, strict=True)),
            ]
        ),
        Paragraph(
            f"A unit root is rejected at 5%: the series returns to {about}."
            if statistic < points[1]
            else "A unit root is not rejected at 5%."
        ),
        *map(Note, used.notes),
    )


def _series(session: Session, given: Statement, what: str, least: int) -> tuple[Term, Estimation]:
    term = terms.single(session.scope(), given["Rhs"], "Rhs")
    used = estimation(session, given, [term.series])
    require_series(session, used.sample, what.split()[0])
    if used.rows.size < least:
        raise given.error("Rhs", f"{what} needs {least:,} rows, and {term.label} has {used.rows.size:,}")
    return term, used


def _keep_test(session: Session, statistic: float, p: float) -> None:
    session.workspace.keep("TESTSTAT", statistic, lasting=True)
    session.workspace.keep("TESTPVAL", p, lasting=True)


def _correlogram(title: str, values: Vector, band: float) -> Panel:
    ends = np.array([0.0, len(values) + 1.0])
    bands = [Line(ends, np.full(2, level), group=1, dashed=True) for level in (-band, band)]
    return Panel([Rule(), *bands, Stems(np.arange(1.0, len(values) + 1), values)], Axis("Lag"), title=title)
