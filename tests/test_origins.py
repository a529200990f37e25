"""What follows a fit does not depend on where a term's zero lies, even for a time stamp that barely varies."""

import numpy as np
import pandas as pd
import pytest

import regdsl

RHS = "Rhs = One,x,stamp"
MODELS = [
    f"REGRESS ; Lhs = y ; {RHS}",
    *(f"REGRESS ; Lhs = y ; {RHS} ; Panel ; Str = id ; {effects}" for effects in ("Fixed", "Random", "Means")),
    f"REGRESS ; Lhs = y ; {RHS} ; AR1",
    f"QREG ; Lhs = y ; {RHS}",
    f"2SLS ; Lhs = y ; {RHS} ; Inst = One,z,stamp",
    f"LIML ; Lhs = y ; {RHS} ; Inst = One,z,z^2,stamp ; Absorb = id",
    "SURE ; Lhs = y,x ; Eq1 = One,z,stamp ; Eq2 = One,z",
    "3SLS ; Lhs = y,x ; Eq1 = One,x,stamp ; Eq2 = One,z ; Inst = One,z,stamp ; Cls: b(5) = 1",
    f"PROBIT ; Lhs = (y > 0) ; {RHS}",
    f"TOBIT ; Lhs = Max(y,0) ; {RHS}",
]


def average_prediction(model, origin):
    random = np.random.default_rng(0)
    z, e, u, t = random.normal(size=(4, 400))
    y = z + e + u + t + random.normal(size=40).repeat(10)
    frame = pd.DataFrame({"y": y, "x": z + e, "z": z, "stamp": origin + (10 * t).round(), "id": np.arange(400) // 10})
    reg = regdsl.Interpreter(frame)
    reg.run(f"{model} $ SIMULATE $")
    return reg["simulate"]


@pytest.mark.parametrize("covariance", ["", "; Robust"])
@pytest.mark.parametrize("model", MODELS)
def test_the_average_prediction_and_its_error(model, covariance):
    far, near = (average_prediction(f"{model} {covariance}", origin) for origin in (1.8e9, 0.0))
    assert np.isfinite(near).all()
    np.testing.assert_allclose(far, near, rtol=1e-5, atol=1e-7)
