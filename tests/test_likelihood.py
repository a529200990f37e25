"""What likelihood models share: restrictions, iterations, boundaries, and failures that name their cause."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from likelihoods import DATA, MODELS, X, estimates, fitted, same, simulated
from scipy.optimize import linprog

import regdsl

MARKED = DATA.assign(mark=1.0 * ((DATA.y < -0.5) & (DATA["count"] == 0) & (DATA.a > -1)))


def test_restrictions_are_substitutions():
    tied = estimates(fitted("logit", x="One,a+c"))[:, [0, 1, 1]]
    assert estimates(fitted("logit", "; Rst = k,same,same")) == same(tied)
    assert estimates(fitted("logit", "; Cml: a = c")) == same(tied)
    expected = sm.Poisson(DATA["count"], X[:, :2], offset=-0.5 * DATA.c).fit(disp=0)
    reg = fitted("poisson", "; Rst = 2_b,-.5")
    assert estimates(reg) == same([[*expected.params, -0.5], [*expected.bse, 0]])
    assert (reg["kreg"], reg["aic"]) == (2, same(expected.aic))


def test_an_ancillary_parameter_can_be_fixed():
    exponential = fitted("SURVIVAL ; Lhs = Log(time),done ; Rhs = {x} ; Model = Exponential")
    assert estimates(fitted("weibull", "; Cml: sigma = 1")) == same(estimates(exponential))
    assert estimates(fitted("negbin", "; Rst = 3_b,0")) == same(estimates(fitted("poisson")))


def test_a_restriction_can_make_up_for_dependent_terms():
    reg = fitted("probit", "; Cml: b(3)+b(4)=0", x="One,a,(w>0),(w<=0)")
    assert estimates(reg)[:, :3] == same(estimates(fitted("probit", x="One,a,Sgn(w)")))
    assert "omitted" not in reg.text


def test_everything_can_be_fixed():
    reg = fitted("probit", "; Rst = .1,.2,.3")
    assert reg["logl"] == same(sm.Probit(DATA.d, X).loglike([0.1, 0.2, 0.3]))
    assert not reg["varb"].any()


def test_maxit_gives_marked_estimates():
    reg = fitted("probit", "; Start = .1,.2,.3 ; Maxit = 0 ; Output = 3")
    assert (reg["exitcode"], reg["b"].ravel()) == (1, same([0.1, 0.2, 0.3]))
    assert "Not converged" in reg.text
    assert "Newton" in reg.text
    assert fitted("probit", "; Maxit = 50")["exitcode"] == 0


def test_loose_tolerances_stop_sooner():
    steps = [
        fitted("tobit", f"; Output = 1 ; {option}").text.count("Newton") for option in ("", "Tlg = .1", "Tlf = .01")
    ]
    assert steps[0] > max(steps[1:])


def test_boundaries_give_the_simpler_model():
    reg = fitted("NEGBIN ; Lhs = band ; Rhs = {x} ; Par")
    assert estimates(reg)[:, :3] == same(estimates(fitted("POISSON ; Lhs = band ; Rhs = {x}")))
    assert reg["b"][-1] == 0
    assert "not overdispersed" in reg.text
    for law in ("Half", "Exponential"):
        reg, expected = fitted("frontier", f"; Cost ; Model = {law}"), sm.OLS(DATA.output, X).fit()
        assert [*reg["b"].ravel(), reg["logl"]] == same([*expected.params, expected.llf])
        assert "skewed the wrong way" in reg.text


@pytest.mark.parametrize("options", ["", "; Maxit = 200", "; Tlg = .01", "; Alg = BFGS"])
@pytest.mark.parametrize(
    "name",
    ["probit", "logit", "heteroscedastic", "multinomial", "ordered", "bivariate", "tobit", "grouped", "negbin"],
)
def test_separation_names_the_variable(name, options):
    with pytest.raises(regdsl.Error, match=r"no maximum.*mark") as error:
        fitted(name, options, x="One,a,c,mark", data=MARKED)
    assert " a " not in error.value.message


@pytest.mark.parametrize("name", ["weibull", "cox"])
def test_a_variable_that_marks_only_censored_spells(name):
    with pytest.raises(regdsl.Error, match=r"no maximum.*mark"):
        fitted(name, x="One,a,mark", data=DATA.assign(mark=(1 - DATA.done) * (DATA.w > 0)))


def test_one_separated_row_among_many_is_found_and_a_rare_term_is_kept():
    data = simulated(60_000).assign(rare=0.0)
    ones, zeros = data.index[data.d == 1], data.index[data.d == 0]
    data.loc[ones[1000], "rare"] = 1
    with pytest.raises(regdsl.Error, match="rare runs off"):
        fitted("logit", x="One,a,rare", data=data)
    data.loc[zeros[1000], "rare"] = 1
    expected = sm.Logit(data.d, sm.add_constant(data[["a", "rare"]])).fit(disp=0)
    assert estimates(fitted("logit", x="One,a,rare", data=data)) == same([expected.params, expected.bse])


@pytest.mark.parametrize("copies", [1, 200])
def test_the_higher_of_two_maxima_in_rho_is_found(copies):
    data = simulated(150, 4).loc[np.tile(np.arange(150), copies)]
    script = "PROBIT ; Lhs = e ; Rhs = One,w,a ; Hold $ SELECT ; Lhs = y ; Rhs = One,a,w ; MLE"
    starts = [f"; Start = .3,1,.3,.5,.7,0,1.2,{rho}" for rho in (-0.9, 0, 0.9)]
    heights = [fitted(script, start, data=data)["logl"] for start in starts]
    assert max(heights) > min(heights) + 1
    assert fitted(script, data=data)["logl"] == same(max(heights))


def test_separation_is_found_just_where_a_linear_programme_finds_it():
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = np.column_stack([np.ones(30), random.normal(size=30), random.permutation(30) < 5, np.arange(30) % 3])
        d = x[:, 1:] @ random.normal(size=3) / 2 + random.normal(size=30) > 0
        signed = x * (2 * d - 1)[:, None]
        apart = linprog(-signed.sum(axis=0), -signed, np.zeros(30), bounds=(-1, 1)).fun < -1e-7
        data = pd.DataFrame(x[:, 1:] * 10.0 ** random.integers(-6, 7, 3)).add_prefix("x").assign(d=1.0 * d)
        with pytest.raises(regdsl.Error, match="no maximum") if apart else nullcontext():
            fitted("logit", x="One,x*", data=data)


def test_an_outcome_far_from_zero():
    moved = estimates(fitted("TOBIT ; Lhs = Max(y,0) + 1e9 ; Rhs = {x} ; Limit = 1e9"))
    assert moved[:, 1:] == same(estimates(fitted("TOBIT ; Lhs = Max(y,0) ; Rhs = {x}"))[:, 1:])


def test_a_start_at_which_one_row_outweighs_all_the_rest():
    assert estimates(fitted("poisson", "; Start = 0,70,0")) == same(estimates(fitted("poisson")))
    assert "read as the logarithm" in fitted("SURVIVAL ; Lhs = time,done ; Rhs = {x} ; Model = Exponential").text


def test_an_outlier_is_not_separation():
    data = DATA.copy()
    data.loc[0, ["a", "d"]] = 1e9, 1
    for name in ("probit", "logit"):
        assert estimates(fitted(name, data=data)) == same(estimates(fitted(name, data=DATA[1:])))


@pytest.mark.parametrize(("far", "time"), [(-600, 0.5), (600, 1e4)])
def test_an_outlier_that_ends_first_or_last_tells_cox_nothing(far, time):
    data = DATA.copy()
    data.loc[0, ["a", "time", "done"]] = far, time, 1
    assert estimates(fitted("cox", data=data)) == same(estimates(fitted("cox", data=DATA[1:])))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("LOGIT ; Lhs = d ; Rhs = One,a,y", "y runs off"),
        ("PROBIT ; Lhs = d ; Rhs = One,a,y+a", "run off"),
        ("PROBIT ; Lhs = band ; Rhs = One,a", "band must be 0/1"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; If[d = 1]", "same value"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Het", "needs Hfn"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Het ; Hfn = One,w", "constant"),
        ("PROBIT ; Lhs = d ; Rhs = One,(w>0) ; Het ; Hfn = (w>0)", "singular.*w>0"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Start = 1", "1 value, and the model has 2"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Rst = 3_b", "3 values"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Rst = k,0 ; Cml: a = 1", "contradict"),
        ("PROBIT ; Lhs = d ; Rhs = One,a ; Hold(x = 1)", "Mills"),
        ("BIVARIATE PROBIT ; Lhs = d,d ; Rh1 = One,a ; Rh2 = One,a", "rho runs to 1"),
        ("BIVARIATE PROBIT ; Lhs = d,band ; Rh1 = One,a ; Rh2 = One,a", "band is neither 0 nor 1 in row"),
        ("MLOGIT ; Lhs = y ; Rhs = One,a", "more than 100"),
        ("MLOGIT ; Lhs = #band ; Rhs = One,a ; Keep = k", "no mean"),
        ("TOBIT ; Lhs = y ; Rhs = One,a ; Limit = 99", "censored in every row"),
        ("TOBIT ; Lhs = y ; Rhs = One,a ; Limits = 2,1", "not below"),
        ("TOBIT ; Lhs = y ; Rhs = One,a ; Limits = w,1", "not below the upper one in row"),
        ("TOBIT ; Lhs = y ; Rhs = One,a ; Start = 0,0,-1", "sigma must be above 0"),
        ("TOBIT ; Lhs = Max(a,0) ; Rhs = One,a", "sigma runs to 0"),
        ("TRUNCATE ; Lhs = y ; Rhs = One,a ; Limit = 99", "outside the limits"),
        ("TRUNCATE ; Lhs = Exp(2*y) ; Rhs = One", "sigma runs to infinity"),
        ("GROUPED ; Lhs = band ; Rhs = One,a ; Limits = 1,2", "not the number of an interval"),
        ("GROUPED ; Lhs = band ; Rhs = One,a ; Limits = 1,3,2", "increasing"),
        ("POISSON ; Lhs = y ; Rhs = One,a", "negative in row"),
        ("POISSON ; Lhs = count ; Rhs = One,a ; Exposure = d", "d is not above 0"),
        ("POISSON ; Lhs = count ; Rhs = One,a ; Truncation", "not above 0 in row"),
        ("POISSON ; Lhs = count ; Rhs = One,a ; ZIP", "needs Rh2"),
        ("POISSON ; Lhs = band - 1 ; Rhs = One,a,c ; ZIP ; Rh2 = One", "zero:One runs off"),
        ("POISSON ; Lhs = count ; Rhs = One,a ; Start = 0,1e4", "starting values"),
        ("FRONTIER ; Lhs = a - w^2 ; Rhs = One,a", "lambda runs to infinity"),
        ("SELECT ; Lhs = y ; Rhs = One,a", "needs a probit"),
        ("PROBIT ; Lhs = e ; Rhs = One,w ; Hold $ CREATE ; w = -w $ SELECT ; Lhs = y ; Rhs = One,a", "has changed"),
        ("PROBIT ; Lhs = e ; Rhs = One,d ; Hold $ SELECT ; Lhs = y ; Rhs = One,d", "Mills ratio is a combination"),
        ("SURVIVAL ; Lhs = y,done ; Rhs = a", "negative"),
        ("SURVIVAL ; Lhs = time,band", "neither 0 nor 1"),
        ("SURVIVAL ; Lhs = time,done ; Rhs = One", "no term"),
        ("SURVIVAL ; Lhs = time,done ; Rhs = a ; If[done = 0]", "censored"),
    ],
)
def test_errors(script, message):
    with pytest.raises(regdsl.Error, match=message):
        fitted(script)


def test_a_failure_keeps_nothing():
    reg = fitted("probit")
    with pytest.raises(regdsl.Error):
        reg.run(MODELS["logit"].format(x="One,y") + " ; Prob = p $")
    for name in ("b", "logl", "p"):
        with pytest.raises(KeyError):
            reg[name]


def test_what_binary_models_keep():
    reg = fitted("probit", "; Prob = p ; Keep = guess ; Res = miss ; Hold(IMR = mills)")
    expected = sm.Probit(DATA.d, X).fit(disp=0)
    kept = [expected.predict(), expected.predict() > 0.5, expected.resid_response, expected.resid_generalized]
    assert same(kept) == reg.data[["p", "guess", "miss", "mills"]].to_numpy().T
    assert f"{np.trace(expected.pred_table()) / 600:.1%} are predicted correctly" in reg.text
