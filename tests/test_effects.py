"""PREDICT, PARTIALS and SIMULATE, against statsmodels' predictions and finite differences of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime

import regdsl

RHS, FORMULA = "One,g,x,x^2,d,x*d,Log(u)", "g + x + I(x**2) + d + x:d + np.log(u)"
MODELS = {
    "REGRESS": ("y", smf.ols),
    "LOGIT": ("yes", smf.logit),
    "PROBIT": ("yes", smf.probit),
    "POISSON": ("k", smf.poisson),
    "MLOGIT": ("j", smf.mnlogit),
}


@pytest.fixture
def data():
    random, n = np.random.default_rng(4), 400
    frame = pd.DataFrame({"x": random.normal(size=n), "u": random.uniform(1, 4, n), "d": random.integers(2, size=n)})
    frame["g"] = random.choice(list("abc"), n)
    y = 0.5 * frame.x * frame.d + (frame.g == "c") - np.log(frame.u) + random.normal(size=n)
    return frame.assign(y=y, yes=1 * (y > 0), k=random.poisson(np.exp(y / 3)), j=np.digitize(y, [-1, 0]))


@pytest.fixture
def reg(data, tmp_path):
    return regdsl.Interpreter(data, tmp_path)


def fitted(reg, data, verb):
    lhs, model = MODELS[verb]
    reg.run(f"{verb} ; Lhs = {lhs} ; Rhs = {RHS} ; Quietly $")
    return model(f"{lhs} ~ {FORMULA}", data).fit(**({} if verb == "REGRESS" else {"disp": 0, "tol": 1e-12}))


def delta_method(theirs, contrasts):
    """Each contrast is a list of (weight, frame). The rows go outcome by outcome."""

    def lines(frame):
        columns = [frame.g == "b", frame.g == "c", frame.x, frame.x**2, frame.d, frame.x * frame.d, np.log(frame.u)]
        return np.column_stack([np.ones(len(frame)), *columns])

    designs = [[(weight, lines(frame)) for weight, frame in contrast] for contrast in contrasts]

    def values(flat):
        params = flat.reshape(theirs.params.shape, order="F")
        means = [sum(w * theirs.model.predict(params, x).mean(axis=0) for w, x in each) for each in designs]
        return np.ravel(means, order="F")

    flat = theirs.params.to_numpy().ravel(order="F")
    jacobian = approx_fprime(flat, values, 1e-4, centered=True).reshape(-1, len(flat))
    return np.column_stack([values(flat), np.sqrt(np.diag(jacobian @ theirs.cov_params().to_numpy() @ jacobian.T))])


def slope(frame, name):
    return [(sign / 2e-4, frame.assign(**{name: frame[name] + sign * 1e-4})) for sign in (1, -1)]


def difference(frame, name, level, base):
    return [(1, frame.assign(**{name: level})), (-1, frame.assign(**{name: base}))]


@pytest.mark.parametrize("verb", MODELS)
def test_average_effects(reg, data, verb):
    theirs = fitted(reg, data, verb)
    reg.run("PARTIALS $")
    levels = [difference(data, "g", level, "a") for level in "bc"]
    expected = delta_method(theirs, [*levels, slope(data, "x"), difference(data, "d", 1, 0), slope(data, "u")])
    assert_allclose(reg["partials"], expected, rtol=1e-4)


@pytest.mark.parametrize("verb", ["REGRESS", "PROBIT", "MLOGIT"])
def test_scenarios(reg, data, verb):
    theirs = fitted(reg, data, verb)
    frames = [data[data.yes == yes].assign(x=x, g="b") for x in (-1, -0.5, 0) for yes in (1, 0)]
    scenario = '& x = -1(.5)0 | g = "b" @ yes = 1,0'
    reg.run(f"PARTIALS ; Effects: d / x {scenario} $ SIMULATE ; Scenario: {scenario} $")
    effects = [difference(frame, "d", 1, 0) for frame in frames] + [slope(frame, "x") for frame in frames]
    assert_allclose(reg["partials"], delta_method(theirs, effects), rtol=1e-4)
    assert_allclose(reg["simulate"], delta_method(theirs, [[(1, frame)] for frame in frames]), rtol=1e-4)
    assert_allclose(reg["x"], data.x)


def test_means_are_of_variables_and_a_category_takes_its_shares(reg, data):
    theirs = fitted(reg, data, "LOGIT")
    reg.run("PREDICT ; Means $ PARTIALS ; Effects: x ; Means $")
    x, d, b = data.x.mean(), data.d.mean(), theirs.params.to_numpy()
    index = b @ [1, (data.g == "b").mean(), (data.g == "c").mean(), x, x**2, d, x * d, np.log(data.u.mean())]
    p = 1 / (1 + np.exp(-index))
    assert reg["predict"][0, 0] == pytest.approx(p)
    assert reg["partials"][0, 0] == pytest.approx(p * (1 - p) * (b[3] + 2 * b[4] * x + b[6] * d))


def test_weights_act_like_repeated_rows_over_many_blocks(data):
    data["w"] = 100 * (1 + data.d)
    weighted, repeated = regdsl.Interpreter(data), regdsl.Interpreter(data.loc[data.index.repeat(data.w)])
    weighted.run(f"PROBIT ; Lhs = yes ; Rhs = {RHS} ; Wts = w,Noscale ; Partial Effects $")
    repeated.run(f"PROBIT ; Lhs = yes ; Rhs = {RHS} ; Marginal Effects $")
    assert_allclose(weighted["partials"], repeated["partials"], rtol=1e-6)


def test_predictions_and_both_intervals(reg, data, tmp_path):
    theirs, new = fitted(reg, data, "REGRESS"), data[data.g != "a"][::20]
    expected = theirs.get_prediction(new).summary_frame(alpha=0.1).to_numpy()
    new.to_csv(tmp_path / "new.csv", index=False)
    reg.run("PREDICT ; File = new.csv ; Level = .9 $")
    assert_allclose(reg["predict"], expected)
    assert_allclose(reg.model.predict(new, level=0.9), expected)
    pd.testing.assert_series_equal(
        reg.model.predict(new.rename(columns=str.upper)), theirs.predict(new), check_names=False
    )
    reg.run('PREDICT ; x = 0,1 ; u = 2(1)3 ; d = 1 ; g = "c" $')
    grid = pd.DataFrame({"x": [0, 0, 1, 1], "u": [2, 3, 2, 3], "d": 1, "g": "c"})
    assert_allclose(reg["predict"], theirs.get_prediction(grid).summary_frame())


def test_predictions_after_other_models(reg, data):
    theirs = fitted(reg, data, "LOGIT")
    assert_allclose(reg.model.predict(data, 0.95), theirs.get_prediction(data).summary_frame(), rtol=1e-6)
    theirs = fitted(reg, data, "MLOGIT")
    assert_allclose(reg.model.predict(data), theirs.predict(data), rtol=1e-6)
    assert reg.model.predict(data[:0]).shape == (0, 3)
    reg.run("POISSON ; Lhs = k ; Rhs = One ; Exposure = u $ PREDICT ; u = 10 $")
    assert reg["predict"][0, 0] == pytest.approx(10 * data.k.sum() / data.u.sum())


def test_a_case_with_a_missing_value_has_no_prediction(reg, data):
    fitted(reg, data, "REGRESS")
    new = data[:4].assign(x=[1, np.nan, 1, 1], g=["a", "a", None, "a"], u=[1, 1, 1, 0])
    assert list(reg.model.predict(new).isna()) == [False, True, True, True]


def test_a_variable_may_be_called_level(reg):
    reg.run("CREATE ; level = x $ REGRESS ; Lhs = y ; Rhs = level $ PREDICT ; level = 3 $")
    assert reg["predict"][0, 0] == pytest.approx(3 * reg["b_level"])


@pytest.mark.parametrize("option", ["", "Robust"])
def test_powers_of_a_year_keep_their_digits(reg, option):
    found = []
    for origin in (0, 2000):
        reg.run(f"CREATE ; t = {origin} + 3*u $ REGRESS ; Lhs = y ; Rhs = One,t,t^2,t^3 ; {option} $")
        reg.run(f"PREDICT ; t = {origin + 5} $ PARTIALS $ TEST ; t, t^2, t^3 $")
        found.append([*reg["predict"][0], *reg["partials"][0], reg["teststat"]])
    assert_allclose(*found, rtol=1e-4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("PREDICT ; x = 1", "no value for g, d and u"),
        ('PREDICT ; g = "c" ; Means', "never saw g = c"),
        ('PREDICT ; g = "zz" ; Means', "never saw g = zz"),
        ("PREDICT ; g = 1 ; Means", "g is text"),
        ("PREDICT ; k = 1 ; Means", "k is not a variable of the model"),
        ("PREDICT ; u = 0 ; Means", "no prediction"),
        ("PREDICT ; Means ; Level = 95", "between 0 and 1"),
        ("PREDICT ; Ahead = 2", "ARMAX"),
        ("PARTIALS ; Effects: k", "k is not a variable of the model"),
        ("PARTIALS ; Outcome = 1", "single mean"),
        ('SIMULATE ; Scenario: | g = "c"', "never saw g = c"),
        ("SIMULATE ; Scenario: @ d = 2", "no row"),
        ("SIMULATE ; Scenario: & x = 1(-1)3", "never gets"),
        ("SIMULATE ; Scenario: & u = 0", "no value at u=0"),
        ("MINIMIZE ; Labels = c ; Start = 0 ; Fcn = (y - c)^2 $ PARTIALS", "gives none"),
    ],
)
def test_faults(reg, command, message):
    reg.run(f'REGRESS ; Lhs = y ; Rhs = {RHS} ; If[g # "c"] $')
    with pytest.raises(regdsl.Error, match=message):
        reg.run(f"{command} $")


def test_an_empty_cell_is_not_predicted(reg, data):
    empty = (data.g == "c") & (data.d == 1)
    text = str(reg.run('REGRESS ; Lhs = y ; Rhs = One,g,d,g*d ; If[g # "c" | d = 0] ; Keep = f ; Fill $'))
    assert_allclose(reg["f"], data.groupby(["g", "d"]).y.transform("mean").mask(empty))
    assert f"Fill leaves {empty.sum()} rows missing" in text
    with pytest.raises(regdsl.Error, match="omitted"):
        reg.run('PREDICT ; g = "c" ; d = 1 $')
    reg.run('PARTIALS ; Effects: d | g = "b","c" $')
    means = data[data.g == "b"].groupby("d").y.mean()
    assert_allclose(reg["partials"][:, 0], [means[1] - means[0], np.nan])


def test_a_repeated_variable_follows_the_one_that_it_repeats(reg):
    text = str(reg.run("CREATE ; other = 1 - d $ REGRESS ; Lhs = y ; Rhs = One,d,other,(x > 0) ; Partial Effects $"))
    assert_allclose(reg["partials"][:, 0], [reg["b_d"], np.nan, np.nan])
    assert "x acts only in steps" in text
    reg.run("PREDICT ; d = 1 ; x = -1 $")
    assert reg["predict"][0, 0] == pytest.approx(reg["b"][:2].sum())
    with pytest.raises(regdsl.Error, match="coefficient of other"):
        reg.run("PREDICT ; d = 1 ; other = 1 ; x = -1 $")


def test_fixed_effects_predict_as_their_indicators_do(reg, data):
    reg.run('REGRESS ; Lhs = y ; Rhs = x ; Absorb = g $ PREDICT ; x = 1 ; g = "b" $')
    expected = smf.ols("y ~ x + g", data).fit().get_prediction(pd.DataFrame({"x": [1], "g": ["b"]}))
    assert_allclose(reg["predict"], expected.summary_frame())


@pytest.mark.parametrize("scenario", ["", "& x = -1(1)1 | d = 0,1", '| g = "a","b" @ d = 0,1'])
def test_plots(reg, data, scenario):
    fitted(reg, data, "MLOGIT")
    figure = reg.run(f"PARTIALS ; Effects: u {scenario} ; Plot $").items[-1]
    assert len(figure.panels) == 3
    drawn = [mark.y for panel in figure.panels for mark in panel.marks if hasattr(mark, "y")]
    assert np.isin(reg["partials"][:, 0], np.concatenate(drawn)).all()


@pytest.mark.parametrize("model", ["REGRESS", "MLOGIT"])
def test_each_effect_may_have_a_scenario_of_its_own(model):
    random = np.random.default_rng(5)
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["x", "z", "v"]).assign(y=np.arange(200) % 3)
    reg = regdsl.Interpreter(frame)
    reg.run(f"{model} ; Lhs = y ; Rhs = One,x,z,v,x*z,x*v $")
    apart = []
    for effects in ("x & z = -1(1)1", "z / v | x = .25,.5", "x"):
        reg.run(f"PARTIALS ; Effects: {effects} $")
        apart.append(reg["partials"].reshape(3 if model == "MLOGIT" else 1, -1, 2))
    reg.run("PARTIALS ; Effects: x & z = -1(1)1 / z / v | x = 1/4,1/2 / x ; Plot $")
    assert reg["partials"] == pytest.approx(np.hstack(apart).reshape(-1, 2))
    reg.run("CALC ; k = 1 $ PARTIALS ; Effects: x & z = -k(k)k+0 / z, v | x = .25,.5 / x $")
    assert reg["partials"] == pytest.approx(np.hstack(apart).reshape(-1, 2))


def test_wald_takes_the_kept_s_for_the_estimate_of_sigma(reg):
    reg.run("TOBIT ; Lhs = y*yes ; Rhs = One,x ; Par $ WALD ; Fn1 = s $")
    assert reg["varwald"][0, 0] == pytest.approx(reg["varb"][2, 2])


def test_a_category_in_a_function_of_ones_own(reg):
    script = "PARTIALS $ PREDICT ; x = 1 ; Means $"
    reg.run(f"CREATE ; e = k - 2*Int(k/2) + d $ NAMELIST ; r = One,x,#e $ REGRESS ; Lhs = y ; Rhs = r $ {script}")
    effects, prediction = reg["partials"][:, 0], reg["predict"][0, 0]
    reg.run(f"NLSQ ; Lhs = y ; Fcn = c1'r ; Labels = 4_c ; Start = 4_0 $ {script}")
    assert_allclose([*reg["partials"][:, 0], reg["predict"][0, 0]], [*effects, prediction])
    with pytest.raises(regdsl.Error, match="never saw e = 7"):
        reg.run("PREDICT ; x = 1 ; e = 7 $")


def test_a_trait_that_fixed_effects_absorb_keeps_its_value(reg):
    reg.run("CREATE ; trait = j^2 $ REGRESS ; Lhs = u ; Rhs = One,x,trait ; Absorb = j $ PREDICT ; x = 1 ; j = 2 $")
    without = reg["predict"]
    reg.run("PREDICT ; x = 1 ; j = 2 ; trait = 4 $")
    assert_allclose(reg["predict"], without)
    with pytest.raises(regdsl.Error, match="would need the coefficient of trait"):
        reg.run("PREDICT ; x = 1 ; j = 2 ; trait = 5 $")
    reg.run("REGRESS ; Lhs = u ; Rhs = One,x,d ; Absorb = j ; If[d = 0] ; Keep = fit ; Fill $")
    assert (reg["fit"].isna() == (reg["d"] == 1)).all()


@pytest.mark.parametrize("age", ["k - 7*j", "k - 7*j + 2*x", "1e9 + j + x"])
def test_so_does_one_that_several_effects_and_terms_absorb_together(reg, age):
    reg.run(f"CREATE ; age = {age} + 100*d $")
    reg.run("REGRESS ; Lhs = u ; Rhs = x,age ; Absorb = j,k ; If[d = 0] ; Keep = fit ; Fill $")
    filled = reg["fit"].notna()
    reg.run("REGRESS ; Lhs = u ; Rhs = x ; Absorb = j,k ; If[d = 0] ; Keep = fit ; Fill $")
    assert (filled == (reg["fit"].notna() & (reg["d"] == 0))).all()
    assert filled.sum() == reg["nreg"]
