"""DSTAT and CROSSTAB against pandas, NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regdsl
from regdsl.report.items import Table


@pytest.fixture
def frame():
    random = np.random.default_rng(3)
    x = random.gamma(2, size=120)
    made = pd.DataFrame({"x": x, "y": x + random.normal(size=120), "w": random.integers(1, 4, 120)})
    made.loc[::11, "y"] = np.nan
    return made.assign(g=random.choice(["north", "south", "west"], 120), d=random.integers(0, 2, 120))


def tables(frame, commands):
    """The tables that commands show, by title, as frames."""
    shown = [item for item in regdsl.Interpreter(frame).run(commands).items if isinstance(item, Table)]
    return [
        (table.title, pd.DataFrame([row[1:] for row in table.rows], [row[0] for row in table.rows], table.header[1:]))
        for table in shown
    ]


def test_with_no_rhs_every_variable_is_described(frame):
    (_, numbers), (_, text) = tables(frame, "DSTAT $")
    assert list(numbers.index) == ["x", "y", "w", "d"] and text.loc["Total", "Count"] == 120


def test_many_groups_match_pandas(frame):
    frame["id"] = np.arange(120) * 7 % 30
    [(_, shown)] = tables(frame, "DSTAT ; Rhs = y ; Str = id $")
    np.testing.assert_allclose(
        shown.iloc[:30, :5], frame.groupby("id")["y"].agg(["mean", "std", "min", "max", "count"])
    )


def test_groups_and_shapes(frame):
    (_, plain), (_, shapes) = tables(frame, "DSTAT ; Rhs = y ; Str = g ; All $")
    groups = frame.groupby("g")["y"]
    np.testing.assert_allclose(plain.iloc[:3, :5], groups.agg(["mean", "std", "min", "max", "count"]))
    assert plain.loc["All", "Missing"] == 11 == plain["Missing"][:3].sum()
    np.testing.assert_allclose(shapes["Skewness"][:3], groups.agg(lambda y: stats.skew(y.dropna())))
    np.testing.assert_allclose(shapes["Kurtosis"][:3], groups.agg(lambda y: stats.kurtosis(y.dropna(), fisher=False)))


@pytest.mark.parametrize("weights", ["", "; Wts = 7"])
def test_quantiles_interpolate_and_equal_weights_change_nothing(frame, weights):
    found = dict(tables(frame, f"DSTAT ; Rhs = x,y ; Quantiles {weights} $"))["Quantiles"]
    shares = [int(label[:2]) / 100 for label in found.index]
    np.testing.assert_allclose(found, frame[["x", "y"]].quantile(shares))


def test_weighted_quantiles_approach_those_of_repeated_rows():
    x = np.linspace(0, 1, 4001)
    weights = np.rint(1 + 9 * x).astype(int)
    found = dict(tables(pd.DataFrame({"x": x, "w": weights}), "DSTAT ; Rhs = x ; Quantiles ; Wts = w $"))["Quantiles"]
    wanted = np.quantile(x.repeat(weights), [int(label[:2]) / 100 for label in found.index])
    np.testing.assert_allclose(found["x"], wanted, atol=5e-4)


def test_covariances_use_the_complete_rows(frame):
    found = dict(tables(frame, "DSTAT ; Rhs = x,y,w ; Output = 3 $"))
    complete = frame[["x", "y", "w"]].dropna()
    np.testing.assert_allclose(found["Covariances"], complete.cov())
    np.testing.assert_allclose(found["Correlations"], complete.corr())


def test_weighted_covariances_agree_with_the_weighted_deviations(frame):
    found = dict(tables(frame, "DSTAT ; Rhs = x,d ; Output = 1 ; Wts = w $"))
    wanted = np.cov(frame[["x", "d"]].T, aweights=frame["w"], ddof=0) * 120 / 119
    np.testing.assert_allclose(found["Covariances"], wanted)
    np.testing.assert_allclose(found[""]["Std.Dev."] ** 2, wanted.diagonal())


def test_a_constant_has_no_correlation(frame):
    found = dict(tables(frame.assign(k=0.1), "DSTAT ; Rhs = x,k ; Output = 2 $"))["Correlations"]
    assert np.isnan(found.loc["x", "k"])


def test_a_product_with_a_category_is_its_columns(frame):
    found = dict(tables(frame, "DSTAT ; Rhs = g*x $"))[""]
    assert found.loc["g=west*x", "Mean"] == pytest.approx(((frame["g"] == "west") * frame["x"]).mean())


def test_dates_show_as_dates():
    days = pd.DataFrame({"day": pd.date_range("2024-02-27", periods=5)})
    text = str(regdsl.Interpreter(days).run("DSTAT ; Rhs = day $"))
    assert all(day in text for day in ("2024-02-27", "2024-02-29", "2024-03-02"))


def test_dstat_shortens_a_list_of_names_and_crosstab_does_not():
    names = pd.DataFrame({"name": [f"n{i}" for i in range(200)] + ["n77"]})
    (_, short), (_, whole) = tables(names, "DSTAT ; Rhs = name $ CROSSTAB ; Lhs = name $")
    assert (short.index[0], len(short), len(whole)) == ("n77", 11, 201)
    assert short.loc["Total", "Count"] == 201


@pytest.mark.parametrize("rows", [120, 150_000])
def test_crosstab(frame, rows):
    frame = frame.sample(rows, replace=True, random_state=1)
    reg = regdsl.Interpreter(frame)
    reg.run("CROSSTAB ; Lhs = g ; Rhs = d $")
    wanted = stats.chi2_contingency(pd.crosstab(frame["g"].to_numpy(), frame["d"].to_numpy()), correction=False)
    assert (reg["teststat"], reg["testpval"]) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_crosstab_counts_margins_and_percentages(frame):
    (_, counts), (_, percents) = tables(frame, "CROSSTAB ; Lhs = g ; Rhs = d ; Wts = w,Noscale ; Percent = col $")
    wanted = pd.crosstab(frame["g"], frame["d"], frame["w"], aggfunc="sum", margins=True)
    np.testing.assert_allclose(counts, wanted)
    np.testing.assert_allclose(percents, 100 * wanted / wanted.iloc[-1])


def test_a_table_with_one_column_leaves_no_earlier_test_behind(frame):
    reg = regdsl.Interpreter(frame)
    text = str(reg.run("CROSSTAB ; Lhs = g ; Rhs = d $ CROSSTAB ; Lhs = g ; Rhs = d ; If[d = 1] $"))
    assert "no test" in text
    assert np.isnan(reg["teststat"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("DSTAT ; Rhs = x ; Output = 4", "Output"),
        ("DSTAT ; Rhs = g ; Quantiles", "numeric"),
        ("CROSSTAB ; Lhs = g ; Percent", "needs an Rhs"),
        ("CROSSTAB ; Lhs = g,d ; Rhs = w", "one variable"),
    ],
)
def test_mistakes(frame, command, message):
    with pytest.raises(regdsl.Error, match=message):
        regdsl.Interpreter(frame).run(f"{command} $")


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-140), (0, 1e140)])
def test_weighted_groups_with_holes_across_many_blocks(shift, scale):
    random = np.random.default_rng(4)
    g, w = np.sort(random.integers(0, 30, 200_000)), random.uniform(1, 2, 200_000)
    x = np.where((random.random(200_000) < 0.1) | (g == 7), np.nan, shift + scale * (g + random.gamma(2, size=200_000)))
    made = pd.DataFrame({"x": np.where(g == 29, shift + 0.1 * scale, x), "g": g, "w": w})
    shown = pd.concat([table for _, table in tables(made, "DSTAT ; Rhs = x ; Str = g ; Wts = w ; All $")], axis=1)
    assert (shown.loc["7", "Cases"], shown.loc["7", "Missing"], shown.loc["29", "Std.Dev."]) == (0, (g == 7).sum(), 0)
    for label, part in [("3", made[g == 3]), ("13", made[g == 13]), ("All", made)]:
        part = part.dropna()
        mean = np.average(z := (part["x"] - shift) / scale, weights=part["w"])
        m2, m3, m4 = (np.average((z - mean) ** k, weights=part["w"]) for k in (2, 3, 4))
        wanted = [shift + scale * mean, scale * np.sqrt(m2 * len(z) / (len(z) - 1)), m3 / m2**1.5, m4 / m2**2]
        np.testing.assert_allclose(shown.loc[label, ["Mean", "Std.Dev.", "Skewness", "Kurtosis"]], wanted, 1e-11)
