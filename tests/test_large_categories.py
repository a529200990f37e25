"""A category of many levels takes shorter ways, which must give what its indicators give as ordinary variables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import regdsl

LEVELS = 45
TERMS = [
    "One,x,z,{g}",
    "{every},x",
    "One,{g}",
    "{every}",
    "x,{g},One,year,year^2",
    "One,{g},x,trait,x*#side",  # a trait of the level is omitted
    "One,trait,x,{g}",  # and here an indicator is
]


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(8), 900
    g = random.permutation(n) % LEVELS
    frame = pd.DataFrame({"g": g, "x": random.normal(g / 20), "z": random.normal(size=n), "trait": np.sqrt(g)})
    frame = frame.assign(year=random.integers(2000, 2012, n), side=random.integers(3, size=n))
    frame = frame.assign(w=random.uniform(0.5, 2, n), firm=random.integers(70, size=n))
    frame = frame.assign(y=frame.x + np.sin(g) + random.normal(size=n) * frame.w)
    return frame.assign(**{f"d{j}": 1.0 * (g == j) for j in range(LEVELS)})


def both(data, script, terms):
    """After the script with the category, and after it with the indicators."""
    plain = [f"d{j}" for j in range(LEVELS)]
    for rhs in terms.format(g="#g", every="#g"), terms.format(g=",".join(plain[1:]), every=",".join(plain)):
        reg = regdsl.Interpreter(data)
        reg.run(f"NAMELIST ; rhs = {rhs} $ {script}")
        yield reg


def agree(regs, names, tolerance=1e-7):
    short, long = regs
    for name in names.split():
        assert_allclose(
            short[name], long[name], tolerance, tolerance * np.nanmax(np.abs(long[name]), initial=0), err_msg=name
        )


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize(
    "options", ["Hc3", "Hc2 ; Wts = w", "Cluster = firm,year ; Wts = w", "Robust ; Cls: b(2) = b(3)"]
)
def test_regression_and_its_diagnostics(data, terms, options):
    script = f"REGRESS ; Lhs = y ; Rhs = rhs ; {options} ; Leverage = h ; Studres = t ; Cooks = c $ DIAGNOSE $"
    agree(both(data, script, terms), "b varb h t c vif bptest resettest bgtest")


@pytest.mark.parametrize("terms", ["One,{g}", "One,x,{g}"])
def test_whites_test(data, terms):
    agree(both(data, "REGRESS ; Lhs = y ; Rhs = rhs $ DIAGNOSE $", terms), "whitetest")


@pytest.mark.parametrize("model", ["REGRESS ; Lhs = y", "POISSON ; Lhs = Int(Abs(y))"])
@pytest.mark.parametrize("means", ["", "; Means"])
def test_effects(data, model, means):
    script = f"{model} ; Rhs = rhs ; Wts = w $ PARTIALS ; Effects: x @ side = 0,1 {means} $ SIMULATE {means} $"
    agree(both(data, script, "One,x,x^2,{g}"), "partials simulate")


def test_the_effect_of_each_level(data):
    reg = regdsl.Interpreter(data)
    reg.run("POISSON ; Lhs = Int(Abs(y)) ; Rhs = One,#g,x,#g*z $ PARTIALS ; Effects: g $")
    averages = np.array([reg.model.predict(data.assign(g=level)).mean() for level in range(LEVELS)])
    assert_allclose(reg["partials"][:, 0], averages[1:] - averages[0])


def test_cross_products(data):
    script = "MATRIX ; xx = rhs'rhs ; xwx = rhs'[w]rhs ; xy = rhs'y ; yx = y'<w>rhs ; v = Xvcm(rhs) ; c = Xlsq(rhs,y) $"
    agree(both(data, script, "One,x,{g}"), "xx xwx xy yx v c")


@pytest.mark.parametrize(("terms", "out"), [("One,x,#g,z", ["z"]), ("One,trait,#g,x", ["trait"]), ("#g,x,z", ["z"])])
def test_stepwise(data, terms, out):
    reg = regdsl.Interpreter(data)
    reg.run(f"REGRESS ; Lhs = y ; Rhs = {terms} ; Stepwise $")
    aic = reg["aic"]
    assert not reg.model.params[out].any()
    reg.run("REGRESS ; Lhs = y ; Rhs = One,x,#g $")
    assert_allclose(aic, reg["aic"])


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("options", ["Quantile = .33", "Wts = w ; Cluster = firm"])
def test_quantiles(data, terms, options):
    agree(both(data, f"QREG ; Lhs = y ; Rhs = rhs ; {options} $", terms), "b varb sumabs", 1e-6)


def test_quantiles_with_ties(data):
    agree(both(data, "QREG ; Lhs = Int(y) ; Rhs = rhs ; Nbt = 3 $", "One,side,{g}"), "sumabs")
