"""A category with many levels stays sparse in every linear model, and gives what its indicators give as variables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_panels import run

from regdsl.engine import blends


def simulated(n=900):
    """The levels of `nested` from 30 on are constant within id, and `level` is a function of g."""
    random = np.random.default_rng(3)
    f = pd.DataFrame(random.normal(size=(n, 5)), columns=["x", "z1", "z2", "u", "e"])
    f = f.assign(id=np.arange(n) // 10, t=np.arange(n) % 10, g=random.permutation(n) % 45, w=random.uniform(1, 3, n))
    f = f.assign(nested=np.where(f.id < 30, f.id // 2 + 30, f.g % 30), firm=random.integers(0, 12, n))
    f = f.assign(p=f.z1 + f.z2 + f.u, level=np.sqrt(f.g), stamp=1e7 + f.x, big=f.id // 30)
    f["y"] = f.x + f.p + f.u + f.e + np.sin(f.g) + np.cos(f.id**2) * 2 + np.sin(f.t) + f.firm / 9
    return f.assign(v=f.z1 + f.u + random.normal(size=n), steep=f.y + 1e6 * np.cos(f.id**2))


TERMS = "REGRESS ; Lhs = y ; Rhs = One,x,@,p ;"
TWO_STAGE = "Lhs = y ; Rhs = One,p,@,x ; Inst = One,@,x,z1,z2"
MODELS = [
    *(f"{TERMS} Str = id ; {each}" for each in ("Fixed", "Random", "Swamy", "Means", "Period = t ; Panel")),
    f"{TERMS} Str = big ; Fixed",
    f"{TERMS} Absorb = firm,id,t",
    f"{TERMS} AR1",
    f"{TERMS} AR1 ; Alg = Corc",
    f"2SLS ; {TWO_STAGE}",
    f"LIML ; {TWO_STAGE} ; Absorb = id,t",
    "SURE ; Lhs = y,v ; Eq1 = One,@,x ; Eq2 = One,z1,@ ; Maxit = 1",
    "3SLS ; Lhs = y,v ; Eq1 = One,p,x ; Eq2 = One,z1,@ ; Inst = One,x,z1,z2,@",
]


def assert_same_as_variables(model, category="g", then=""):
    frame = simulated()
    marks = pd.get_dummies(frame[category], prefix="d", dtype=float, drop_first="One" in model)
    sparse, dense = (run(frame.join(marks), f"{model.replace('@', each)} $ {then}") for each in (f"#{category}", "d_*"))
    assert_allclose(sparse["b"], dense["b"], 1e-6, 1e-8)
    assert_allclose(sparse["varb"], dense["varb"], 1e-6, 1e-9)
    return sparse, dense


@pytest.mark.parametrize("options", ["", "; Wts = w ; Robust", "; Cluster = big"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model(model, options, monkeypatch):
    monkeypatch.delattr(blends.Blended, "read")  # no indicator may be read on its own
    assert_same_as_variables(f"{model} {options}")


@pytest.mark.parametrize(
    "model",
    [
        f"{TERMS} Str = id ; Fixed ; Hc3",
        f"{TERMS} Str = id ; Random ; Hc2 ; Wts = w",
        f"{TERMS} Absorb = id,t ; Cluster = id,firm",
        f"{TERMS} Str = id ; Fixed ; Cls: x + p = 2",
        f"{TERMS} Pds = 6 ; If[t # 3] ; Wts = w",
        "REGRESS ; Lhs = y ; Rhs = @,x ; Str = id ; Random ; Robust",
        "REGRESS ; Lhs = y ; Rhs = One,level,@,x ; Str = id ; Random",
        "REGRESS ; Lhs = y ; Rhs = One,@,level,stamp ; Str = id ; Fixed ; Robust",
        "REGRESS ; Lhs = y ; Rhs = One,@,x,(x+z1/1e4) ; Str = id ; Fixed ; Cluster = id",
        "REGRESS ; Lhs = steep ; Rhs = One,@,x ; Str = id ; Random",
    ],
)
def test_harder_shapes(model):
    assert_same_as_variables(model)


@pytest.mark.parametrize("model", [f"{TERMS} Str = id ; Fixed", f"{TERMS} Absorb = t,id", MODELS[10]])
def test_levels_that_the_effects_absorb_are_omitted(model):
    sparse, dense = assert_same_as_variables(f"{model} ; Res = r", "nested")
    assert (sparse["b"] == 0).sum() == 15
    for name in ("r", "alphafe", "degfrdm"):
        assert_allclose(sparse[name], dense[name], 1e-6, 1e-8)


def test_the_f_test_finds_the_constant_that_a_category_spans():
    sparse, dense = assert_same_as_variables("REGRESS ; Lhs = y ; Rhs = @,x ; Str = id ; Means ; Robust")
    assert sparse["fstat"] == pytest.approx(dense["fstat"])


def test_predictions_have_the_errors_of_a_regression_on_all_the_indicators():
    predict = "PREDICT ; x = 1 ; p = 2 ; g = 0,7 ; id = 3 ; t = 4 $"
    absorbed, plain = (
        run(simulated(), f"{TERMS[:-1].replace('@', '#g')} {each} $ {predict}")
        for each in ("; Absorb = t,id", ",#id,#t")
    )
    assert_allclose(absorbed["predict"], plain["predict"], 1e-7)
