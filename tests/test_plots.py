"""What the plots hold, and how they come out in the terminal and in files."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.cbook import boxplot_stats
from scipy import stats

import regdsl
from regdsl.report import text
from regdsl.report.figures import Band, Line, Panel, Points, Rule, Stems
from regdsl.report.items import Figure
from regdsl.report.strings import length
from regdsl.report.thinning import thinned

KINDS = [
    "HISTOGRAM ; Rhs = {} ; Normal",
    "HISTOGRAM ; Rhs = {} ; Int = 7 ; Str = g",
    "KERNEL ; Rhs = {},x ; Normal",
    "BOXPLOT ; Rhs = {} ; Str = g",
    "PLOT ; Rhs = {},x",
    "PLOT ; Lhs = {} ; Rhs = x ; Regression ; Grid ; Line = 0,1",
    "PLOT ; Lhs = g ; Rhs = {} ; Str = g ; Labels = g",
    "SPLOT ; Rhs = x,{} ; Str = g",
]


@pytest.fixture
def frame():
    random = np.random.default_rng(5)
    x = random.normal(size=60)
    y = np.where(np.arange(60) % 13, 2 * x + random.standard_t(2, 60), np.nan)
    groups = np.resize(["<b>", "$1 to $2", "_a & 5%"], 60)
    days = pd.date_range("2020-01-01", periods=60, freq="W")
    return pd.DataFrame({"x": x, "y": y, "g": groups, "flat": 5.0, "tiny": x * 1e-20, "far": x + 1e9, "day": days})


@pytest.fixture
def draw(frame, tmp_path):
    def run(command, data=frame):
        items = regdsl.Interpreter(data, tmp_path).run(f"{command} $").items
        return next(item for item in items if isinstance(item, Figure))

    return run


def test_histogram_bars(draw, frame):
    bars = draw("HISTOGRAM ; Rhs = y ; Int = 6").panels[0].marks[0]
    counts, edges = np.histogram(frame["y"].dropna(), 6)
    np.testing.assert_allclose(bars.edges, edges)
    np.testing.assert_array_equal(bars.heights, counts)


@pytest.mark.parametrize("seed", range(20))
def test_default_bars_count_every_value_once(draw, seed):
    random = np.random.default_rng(seed)
    x = random.standard_t(2, random.integers(1, 400)).round(seed % 3) * 10.0 ** random.integers(-9, 9)
    bars = draw("HISTOGRAM ; Rhs = x", pd.DataFrame({"x": x})).panels[0].marks[0]
    assert bars.heights.sum() == len(x)
    assert len(bars.heights) <= 100


def test_limits_lose_no_value_and_unequal_bars_show_density(draw):
    panel = draw("HISTOGRAM ; Rhs = x ; Limits = 0,1,2", pd.DataFrame({"x": [-5, 0, 0.5, 1, 2, 2.5]})).panels[0]
    assert panel.y.label == "Density"
    np.testing.assert_allclose(panel.marks[0].heights * np.diff(panel.marks[0].edges) * 6, [1, 2, 1, 2])


@pytest.mark.parametrize("outlier", [0.0, 1e7])
def test_kernel_density(draw, frame, outlier):
    x = np.append(frame["x"], outlier)
    curve = draw("KERNEL ; Rhs = x", pd.DataFrame({"x": x})).panels[0].marks[0]
    width = 0.9 * min(x.std(ddof=1), stats.iqr(x) / 1.34) * len(x) ** -0.2
    np.testing.assert_allclose(curve.y, stats.norm.pdf(curve.x[:, None], x, width).mean(axis=1), atol=5e-4)


def test_boxes(draw, frame):
    boxes = draw("BOXPLOT ; Rhs = y ; Str = g").panels[0].marks
    for box, (_, y) in zip(boxes, frame.dropna().groupby("g")["y"], strict=True):
        (wanted,) = boxplot_stats(y.to_numpy())
        assert box.summary == pytest.approx([wanted[key] for key in ("whislo", "q1", "med", "q3", "whishi")])
        assert sorted(box.outliers) == sorted(wanted["fliers"])
    assert any(len(box.outliers) for box in boxes)


def test_lhs_is_horizontal_and_the_bands_are_those_of_least_squares(draw, frame):
    points, line, band, low, high = draw("PLOT ; Lhs = x ; Rhs = y ; Regression").panels[0].marks
    np.testing.assert_array_equal(points.x, frame["x"])
    fit = sm.OLS(frame["y"].to_numpy(), sm.add_constant(frame["x"].to_numpy()), missing="drop").fit()
    wanted = fit.get_prediction(sm.add_constant(line.x)).summary_frame().drop(columns="mean_se")
    np.testing.assert_allclose(np.transpose([line.y, band.low, band.high, low.y, high.y]), wanted)


def test_time_follows_the_calendar(draw):
    line = draw("DATES ; 1950.2 $ SAMPLE ; 2-4 $ PLOT ; Rhs = x").panels[0].marks[0]
    assert line.x.tolist() == [1950.5, 1950.75, 1951]


def test_a_value_between_two_gaps_still_shows(draw):
    _, lone = draw("PLOT ; Rhs = y", pd.DataFrame({"y": [1, 2, np.nan, 7, np.nan, 3, 4]})).panels[0].marks
    assert (lone.x.tolist(), lone.y.tolist()) == ([4], [7])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("variable", ["y", "flat", "tiny", "far", "day"])
def test_terminal_plots_fit(draw, kind, variable):
    figure = draw(kind.format(variable))
    for width in (40, 80):
        fine, plain = text.render(figure, width), text.render(figure, width, unicode=False)
        assert max(map(length, (fine + plain).split("\n"))) <= width
        assert plain.isascii()
        assert "\x1b" not in fine + plain
    coloured = text.render(figure, colour=True)
    assert "\x1b[" in coloured
    assert max(map(length, re.sub(r"\x1b\[\d+m", "", coloured).split("\n"))) <= 80


def test_a_point_lies_against_its_ticks(draw):
    data = pd.DataFrame({"x": [0, 60, 100], "y": [0, 20, 100]})
    lines = text.render(draw("PLOT ; Lhs = x ; Rhs = y", data), unicode=False).split("\n")
    row = next(line for line in lines if line.startswith(" 20 +"))
    assert row.index("o") == lines[-3].index("60") + 1


def test_marks_of_other_commands_draw():
    x = np.arange(1.0, 9)
    marks = [Band(x, -1 / x, 1 / x, "Band", steps=True), Rule(), Stems(x, np.cos(x)), Line(x, 1 / x, steps=True)]
    plain = text.render(Figure([Panel(marks), Panel([Points(x[:0], x[:0])])], columns=2), unicode=False)
    assert ":: Band" in plain
    assert plain.count("o") >= 5


@pytest.mark.parametrize("kind", KINDS[1:])
def test_svg_keeps_text_as_text(draw, tmp_path, kind):
    draw(kind.format("day") + ' ; Title = "$5 <b> $6" ; File = a.svg')
    words = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert "$5 <b> $6" in words
    assert "Str" not in kind or words >= {"<b>", "$1 to $2", "_a & 5%"}


def test_each_group_gets_its_own_file(draw, tmp_path):
    draw("HISTOGRAM ; Rhs = x ; For[g] ; File = a.PNG")
    files = list(tmp_path.iterdir())
    assert len({file.read_bytes() for file in files}) == 3
    assert all(file.read_bytes().startswith(b"\x89PNG") and "<" not in file.name for file in files)


@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_many_points_make_a_small_file(draw, tmp_path, suffix, start):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(100_000, 2)), columns=["x", "y"])
    draw(f"PLOT ; Lhs = x ; Rhs = y ; Quietly ; File = a.{suffix} $ PLOT ; Rhs = x", data)
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)
    assert (tmp_path / f"a.{suffix}").stat().st_size < 300_000


def test_a_thinned_line_keeps_its_extremes_and_gaps():
    y = np.random.default_rng(1).normal(size=50_000)
    y[20_000:30_000] = np.nan
    line = thinned(Line(np.arange(50_000.0), y))
    assert len(line.x) < 5000
    assert (np.nanmin(line.y), np.nanmax(line.y)) == (np.nanmin(y), np.nanmax(y))
    assert line.x[np.flatnonzero(np.isnan(line.y)) - 1].tolist() == [19_999]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("PLOT ; Rhs = x ; File = a.jpg", r"\.png, \.svg or \.pdf"),
        ("PLOT ; Rhs = x ; File = nowhere/a.png", "no folder"),
        ("PLOT ; Rhs = g", "needs numbers"),
        ("PLOT ; Rhs = Log(-flat)", "nothing to draw"),
        ("PLOT ; Rhs = x ; Str = x", "60 groups"),
        ("PLOT ; Rhs = x ; Line = 1", "two numbers"),
        ("PLOT ; Lhs = g ; Rhs = x ; Regression", "both axes"),
        ("HISTOGRAM ; Rhs = x ; Limits = 2,1", "above the one before"),
        ("HISTOGRAM ; Rhs = x ; Int = 0", "Int"),
        ("SPLOT ; Rhs = x", "two variables"),
    ],
)
def test_mistakes(draw, command, message):
    with pytest.raises(regdsl.Error, match=message):
        draw(command)


def stretches(figure):
    """The x of each unbroken part of a figure's first line."""
    x = figure.panels[0].marks[0].x
    return [part[~np.isnan(part)].tolist() for part in np.split(x, np.flatnonzero(np.isnan(x)))]


def test_a_line_against_time_does_not_bridge_a_hole_in_the_sample(draw):
    figure = draw("SAMPLE ; 1-3,7,10-11 $ PLOT ; Rhs = x")
    assert stretches(figure) == [[1, 2, 3], [7], [10, 11]] and figure.panels[0].marks[1].x.tolist() == [7]
    assert stretches(draw("SAMPLE ; 1,5,9 $ PLOT ; Rhs = x")) == [[1, 5, 9]]


def test_a_panel_has_a_line_for_each_group_against_its_own_time(draw):
    rows = pd.DataFrame({"id": [2, 1, 1, 2], "year": [2001, 2001, 2000, 2000], "x": [4.0, 2, 1, 3]})
    figure = draw("SETPANEL ; Group = id ; Time = year $ PLOT ; Rhs = x", rows)
    assert stretches(figure) == [[2000, 2001]] * 2 and figure.panels[0].x.label == "year"
    np.testing.assert_array_equal(figure.panels[0].marks[0].y, [1, 2, np.nan, 3, 4])


def test_a_constant_has_no_density(draw):
    with pytest.raises(regdsl.Error, match="do not vary"):
        draw("KERNEL ; Rhs = flat")
