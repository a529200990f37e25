"""Simulated data, and a script for each limited dependent variable model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import regdsl


def simulated(rows, seed=3):
    random = np.random.default_rng(seed)
    a, c, w, error, noise = random.normal(size=(5, rows))
    index = 0.4 + 0.7 * a - 0.5 * c
    latent, spell, watched = index + error, np.exp(index) * random.weibull(1.3, rows), random.exponential(4, rows)
    return pd.DataFrame(
        {
            "a": a,
            "c": c,
            "w": w,
            "y": latent,
            "d": latent > 0,
            "e": 0.3 + w + 0.3 * a + 0.6 * error + 0.8 * noise > 0,
            "band": 1 + np.digitize(latent, [-0.5, 0.5, 1.5]),
            "count": random.poisson(np.exp(index) * random.gamma(2, 0.5, rows)) * (w + random.logistic(size=rows) < 1),
            "output": index + 0.4 * error - np.abs(noise),
            "time": np.ceil(10 * np.minimum(spell, watched)),
            "done": spell <= watched,
            "firm": np.arange(rows) % 40,
            "times": random.integers(1, 4, rows),
        }
    ).astype(float)


DATA = simulated(600)
X, Z = sm.add_constant(DATA[["a", "c"]].to_numpy()), sm.add_constant(DATA[["w", "a"]].to_numpy())
HOLD = "PROBIT ; Lhs = e ; Rhs = One,w,a ; Hold {extra} $"
MODELS = {
    "probit": "PROBIT ; Lhs = d ; Rhs = {x}",
    "share": "PROBIT ; Lhs = (band - 1)/3 ; Rhs = {x}",
    "logit": "LOGIT ; Lhs = d ; Rhs = {x}",
    "heteroscedastic": "PROBIT ; Lhs = d ; Rhs = {x} ; Het ; Hfn = w",
    "multinomial": "MLOGIT ; Lhs = band ; Rhs = {x}",
    "ordered": "ORDERED PROBIT ; Lhs = band ; Rhs = {x}",
    "ordered logit": "ORDERED LOGIT ; Lhs = band ; Rhs = {x}",
    "bivariate": "BIVARIATE PROBIT ; Lhs = d,e ; Rh1 = {x} ; Rh2 = One,w,a",
    "tobit": "TOBIT ; Lhs = Min(Max(y,0),2) ; Rhs = {x} ; Limits = 0,2",
    "truncated": "TRUNCATE ; Lhs = y ; Rhs = {x} ; Limits = -1,2.5",
    "grouped": "GROUPED ; Lhs = band ; Rhs = {x} ; Limits = -.5,.5,1.5",
    "poisson": "POISSON ; Lhs = count ; Rhs = {x}",
    "negbin": "NEGBIN ; Lhs = count ; Rhs = {x}",
    "zip": "POISSON ; Lhs = count ; Rhs = {x} ; ZIP ; Rh2 = One,w,a",
    "zinb": "NEGBIN ; Lhs = count ; Rhs = {x} ; ZIP ; Rh2 = One,w,a",
    "hurdle": "NEGBIN ; Lhs = count ; Rhs = {x} ; Hurdle ; Rh2 = One,w,a",
    "truncated negbin": "NEGBIN ; Lhs = count ; Rhs = {x} ; Truncation ; Limit = 1 ; If[count > 1]",
    "frontier": "FRONTIER ; Lhs = output ; Rhs = {x}",
    "exponential frontier": "FRONTIER ; Lhs = -output ; Rhs = {x} ; Cost ; Model = Exponential",
    "weibull": "SURVIVAL ; Lhs = Log(time),done ; Rhs = {x} ; Model = Weibull",
    "cox": "SURVIVAL ; Lhs = time,done ; Rhs = {x}",
    "selection": HOLD + "SELECT ; Lhs = y ; Rhs = {x} ; MLE",
    "two steps": HOLD + "SELECT ; Lhs = y ; Rhs = {x}",
}


def fitted(name, extra="", x="One,a,c", data=DATA, held=""):
    reg = regdsl.Interpreter(data)
    reg.text = str(reg.run(MODELS.get(name, name).format(x=x, extra=held) + f" {extra} $"))
    return reg


def estimates(reg):
    return np.array([reg["_b"].ravel(), np.sqrt(reg["_varb"].diagonal())])


def same(expected, rel=1e-5):
    return pytest.approx(np.array(expected), rel=rel, abs=1e-8)
