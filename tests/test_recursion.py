"""An assignment that reads its own lag gives what a plain loop over the rows gives."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import regdsl

NAN = np.nan


def unless_missing(condition_input, old, value):
    return old if np.isnan(condition_input) else value


# Each rule is the command's meaning for one row: r is the row as it was, and lag(k) the new y of k rows before.
RULES = {
    "y = .5*y[-1] + e": lambda r, lag: 0.5 * lag(1) + r.e,
    "If(t > 1) y = .5*y[-1] - .2*y[-2] + y": lambda r, lag: 0.5 * lag(1) - 0.2 * lag(2) + r.y if r.t > 1 else r.y,
    "If(t = 0) y = e ; (Else) y = Max(y[-1], e)": lambda r, lag: r.e if r.t == 0 else np.maximum(lag(1), r.e),
    "If(y = -999) y = y[-1]": lambda r, lag: lag(1) if np.isnan(r.y) else r.y,
    "If(y[-1] > 0) y = e ; (Else) y = -y[-1]": lambda r, lag: unless_missing(
        lag(1), r.y, r.e if lag(1) > 0 else -lag(1)
    ),
    "If(m > 0) y = y[-1] + 1 ; (Else) If(e > 0) y = 0 ; (Else) y = y[-2]": lambda r, lag: unless_missing(
        r.m, r.y, lag(1) + 1 if r.m > 0 else 0.0 if r.e > 0 else lag(2)
    ),
    "If(t > 0) y = Log(y[-1] + 2) + e": lambda r, lag: (
        r.y if r.t == 0 else np.log(lag(1) + 2) + r.e if lag(1) > -2 else NAN
    ),
}


def data(seed, groups):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(60, 4)), columns=["y", "e", "m", "u"])
    frame[["y", "m"]] = frame[["y", "m"]].mask(random.random((60, 2)) < 0.1)
    return frame.assign(id=np.arange(60) % groups, t=np.arange(60) // groups)


def looped(frame, rule):
    y = {(r.id, r.t): r.y for r in frame.itertuples()}
    for r in frame.sort_values("t").itertuples():
        if r.u > -1.5:
            y[r.id, r.t] = rule(r, lambda back, r=r: y.get((r.id, r.t - back), NAN))
    return [y[r.id, r.t] for r in frame.itertuples()]


@pytest.mark.parametrize("command", RULES)
@pytest.mark.parametrize("seed", range(3))
def test_in_a_series_with_holes(command, seed):
    reg = regdsl.Interpreter(frame := data(seed, 1))
    reg.run(f"REJECT ; u <= -1.5 $ CREATE ; {command} $")
    np.testing.assert_allclose(reg["y"], looped(frame, RULES[command]))


@pytest.mark.parametrize("command", RULES)
@pytest.mark.parametrize("seed", range(3))
def test_in_a_shuffled_panel_with_gaps(command, seed):
    reg = regdsl.Interpreter(frame := data(seed, 4).sample(55, random_state=seed))
    reg.run(f"SETPANEL ; Group = id ; Time = t $ CREATE ; {command} ; If[u > -1.5] $")
    np.testing.assert_allclose(reg["y"], looped(frame, RULES[command]))


def test_a_long_autoregression_is_scipys_filter(reg):
    reg.run("SAMPLE ; 1-100000 $ CREATE ; e = Rnn(0,1) ; y = e ; If(_obsno > 1) y = .9*y[-1] + e $")
    np.testing.assert_allclose(reg["y"], lfilter([1], [1, -0.9], reg["e"]), atol=1e-12)
