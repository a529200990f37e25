"""Tests of coefficients, restricted and stepwise fits, two-way clusters and diagnostics, against statsmodels."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import diagnostic, sandwich_covariance, stattools
from statsmodels.stats.outliers_influence import variance_inflation_factor

import regdsl

MODEL = "REGRESS ; Lhs = y ; Rhs = One,g,x,z,x*z"


@pytest.fixture
def data():
    random = np.random.default_rng(3)
    n = 240
    frame = pd.DataFrame({"x": random.normal(2, 1, n), "z": random.normal(size=n), "g": random.choice(list("abc"), n)})
    frame = frame.assign(w=random.uniform(0.5, 2, n), firm=random.integers(15, size=n), year=random.integers(9, size=n))
    return frame.assign(y=1 + frame.x + 0.3 * frame.x * frame.z + (frame.g == "b") + random.normal(size=n) * frame.w)


@pytest.fixture
def reg(data):
    return regdsl.Interpreter(data)


@pytest.fixture
def theirs(data):
    return smf.ols("y ~ g + x + z + x:z", data).fit()


@pytest.mark.parametrize(
    ("written", "matrix", "values"),
    [
        ("x = 1", [[0, 0, 0, 1, 0, 0]], [1]),
        ("g", [[0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0]], [0, 0]),
        ("#g = 0, z*x", [[0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1]], [0, 0, 0]),
        ('(g = "b") = 2*(g = "c") + half', [[0, 1, -2, 0, 0, 0]], [0.5]),
        ("-2*x*z + B_x/4 = -b(5), b1 = 1", [[0, 0, 0, 0.25, 1, -2], [1, 0, 0, 0, 0, 0]], [0, 1]),
        ("both, x - z = 0", [[0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 1, 0]], [0, 0]),
    ],
)
@pytest.mark.parametrize(("option", "kind"), [("", "nonrobust"), ("Hc3", "HC3")])
def test_wald_tests(reg, data, written, matrix, values, option, kind):
    reg.run(f"CALC ; half = .5 $ NAMELIST ; both = x,z $ {MODEL} ; {option} ; Test: {written} $")
    test = smf.ols("y ~ g + x + z + x:z", data).fit(cov_type=kind).f_test((np.array(matrix), np.array(values)))
    assert_allclose([reg["teststat"], reg["testpval"]], [test.fvalue, test.pvalue], rtol=1e-8)


def test_chi_squared_after_a_likelihood_model(reg, data):
    reg.run("LOGIT ; Lhs = (y > 3) ; Rhs = One,x,z $ TEST ; x = 1, z $")
    test = smf.logit("d ~ x + z", data.assign(d=1 * (data.y > 3))).fit(disp=0).wald_test("x = 1, z = 0", scalar=True)
    assert_allclose([reg["teststat"], reg["testpval"]], [test.statistic, test.pvalue], rtol=1e-6)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("x = 1, 2*x = 3", "contradicts"),
        ("1e-20*x + z = 1, z = 1, x = 1", "contradicts"),
        ("b(4)*b(5) = 1", "linear"),
        ("Exp(B_x) = 1", "linear"),
        ("b(9) = 0", "from 1 to 7"),
        ("w", "no term w"),
        ("g = 1", "2 coefficients"),
        ("x > 0", "not an equation"),
        ("1 = 1", "no coefficient"),
        ("(2*x) = z", "omitted"),
    ],
)
def test_faulty_restrictions(reg, written, message):
    reg.run(f"{MODEL},(2*x) $")
    with pytest.raises(regdsl.Error, match=message):
        reg.run(f"TEST ; {written} $")


@pytest.mark.parametrize("command", ["TEST ; x", "DIAGNOSE", "PREDICT ; x = 1", "PARTIALS", "SIMULATE"])
def test_before_any_model(reg, command):
    with pytest.raises(regdsl.Error, match="no model"):
        reg.run(f"{command} $")


@pytest.mark.parametrize(("option", "kind"), [("", "nonrobust"), ("Hc2", "HC2")])
def test_restricted_least_squares(reg, data, option, kind):
    reg.run(f"REGRESS ; Lhs = y ; Rhs = One,x,z,w ; Cls: x + z = 1, w = .25 ; Res = e ; {option} $")
    small = smf.ols("I(y - z - .25*w) ~ I(x - z)", data).fit(cov_type=kind)
    (constant, slope), (first, second) = small.params, small.bse
    assert_allclose(reg.model.params, [constant, slope, 1 - slope, 0.25])
    assert_allclose(reg.model.std_errors, [first, second, second, 0])
    assert_allclose(reg["e"], small.resid, atol=1e-12)
    test = smf.ols("y ~ x + z + w", data).fit(cov_type=kind).f_test("x + z = 1, w = .25")
    found = [reg[name] for name in ("teststat", "degfrdm", "ssqrd", "rsqrd", "ybar")]
    r_squared = 1 - small.ssr / (data.y.var() * 239)
    assert_allclose(found, [test.fvalue, 238, small.scale, r_squared, data.y.mean()])
    with pytest.raises(regdsl.Error, match="singular"):
        reg.run("TEST ; 3*x + 3*z = 1 $")


def test_a_bad_restriction_gives_a_negative_r_squared(reg):
    reg.run("REGRESS ; Lhs = y ; Rhs = One,x ; Cls: x = -5 $")
    assert reg["rsqrd"] < -1
    assert np.isnan(reg["fstat"])


def test_two_way_clusters(reg, data, theirs):
    reg.run(f"{MODEL} ; Cluster = firm,year $")
    expected = sandwich_covariance.cov_cluster_2groups(theirs, data.firm.to_numpy(), data.year.to_numpy())[0]
    assert_allclose(reg["varb"], expected, rtol=1e-9)
    assert "F(2, 8)" in str(reg.run("TEST ; g $"))


@pytest.mark.parametrize("seed", range(10, 16))
def test_stepwise_stops_where_no_step_helps(data, seed):
    random = np.random.default_rng(seed)
    data["y"] = random.normal(size=len(data)) + 0.25 * data.z**2 + random.normal(0, 0.15) * data.x * data.z
    names = {"x": "x", "z": "z", "z^2": "I(z**2)", "x*z": "x:z", "g": "g", "w": "w"}
    reg = regdsl.Interpreter(data)
    reg.run(f"REGRESS ; Lhs = y ; Rhs = One,{','.join(names)} ; Stepwise $")
    chosen = {name.partition("=")[0] for name, value in reg.model.params.items() if value} - {"One"}

    def permitted(terms):
        return ("z^2" not in terms or "z" in terms) and ("x*z" not in terms or {"x", "z"} <= terms)

    def aic(terms):
        return smf.ols(" + ".join(["y ~ 1", *map(names.get, terms)]), data).fit().aic

    assert permitted(chosen)
    assert "z^2" in chosen
    assert reg["aic"] == pytest.approx(aic(chosen))
    assert all(aic(chosen ^ {name}) > reg["aic"] for name in names if permitted(chosen ^ {name}))


def test_a_term_that_stepwise_leaves_out_is_not_needed(reg, data):
    reg.run("CREATE ; copy = 2*x ; y = x + .01*z $ SAMPLE ; 1-200 $ CREATE ; part = copy $")
    reg.run("REGRESS ; Lhs = y ; Rhs = One,x,part ; Stepwise ; Keep = f ; Fill $ PREDICT ; x = 3 $")
    line = smf.ols("I(x + .01*z) ~ x", data[:200]).fit()
    assert_allclose(reg["f"], line.predict(data))
    assert_allclose(reg["predict"][0, 0], line.params @ [1, 3])


def test_influence(reg, theirs):
    reg.run(f"{MODEL} ; Leverage = h ; Stdres = r ; Studres = t ; Cooks = d $")
    found = theirs.get_influence()
    assert_allclose(reg["h"], found.hat_matrix_diag)
    assert_allclose(reg["r"], found.resid_studentized_internal)
    assert_allclose(reg["t"], found.resid_studentized_external)
    assert_allclose(reg["d"], found.cooks_distance[0])


def test_a_row_with_its_own_term_has_no_studentised_residual(reg):
    text = str(reg.run("REGRESS ; Lhs = y ; Rhs = One,x,(_obsno = 7) ; Leverage = h ; Studres = t $ DIAGNOSE $"))
    assert reg["h"][6] == pytest.approx(1)
    assert list(np.flatnonzero(reg["t"].isna())) == [6]
    assert "Row 7 is fitted exactly" in text


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("copies", [1, 150])  # the second takes many blocks
def test_diagnose(data, copies):
    data = pd.concat([data] * copies, ignore_index=True)
    reg, theirs = regdsl.Interpreter(data), smf.ols("y ~ g + x + z + x:z", data).fit()
    reg.run(f"{MODEL} ; Quietly $ DIAGNOSE $")
    x, e = theirs.model.exog, theirs.resid
    reset = diagnostic.linear_reset(theirs, 3, use_f=True)
    expected = {
        "vif": [variance_inflation_factor(x, j) for j in range(1, 6)],
        "bptest": diagnostic.het_breuschpagan(e, x)[:2],
        "whitetest": diagnostic.het_white(e, x)[:2],
        "resettest": [reset.fvalue, reset.pvalue],
        "jbtest": stattools.jarque_bera(e)[:2],
        "bgtest": diagnostic.acorr_breusch_godfrey(theirs, 1)[:2],
    }
    for name, values in expected.items():
        assert_allclose(reg[name].ravel(), values, rtol=1e-7, atol=1e-250, err_msg=name)


def test_diagnostics_do_not_depend_on_units(reg):
    found = []
    for x, y in itertools.product(["x", "1e9*x + 1e12"], ["y", "1e-9*y"]):
        reg.run(f"CREATE ; u = {x} ; v = {y} $ REGRESS ; Lhs = v ; Rhs = One,u,z ; Wts = w $ DIAGNOSE $")
        found.append(np.vstack([reg[name] for name in ("vif", "bptest", "whitetest", "resettest", "bgtest")]))
    assert_allclose(found[1:], [found[0]] * 3, rtol=1e-7)


def test_diagnose_says_what_it_found(reg):
    reg.run("CREATE ; y = 2*x^2 + x*Rnn(0,1) + 40*(_obsno = 17) $ REGRESS ; Lhs = y ; Rhs = One,x $")
    text = " ".join(str(reg.run("DIAGNOSE $")).split())
    assert "curvature: try" in text
    assert "Row 17 is further from the fit" in text
    reg.run("PROBIT ; Lhs = (z > 0) ; Rhs = One,x $")
    with pytest.raises(regdsl.Error, match="least-squares"):
        reg.run("DIAGNOSE $")


def test_residual_plots(data, tmp_path):
    report = regdsl.Interpreter(data, tmp_path).run(f"{MODEL} ; File = residuals.svg $")
    assert "Normal quantile" in str(report)
    assert "<svg" in (tmp_path / "residuals.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(("more", "formula", "df"), [("", "x", 0), (", x = z", "I(x + z)", 1)])
def test_restrictions_may_decide_an_omitted_term(more, formula, df):
    random = np.random.default_rng(8)
    data = pd.DataFrame(random.normal(size=(60, 3)), columns=["y", "x", "z"]).assign(g=np.arange(60) % 3)
    reg = regdsl.Interpreter(data)
    rhs = "One,d1,d2,d3,x" + ",z" * df
    text = str(reg.run(f"CREATE ; Expand(g) = d1,d2,d3 $ REGRESS ; Lhs = y ; Rhs = {rhs} ; Cls: d1+d2+d3 = 0{more} $"))
    fit = smf.ols(f"y ~ C(g, Sum) + {formula}", data).fit()
    assert "omitted" not in text
    assert reg["b"][[0, 1, 2, 4], 0] == pytest.approx(fit.params.to_numpy())
    assert reg["varb"][3, 3] == pytest.approx(fit.cov_params().to_numpy()[1:3, 1:3].sum())
    assert (reg["degfrdm"], reg["fstat"]) == pytest.approx((fit.df_resid, fit.fvalue))
    wanted = smf.ols("y ~ C(g) + x + z", data).fit().compare_f_test(fit)[0] if df else np.nan
    assert reg["teststat"] == pytest.approx(wanted, nan_ok=True)
    reg.run("TEST ; d1, d2, d3 $")
    assert reg["teststat"] == pytest.approx(fit.f_test(np.eye(4)[1:3]).fvalue)
    reg.run("DIAGNOSE $ PREDICT ; d1 = 0 ; d2 = 0 ; d3 = 0 ; x = 0" + " ; z = 0" * df + " $")
    assert reg["predict"][0, :2] == pytest.approx([fit.params.iloc[0], fit.bse.iloc[0]])
    assert reg["vif"].max() < 2


def test_predictions_and_residuals_cannot_share_a_name(reg):
    with pytest.raises(regdsl.Error, match="both name v"):
        reg.run(f"{MODEL} ; Keep = v ; Res = v $")


def test_a_coefficient_that_one_cluster_or_row_decides_has_no_robust_error(reg):
    reg.run("REGRESS ; Lhs = y ; Rhs = One,g ; Cluster = g $")
    assert reg.model.std_errors.isna().all() and np.isnan(reg["fstat"])
    with pytest.raises(regdsl.Error, match="cannot be tested"):
        reg.run("TEST ; g $")
    reg.run("REGRESS ; Lhs = y ; Rhs = One,(_obsno > 1) ; Robust $ WALD ; Fn1 = b1 ; Fn2 = b1 + b2 $")
    assert reg.model.std_errors.isna().tolist() == np.isnan(reg["varwald"].diagonal()).tolist() == [True, False]


@pytest.mark.parametrize(
    "model",
    [
        'REGRESS ; Lhs = y ; Rhs = (x*(g = "a")) ; Absorb = g',
        'REGRESS ; Lhs = y ; Rhs = (x*(g = "a")) ; Panel ; Str = g ; Fixed',
        "2SLS ; Lhs = y ; Rhs = One,g ; Inst = One,g",
        "SURE ; Lhs = y,x ; Eq1 = One,g ; Eq2 = One,g",
        'NLSQ ; Lhs = y ; Fcn = c1 + c2*(g = "b") + c3*(g = "c") ; Labels = c1,c2,c3 ; Start = 0,0,0',
        "LOGIT ; Lhs = (x > 0) ; Rhs = One,g",
        "POISSON ; Lhs = (Exp(x)) ; Rhs = One,g",
    ],
)
def test_no_model_prints_rounding_as_a_clustered_error(reg, model):
    text = str(reg.run(f"{model} ; Cluster = g $"))
    assert reg.model.std_errors.isna().all() and "alone decides a coefficient" in " ".join(text.split())


def test_robust_poisson_errors_do_not_depend_on_the_units_of_the_outcome(reg):
    reg.run("POISSON ; Lhs = (Exp(x)) ; Rhs = One,g ; Robust $")
    plain = reg.model.std_errors.to_numpy()
    reg.run("POISSON ; Lhs = (1e-13*Exp(x)) ; Rhs = One,g ; Robust $")
    assert reg.model.std_errors.to_numpy() == pytest.approx(plain, rel=1e-4)


def test_the_base_level_does_not_stand_for_the_whole_category(reg):
    with pytest.raises(regdsl.Error, match="8 coefficients"):
        reg.run("REGRESS ; Lhs = y ; Rhs = One,#year ; Test: (year = 0) $")
