"""2SLS, LIML, SURE and 3SLS against linearmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, IV3SLS, IVLIML, SUR
from numpy.testing import assert_allclose
from test_panels import run, same

import regdsl

MODEL = "Lhs = y ; Rhs = One,x,p,q ; Inst = One,x,z1,z2,z3"
FORMULA = "y ~ 1 + x + [p + q ~ z1 + z2 + z3]"
SYSTEM = "Lhs = y,v ; Eq1 = One,x,p ; Eq2 = One,q,z1"


def simulated(n=200):
    random = np.random.default_rng(5)
    f = pd.DataFrame(random.normal(size=(n, 8)), columns=["x", "z1", "z2", "z3", "u", "e1", "e2", "e3"])
    f = f.assign(p=f.z1 + f.z2 + f.u + f.e1, q=f.z3 - f.z2 + f.x + f.u / 2 + f.e2, w=random.uniform(0.5, 2, n))
    return f.assign(
        y=1 + f.x + f.p - f.q + f.u * f.w, v=f.q + f.z1 + f.u + f.e3, g=np.arange(n) % 25, h=np.arange(n) // 40
    )


@pytest.mark.parametrize(("verb", "peer"), [("2SLS", IV2SLS), ("LIML", IVLIML)])
@pytest.mark.parametrize("dfc", [False, True])
@pytest.mark.parametrize("options", ["", "; Robust", "; Cluster = g", "; Wts = w ; Robust"])
def test_estimates_match_linearmodels(verb, peer, dfc, options):
    frame = simulated()
    reg = run(frame, f"{verb} ; {MODEL} {options} {'; Dfc' * dfc} ; Res = e $")
    kind = {"cov_type": "robust" if "Robust" in options else "unadjusted"}
    kind = {"cov_type": "clustered", "clusters": frame.g} if "Cluster" in options else kind
    found = peer.from_formula(FORMULA, frame, weights=frame.w if "Wts" in options else None).fit(debiased=dfc, **kind)
    same(reg, found.params, found.std_errors * (np.sqrt(25 / 24) if "Cluster" in options and not dfc else 1))
    assert_allclose([*reg["e"], reg["rsqrd"]], [*found.resids, found.rsquared])


def test_diagnostics_match_their_own_regressions():
    frame = simulated()
    reg = run(frame, f"2SLS ; {MODEL} ; Res = e $")
    first = [smf.ols(f"{name} ~ x + z1 + z2 + z3", frame).fit() for name in "pq"]
    assert_allclose(reg["firstf"].ravel(), [fit.f_test("z1 = 0, z2 = 0, z3 = 0").fvalue for fit in first])
    sargan = IV2SLS.from_formula(FORMULA, frame).fit().sargan
    assert_allclose(reg["sargan"].ravel(), [sargan.stat, sargan.pval])
    added = (
        smf.ols("y ~ x + p + q + a + c", frame.assign(a=first[0].resid, c=first[1].resid)).fit().f_test("a = 0, c = 0")
    )
    assert_allclose(reg["wutest"].ravel(), [added.fvalue, added.pvalue])
    assert "weak" not in reg.text


def test_many_blocks_give_the_same_as_one():
    frame = simulated(90_000)
    found = IV2SLS.from_formula(FORMULA, frame).fit(cov_type="robust")
    same(run(frame, f"2SLS ; {MODEL} ; Robust $"), found.params, found.std_errors)


@pytest.mark.parametrize("verb", ["2SLS", "LIML"])
def test_absorb_equals_indicators(verb):
    frame = simulated().assign(level=lambda f: np.sqrt(f.g) + f.h)
    full = run(frame, f"{verb} ; Lhs = y ; Rhs = x,p,One,#g,#h ; Inst = One,#g,#h,x,z1,z2 ; Dfc ; Keep = f $")
    reg = run(frame, f"{verb} ; Lhs = y ; Rhs = x,p,level ; Inst = x,z1,z2,level ; Absorb = g,h ; Dfc ; Keep = f $")
    same(reg, [*full["b"][:2, 0], 0], [*np.sqrt(np.diag(full["varb"]))[:2], 0])
    for name in ("f", "firstf", "wutest", "rsqrd", "degfrdm"):
        assert_allclose(reg[name], full[name], 1e-7)
    assert reg["sargan"][0, 0] == pytest.approx(full["sargan"][0, 0] * (200 - 24 - 4) / 200)


def test_sargan_keeps_its_size_in_a_panel_of_two_periods():
    random, statistics = np.random.default_rng(0), []
    for _ in range(100):
        f = pd.DataFrame(random.normal(size=(200, 6)), columns=["y", "p", "z1", "z2", "z3", "z4"])
        f = f.assign(p=f.p + f.z1 + f.y, id=np.arange(200) // 2)
        statistics.append(run(f, "2SLS ; Lhs = y ; Rhs = p ; Inst = z* ; Absorb = id ; Quietly $")["sargan"][0, 0])
    assert np.mean(statistics) == pytest.approx(3, abs=0.6)  # its degrees of freedom


@pytest.mark.parametrize("verb", ["2SLS", "LIML"])
@pytest.mark.parametrize("options", ["", "; Robust ; Wts = w", "; Absorb = g ; Dfc"])
def test_cls_is_the_model_with_the_restriction_substituted(verb, options):
    frame = simulated()
    reg = run(frame, f"{verb} ; {MODEL} {options} ; Cls: x + p = 2 ; Res = e $")
    small = run(frame, f"{verb} ; Lhs = (y-2*x) ; Rhs = One,(p-x),q ; Inst = One,x,z1,z2,z3 {options} ; Res = e $")
    (*_, p, q), (*_, of_p, of_q) = small["b"].ravel(), np.sqrt(np.diag(small["varb"]))
    assert_allclose([reg["b"].ravel()[-3:], np.sqrt(np.diag(reg["varb"]))[-3:]], [[2 - p, p, q], [of_p, of_p, of_q]])
    for name in ("e", "sargan", "ssqrd"):
        assert_allclose(reg[name], small[name], 1e-7)
    assert reg["teststat"] == pytest.approx(run(frame, f"{verb} ; {MODEL} {options} ; Test: x + p = 2 $")["teststat"])


def test_liml_is_least_squares_where_the_instruments_span_both_sides():
    reg, plain = (
        run(simulated(), f"{verb} ; Lhs = (x+z1) ; Rhs = One,x $")
        for verb in ("LIML ; Dfc ; Inst = One,x,z1", "REGRESS")
    )
    same(reg, plain["b"].ravel(), np.sqrt(np.diag(plain["varb"])))


def test_without_a_constant():
    frame = simulated() + 1
    found = IV2SLS.from_formula("y ~ 0 + x + [p ~ z1 + z2]", frame).fit(cov_type="robust")
    same(run(frame, "2SLS ; Lhs = y ; Rhs = x,p ; Inst = x,z1,z2 ; Robust $"), found.params, found.std_errors)


def test_units_and_spelling_do_not_change_what_is_exogenous():
    plain = run(simulated(), f"2SLS ; {MODEL} $")
    reg = run(simulated(), "2SLS ; Lhs = y ; Rhs = (x+1e6),One,p,q,p ; Inst = (1e-9*x),z1,z2,z3,(z1+z2),One $")
    assert_allclose(reg["b"].ravel()[[0, 2, 3, 4]], [*plain["b"].ravel()[1:], 0], 1e-7)
    assert_allclose(reg["firstf"], plain["firstf"], 1e-7)


@pytest.mark.parametrize(
    ("model", "cause"), [("p ; Inst = One,e3,e2", "for p"), ("p,(p+e3/9) ; Inst = One,z1,z2,z3", "apart")]
)
def test_weak_instruments_are_called_so(model, cause):
    text = run(simulated(), f"2SLS ; Lhs = y ; Rhs = One,{model} $").text
    assert "The instruments are weak" in text
    assert cause in text


def test_a_panel_is_absorbed():
    frame, model = simulated(), "2SLS ; Lhs = y ; Rhs = One,x,p ; Inst = One,x,z1,z2"
    reg, absorbed = (run(frame, f"{model} ; {each} $") for each in ("Panel ; Str = g ; Fixed", "Absorb = g ; Dfc"))
    same(reg, absorbed["b"].ravel(), np.sqrt(np.diag(absorbed["varb"]) * 173 / 176))
    assert_allclose(reg["alphafe"].ravel(), (frame.y - frame[["x", "p"]] @ reg["b"].ravel()).groupby(frame.g).mean())


@pytest.mark.parametrize("covariance", ["", "; Robust", "; Cluster = id"])
def test_errors_match_the_scatter_of_estimates_in_a_panel_of_two_periods(reg, covariance):
    reg.run("SAMPLE ; 1-400 $ CREATE ; id = Trn(2,0) $")
    ratios = []
    for _ in range(200):
        reg.run("CREATE ; z = Rnn(0,1) ; e = Rnn(0,1) ; x = z + e/2 + Rnn(0,1) ; y = x + e + id/50 $")
        reg.run(f"2SLS ; Lhs = y ; Rhs = x ; Inst = z ; Absorb = id {covariance} $")
        ratios.append((reg["b"].item() - 1) / np.sqrt(reg["varb"].item()))
    assert np.std(ratios) == pytest.approx(1, abs=0.15)  # dividing by n would give 1.41


def test_a_system_fills_lists_and_predicts_each_equation():
    frame = simulated()
    reg = run(frame, f"SURE ; {SYSTEM} ; If[h>0] ; Keep = f1,f2 ; Fill ; List $")
    assert_allclose(reg["f2"], reg["b"][3, 0] + frame[["q", "z1"]] @ reg["b"][4:, 0])
    assert reg.text.count("Predicted") == 2
    reg.run("PREDICT ; x = 1 ; p = 2 ; q = 3 ; z1 = 4 $")
    cases = np.array([[1, 1, 2, 0, 0, 0], [0, 0, 0, 1, 3, 4]])
    assert_allclose(reg["predict"][:, :2].T, [cases @ reg["b"].ravel(), np.diag(cases @ reg["varb"] @ cases.T) ** 0.5])
    assert_allclose(reg["predict"][:, 3] - reg["predict"][:, 0], 1.959964 * reg["predict"][:, 1], 1e-6)


def test_levels_that_differ_only_in_case_stay_apart():
    frame = simulated().assign(k=lambda f: np.array(["No", "Yes", "no", "yes", "YES"])[f.h])
    script = "2SLS ; Lhs = y ; Rhs = p,One,#{0} ; Inst = ONE,#{0},Z1 $"
    assert run(frame, script.format("k"))["b_p"] == pytest.approx(run(frame, script.format("h"))["b_p"])


@pytest.mark.parametrize("maxit", ["; Maxit = 1", ""])
@pytest.mark.parametrize("restricted", [False, True])
def test_sure_matches_linearmodels(maxit, restricted):
    frame = simulated()
    reg = run(frame, f"SURE ; {SYSTEM} {maxit} {'; Cls: b(2) + y_p = 2, b(5) = z1' * restricted} ; Res = r1,r2 $")
    peer = SUR.from_formula({"1": "y ~ 1 + x + p", "2": "v ~ 1 + q + z1"}, frame)
    if restricted:
        matrix = pd.DataFrame([[0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, -1]], dtype=float)
        peer.add_constraints(matrix, pd.Series([2.0, 0.0]))
    found = peer.fit(method="gls", iterate=not maxit, tol=1e-14, iter_limit=999, cov_type="unadjusted")
    same(reg, found.params, found.std_errors, 1e-6)
    assert_allclose(reg["sigma"], found.sigma, 1e-6)
    assert_allclose(reg.data[["r1", "r2"]], found.resids, atol=1e-6)
    spread = np.linalg.det(found.resids.T @ found.resids / 200)
    assert reg["logl"] == pytest.approx(-100 * (2 + 2 * np.log(2 * np.pi) + np.log(spread)))


@pytest.mark.parametrize("kind", ["unadjusted", "robust"])
def test_3sls_matches_linearmodels(kind):
    frame = simulated()
    system = "Lhs = y,v ; Eq1 = One,x,p ; Eq2 = One,z1,q ; Inst = One,x,z1,z2,z3"
    reg = run(frame, f"3SLS ; {system} {'; Robust' * (kind == 'robust')} $")
    formulas = {"1": "y ~ 1 + x + [p ~ z1 + z2 + z3]", "2": "v ~ 1 + z1 + [q ~ x + z2 + z3]"}
    found = IV3SLS.from_formula(formulas, frame).fit(method="gls", cov_type=kind)
    same(reg, found.params, found.std_errors)


def test_a_fixed_coefficient_has_no_variance_and_an_unconverged_fit_says_so():
    reg = run(simulated(), f"SURE ; {SYSTEM} ; Cls: b(2) = 1 ; Maxit = 2 $")
    assert (reg["b"][1, 0], reg["varb"][1, 1], reg["kreg"], reg["exitcode"]) == (1, 0, 5, 1)
    assert "not converged" in reg.text


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("2SLS ; Lhs = y ; Rhs = One,x,p ; Inst = One,z1 $", "1 outside instrument for 2 endogenous terms, x and p"),
        ("2SLS ; Lhs = y ; Rhs = One,x,p ; Inst = One,x,(2*x) $", r"\(2\*x\) adds nothing"),
        ("2SLS ; Lhs = y ; Rhs = One,#h ; Inst = One,#g ; If[g<5] $", "too few instruments|not identified"),
        ("2SLS ; Lhs = y ; Rhs = One,(_obsno>100) ; Inst = One,g $", "not identified"),
        ("2SLS ; Lhs = y ; Rhs = One,p ; Inst = One,y $", "y is also in Inst"),
        ("2SLS ; Lhs = One ; Rhs = One,p ; Inst = One,z1 $", "same value"),
        (f"2SLS ; {MODEL} ; If[_obsno<6] $", "more rows than instruments"),
        (f"2SLS ; {MODEL} ; Panel ; Str = g $", "Panel needs Fixed"),
        (f"3SLS ; {SYSTEM} ; Inst = One,x $", "equation 1 has too few instruments"),
        ("SURE ; Lhs = y,v ; Eq1 = One,x $", "Eq2 is missing"),
        ("SURE ; Lhs = y ; Eq1 = One,x ; Eq2 = One $", "Eq2 has no variable"),
        ("SURE ; Lhs = y,(1-y) ; Eq1 = One,x ; Eq2 = One,x $", "SIGMA is singular"),
        ("SURE ; Lhs = y,(x+p) ; Eq1 = One,x ; Eq2 = x,p $", "fits exactly"),
        (f"SURE ; {SYSTEM} ; Res = e $", "needs 2 names"),
    ],
)
def test_faults_are_named(script, message):
    with pytest.raises(regdsl.Error, match=message):
        run(simulated(), script)
