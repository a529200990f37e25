"""Panel estimators and Absorb, against regressions on indicators, explicit GLS and linearmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg

import regdsl


def simulated(seed=0, groups=30, periods=7, kept=0.75):
    """Unbalanced and in no order."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(np.arange(groups), periods), "t": np.tile(np.arange(periods), groups)})
    n, u, v = len(frame), random.normal(size=groups)[frame.id], np.linspace(-1, 1, periods)[frame.t] ** 3
    frame = frame.assign(a=random.normal(size=n) + u / 3, c=random.normal(size=n), w=random.uniform(0.5, 2, n))
    frame = frame.assign(fixed=random.normal(size=groups)[frame.id], firm=random.integers(0, 9, n))
    frame["y"] = 1 + frame.a - 2 * frame.c + u + 2 * v + random.normal(size=n)
    return frame.sample(frac=kept, random_state=seed).reset_index(drop=True)


def run(frame, script):
    reg = regdsl.Interpreter(frame)
    reg.text = " ".join(str(reg.run(script)).split())
    return reg


def same(reg, params, errors, rtol=1e-8):
    assert_allclose(reg["_b"].ravel(), params, rtol)
    assert_allclose(np.sqrt(np.diag(reg["_varb"])), errors, rtol)


EFFECTS = [
    ("Str = id ; Fixed", "C(id)"),
    ("Str = id ; Period = t ; Fixed", "C(id) + C(t)"),
    ("Absorb = t,firm,id", "C(id) + C(t) + C(firm)"),
]


@pytest.mark.parametrize("weights", ["", "; Wts = w"])
@pytest.mark.parametrize(("options", "effects"), EFFECTS)
def test_fixed_effects_equal_indicators(options, effects, weights):
    frame = simulated()
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,a,c ; {options} {weights} ; Res = e ; Keep = p $")
    found = smf.wls(f"y ~ a + c + {effects}", frame, weights=frame.w / frame.w.mean() if weights else 1.0).fit()
    same(reg, found.params[["a", "c"]], found.bse[["a", "c"]])
    assert_allclose(reg["e"], found.resid, atol=1e-8)
    assert_allclose(reg["p"], found.fittedvalues, atol=1e-8)
    ours = [reg[name] for name in ("degfrdm", "rsqrd", "arsqrd", "logl", "aic", "fstat")]
    f = found.f_test("a = 0, c = 0").fvalue
    assert_allclose(ours, [found.df_resid, found.rsquared, found.rsquared_adj, found.llf, found.aic, f], 1e-8)


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
@pytest.mark.parametrize(("options", "effects"), EFFECTS)
def test_leverage_and_predictions_count_the_effects(options, effects, kind):
    frame = simulated()
    peer = smf.wls(f"y ~ a + c + {effects}", frame, weights=frame.w)
    model = f"REGRESS ; Lhs = y ; Rhs = a,c ; {options} ; Wts = w,Noscale"
    found, reg = peer.fit(cov_type=kind), run(frame, f"{model} ; {kind} $")
    same(reg, found.params[["a", "c"]], found.bse[["a", "c"]])
    case = {name: value for name, value in {"id": 4, "t": 3, "firm": 2}.items() if f"({name})" in effects}
    predict = "PREDICT ; a = 1,5 ; c = 2" + "".join(f" ; {name} = {value}" for name, value in case.items()) + " $"
    reg.run(predict)
    assert np.isnan(reg["predict"][:, 1]).all()
    reg.run(f"{model} $ {predict}")
    expected = peer.fit().get_prediction(pd.DataFrame({"a": [1, 5], "c": 2, **case}), weights=np.ones(2))
    assert_allclose(reg["predict"], expected.summary_frame(), 1e-7)
    reg.run("PREDICT ; a = 1 ; Means $")
    means = np.average(peer.exog, 0, frame.w)
    means[peer.exog_names.index("a")] = 1
    assert reg["predict"][0, 1] == pytest.approx(peer.fit().t_test(means).sd.item())


def test_a_group_of_one_row_adds_nothing_to_hc3():
    frame, script = simulated(), "REGRESS ; Lhs = y ; Rhs = a,c ; Str = id ; Fixed ; Hc3 $"
    assert_allclose(run(pd.concat([frame, frame.head(1).assign(id=99)]), script)["varb"], run(frame, script)["varb"])


@pytest.mark.parametrize(
    "options", ["Absorb = id,t", "AR1", *(f"Str = id ; {each}" for each in ("Fixed", "Random", "Means", "Pooled"))]
)
@pytest.mark.parametrize("errors", ["", "; Hc2"])
def test_cls_is_the_model_with_the_restriction_substituted(options, errors):
    frame, tail = simulated(), f"{options} {errors} ; Res = e"
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,a,c ; {tail} ; Cls: a + c = -1 $")
    small = run(frame.assign(v=frame.y + frame.c, d=frame.a - frame.c), f"REGRESS ; Lhs = v ; Rhs = One,d ; {tail} $")
    same(reg, [*small["b"].ravel(), -1 - small["b_d"]], np.sqrt([*np.diag(small["varb"]), small["varb"][-1, -1]]))
    assert_allclose(reg["e"], small["e"], atol=1e-8)
    free = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,a,c ; {tail} ; Test: a + c = -1 $")
    for name, source in {"teststat": free, "ybar": free, "degfrdm": small, "ssqrd": small}.items():
        assert reg[name] == pytest.approx(source[name])
    if "Absorb" in options:
        assert reg["rsqrd"] == pytest.approx(1 - reg["e"].var() / frame.y.var())


@pytest.mark.parametrize(
    "options", ["Str = id ; Panel", "Str = id ; Period = t ; Panel ; Wts = w", "Absorb = id,t,firm"]
)
def test_row_order_and_units_do_not_matter(options):
    frame, script = simulated(), f"REGRESS ; Lhs = y ; Rhs = One,a,c ; {options} ; Cluster = id $"
    other = frame.assign(a=frame.a * 1e9, c=frame.c * 1e-9, id="g" + frame.id.astype(str))[::-1]
    reg, units = run(frame, script), np.array([1e9, 1e-9])
    assert_allclose(run(other, script)["varb"][-2:, -2:] * np.outer(units, units), reg["varb"][-2:, -2:], 1e-7)


def test_alphafe_and_the_f_test():
    frame = simulated()
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = a,c ; Panel ; Str = id ; Fixed $")
    found = smf.ols("y ~ 0 + C(id) + a + c", frame).fit()
    assert_allclose(reg["alphafe"].ravel(), found.params[:-2], 1e-9)
    assert_allclose(reg["fetest"].ravel(), found.compare_f_test(smf.ols("y ~ a + c", frame).fit())[:2], 1e-8)


def test_effects_nested_in_the_clusters_count_as_one():
    frame, n = simulated(), len(simulated())
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = a,c ; Absorb = id,t ; Cluster = Int(id/2) $")
    found = smf.ols("y ~ a + c + C(id) + C(t)", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.id // 2})
    same(reg, found.params[["a", "c"]], found.bse[["a", "c"]] * np.sqrt(found.df_resid / (n - 2 - 1 - 6)))


@pytest.mark.parametrize("seed", range(12))
def test_sparse_designs_lose_their_singletons_and_count_their_connected_sets(seed):
    random = np.random.default_rng(seed)
    worker = random.integers(0, 60, 150)
    frame = pd.DataFrame({"worker": worker, "firm": worker // 6 * 3 + random.integers(0, 4, 150)})
    frame = frame.assign(x=random.normal(size=150), y=random.normal(size=150))
    reg, rest = run(frame, "REGRESS ; Lhs = y ; Rhs = x ; Absorb = firm,worker ; Res = e $"), frame
    while not (several := rest.duplicated("worker", keep=False) & rest.duplicated("firm", keep=False)).all():
        rest = rest[several]
    x = np.column_stack([rest.x, pd.get_dummies(rest.worker), pd.get_dummies(rest.firm)])
    b, _, rank, _ = np.linalg.lstsq(x, rest.y, 1e-10)
    assert (reg["nreg"], reg["degfrdm"]) == (len(rest), len(rest) - rank)
    assert_allclose(reg["e"].dropna(), rest.y - x @ b, atol=1e-8)


@pytest.mark.parametrize("reach", [2, 1500], ids=["chain", "scattered"])
@pytest.mark.parametrize("absorbed", ["worker,firm", "year,worker,firm"])
def test_poorly_connected_effects_are_removed_entirely(reach, absorbed):
    random, n = np.random.default_rng(1), 60_000
    worker, year = np.arange(n) // 4, np.arange(n) % 4
    firm = (worker // 5 + random.integers(1, reach + 1, n) * (random.random(n) < 0.12)) % 3000
    effects = random.normal(size=n)[worker] + 50 * np.sin(firm / 300)
    frame = pd.DataFrame({"worker": worker, "firm": firm, "year": year, "x": random.normal(size=n), "sum": effects})
    frame = frame.assign(y=2 * frame.x + effects + 1e-3 * random.normal(size=n), twin=frame.x - effects)
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = x,sum,twin ; Absorb = {absorbed} ; Res = e $")
    assert_allclose(reg["b"].ravel(), [2, 0, 0], 2e-5)
    assert reg["s"] == pytest.approx(1e-3, 0.02)
    assert max(reg["e"].groupby(ids).sum().abs().max() for ids in (worker, firm)) < 1e-6
    assert "sum is omitted: it is absorbed" in reg.text
    assert "twin is omitted: it is a combination of x and the effects" in reg.text


@pytest.mark.parametrize("clusters", ["id", "id,t", "7"])
def test_singletons_take_no_part_in_weights_or_clusters(clusters):
    frame = simulated().assign(id=lambda f: f.id * 1e7 + 0.5)
    script = f"REGRESS ; Lhs = y ; Rhs = a ; Absorb = id,t ; Wts = w ; Cluster = {clusters} $"
    alone = frame.head(3).assign(id=[-1, 3, 1e9], w=50.0)
    reg, clean = run(pd.concat([frame, alone]), script), run(frame, script)
    assert "Dropped 3 singletons" in reg.text
    for name in ("varb", "ssqrd", "alphafe"):
        assert_allclose(reg[name], clean[name])


def test_a_product_of_ids_is_their_pairs():
    frame = simulated().assign(half=lambda f: f.id % 3)
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = a ; Absorb = half*t $")
    found = smf.ols("y ~ a + C(half)*C(t)", frame).fit()
    same(reg, found.params["a"], found.bse["a"])


def test_fill_predicts_only_what_the_effects_determine():
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"i": np.repeat([1, 2, 3, 4], 4), "j": [1, 1, 2, 2] * 2 + [3, 3, 4, 4] * 2})
    frame = frame.assign(x=random.normal(size=16), y=random.normal(size=16))
    others = pd.DataFrame({"i": [1, 1, 9], "j": [2, 3, 1], "x": 0.5})
    reg = run(pd.concat([frame, others]), "REGRESS ; Lhs = y ; Rhs = x ; Absorb = i,j ; Keep = p ; Fill $")
    assert_allclose(reg["p"][16:], [reg["p"].iloc[2] + reg["b_x"] * (0.5 - frame.x[2]), np.nan, np.nan])


def test_a_prediction_must_keep_a_firm_in_its_industry():
    frame = simulated().assign(industry=lambda f: f.firm // 3)
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = a ; Absorb = id,firm,industry $")
    reg.run("PREDICT ; a = 1 ; id = 2 ; firm = 4 ; industry = 1,2 $")
    found = smf.ols("y ~ a + C(id) + C(firm)", frame).fit()
    assert reg["predict"][0, 0] == pytest.approx(found.predict(pd.DataFrame({"a": [1], "id": 2, "firm": 4}))[0])
    assert np.isnan(reg["predict"][1]).all()


def test_terms_constant_within_groups_are_omitted_whatever_their_scale():
    frame = simulated().assign(big=lambda f: 1e12 + 1e9 * f.fixed / 3, stamp=lambda f: 1.7e9 + f.a)
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = fixed,stamp,big,c ; Str = id ; Fixed $")
    found = smf.ols("y ~ a + c + C(id)", frame).fit()
    assert_allclose(reg["b"].ravel(), [0, found.params["a"], 0, found.params["c"]], 1e-6)
    assert "fixed and big are omitted: they are constant within id" in reg.text


@pytest.mark.parametrize("options", ["", "; Swamy", "; Period = t", "; Period = t ; Swamy ; Wts = w", "; Wts = w"])
def test_random_effects_are_gls(options):
    frame = simulated()
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,a,c,fixed ; Str = id ; Random {options} $")
    variances = reg.session.workspace.model.details.variances
    omega = np.diag(reg["ssqrd"] / (frame.w / frame.w.mean() if "Wts" in options else np.ones(len(frame))))
    for name, variance in zip(("id", "t"), variances, strict=False):
        omega += variance * np.equal.outer(*[frame[name].to_numpy()] * 2)
    x = np.column_stack([np.ones(len(frame)), frame[["a", "c", "fixed"]]])
    covariance = np.linalg.inv(x.T @ np.linalg.solve(omega, x))
    assert variances.min() > 0.1
    same(reg, covariance @ x.T @ np.linalg.solve(omega, frame.y), np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize(("kept", "weights"), [(1, ""), (0.75, ""), (0.75, "; Wts = w")])
@pytest.mark.parametrize("clusters", [["id"], ["id", "t"]])
def test_two_way_random_effects_cluster_their_transformed_rows(kept, weights, clusters):
    frame = simulated(kept=kept)
    options = f"Str = id ; Period = t ; Random {weights} ; Cluster = {','.join(clusters)}"
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,a,c,fixed ; {options} $")
    n, ratios = len(frame), reg.session.workspace.model.details.variances / reg["ssqrd"]
    whiten = np.diag(np.sqrt(frame.w / frame.w.mean()) if weights else np.ones(n))
    for name, ratio in zip(("id", "t"), ratios, strict=True):  # a symmetric root for the groups, and then the periods
        marks = whiten @ pd.get_dummies(frame[name], dtype=float).to_numpy()
        whiten = np.linalg.inv(linalg.sqrtm(np.eye(n) + ratio * marks @ marks.T)) @ whiten
    x = np.column_stack([np.ones(n), frame[["a", "c", "fixed"]]])
    groups = frame[clusters].to_numpy().squeeze()
    found = sm.OLS(whiten @ frame.y.to_numpy(), whiten @ x).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert ratios.min() > 0.1
    assert_allclose(reg["b"].ravel(), found.params)
    assert_allclose(reg["varb"], found.cov_params(), 1e-6)


def test_a_negative_variance_is_0_where_there_are_too_few_periods_for_swamy_arora():
    frame = simulated(periods=3, kept=1)
    frame[["y", "a", "c"]] -= frame.groupby("t")[["y", "a", "c"]].transform("mean")
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,a,c,w,a*c ; Str = id ; Period = t ; Random $")
    assert "The variance for t is negative, so it is taken as 0" in reg.text
    assert reg["ssqrdu"] > 0
    with pytest.raises(regdsl.Error, match="needs more periods and groups than terms"):
        reg.run("REGRESS ; Lhs = y ; Rhs = One,a,c,w,a*c ; Str = id ; Period = t ; Swamy $")


def test_two_way_swamy_arora_sets_each_between_sum_of_squares_to_its_expectation():
    frame = simulated()
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,a ; Str = id ; Period = t ; Random ; Swamy $")
    x, marks = (
        np.column_stack([np.ones(len(frame)), frame.a]),
        [pd.get_dummies(frame[n], dtype=float) for n in ("id", "t")],
    )
    variances = reg.session.workspace.model.details.variances
    omega = reg["ssqrd"] * np.eye(len(frame)) + sum(
        v * d.values @ d.values.T for v, d in zip(variances, marks, strict=True)
    )
    for each in marks:
        means = each.values @ np.linalg.pinv(each)
        left = means - means @ x @ np.linalg.pinv(means @ x)
        assert frame.y @ left @ frame.y == pytest.approx(np.trace(left @ omega))


def test_variance_components_and_the_three_tests():
    frame = simulated(kept=1)
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,a,c ; Panel ; Str = id $")
    pooled, fixed = smf.ols("y ~ a + c", frame).fit(), smf.ols("y ~ a + c + C(id)", frame).fit()
    assert_allclose([reg["ssqrd"], reg["ssqrdu"]], [fixed.scale, pooled.scale - fixed.scale])
    ratio = (pooled.resid.groupby(frame.id).sum() ** 2).sum() / pooled.ssr
    assert reg["lmtest"][0, 0] == pytest.approx(210 / (2 * 6) * (ratio - 1) ** 2)
    distance = fixed.params[["a", "c"]] - reg["b"][1:, 0]
    difference = fixed.cov_params().loc[["a", "c"], ["a", "c"]] - reg["varb"][1:, 1:]
    assert reg["hausman"][0, 0] == pytest.approx(distance @ np.linalg.solve(difference, distance))
    assert all(title in reg.text for title in ("Pooled least squares", "Fixed effects:", "Random effects:"))


def test_swamy_arora_and_between_match_linearmodels():
    from linearmodels import BetweenOLS, RandomEffects

    frame = simulated(kept=1)
    indexed = frame.set_index(["id", "t"])
    found = RandomEffects.from_formula("y ~ 1 + a + c", indexed).fit()
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,a,c ; Str = id ; Random ; Swamy $")
    assert_allclose([reg["ssqrdu"], *reg["b"].ravel()], [found.variance_decomposition["Effects"], *found.params])
    found = BetweenOLS.from_formula("y ~ 1 + a + c", simulated().set_index(["id", "t"])).fit(cov_type="robust")
    same(
        run(simulated(), "REGRESS ; Lhs = y ; Rhs = One,a,c ; Str = id ; Means ; Robust $"),
        found.params,
        found.std_errors,
    )


def test_between_omits_a_term_that_is_centred_in_each_group():
    reg = run(simulated(), "REGRESS ; Lhs = y ; Rhs = One,a,Group Devs(c, Str = id) ; Str = id ; Means $")
    assert (reg["b"][2, 0], reg["kreg"]) == (0, 2)


def test_no_variance_between_groups_gives_the_pooled_fit():
    frame = simulated(kept=1)
    noise = frame.w - frame.groupby("id").w.transform("mean")
    reg = run(frame.assign(y=frame.a + noise), "REGRESS ; Lhs = y ; Rhs = One,a ; Str = id ; Random $")
    found = smf.ols("y ~ a", frame.assign(y=frame.a + noise)).fit()
    same(reg, found.params, found.bse)
    assert reg["ssqrdu"] == 0
    assert "pooled least squares" in reg.text


def test_hausman_has_no_p_value_when_the_difference_is_singular():
    reg = run(simulated(kept=1), "REGRESS ; Lhs = y ; Rhs = One,a,#t ; Panel ; Str = id $")
    assert np.isnan(reg["hausman"][1, 0])
    assert "not positive definite" in reg.text


def test_groups_may_be_named_in_three_ways():
    frame = simulated().sort_values("id", ignore_index=True)
    frame.loc[3, "a"] = np.nan
    reg = run(frame, "REGRESS ; Lhs = One ; Rhs = One ; Str = id ; Panel $ SETPANEL ; Group = id $")
    assert_allclose(reg["_stratum"], frame.id + 1)
    assert_allclose(reg["_groupti"], frame.groupby("id").y.transform("size"))
    for groups in ("Panel", "Pds = _groupti", "Str = _stratum"):
        reg.run(f"REGRESS ; Lhs = y ; Rhs = a ; {groups} ; Fixed $")
        assert reg["b_a"] == pytest.approx(smf.ols("y ~ a + C(id)", frame).fit().params["a"])


def test_pds_refuses_a_sample_whose_runs_would_mix_the_groups():
    frame, model = simulated(kept=1).sort_values(["id", "t"], ignore_index=True), "REGRESS ; Lhs = y ; Rhs = a ; Fixed"
    for size, rows in {7: "id # 3", 5: "t > 1 & id # 3", 6: "t # 2"}.items():
        by_size, by_id = (run(frame, f"{model} ; {each} ; If[{rows}] $") for each in (f"Pds = {size}", "Str = id"))
        assert_allclose(by_size["varb"], by_id["varb"])
    with pytest.raises(regdsl.Error, match="would join rows 1 and 8"):
        run(frame, f"{model} ; Pds = 7 ; If[t # 2 | id > 6] $")
    with pytest.raises(regdsl.Error, match="drawn at random"):
        run(frame, f"DRAW ; N = 140 $ {model} ; Pds = 7 $")


@pytest.mark.parametrize("options", ["", "; Wts = w ; Robust", "; Cluster = firm", "; Cls: a + c = -1"])
@pytest.mark.parametrize("verb", ["REGRESS", "2SLS ; Dfc ; Inst = a,a^2,c,w@"])
def test_average_predictions_have_the_errors_of_a_regression_on_indicators(verb, options):
    model = f"{verb} ; Lhs = y ; Rhs = a,a^2,c@ {options}"
    absorbed = run(simulated(), f"{model.replace('@', '')} ; Absorb = id,t $")
    plain = run(simulated(), f"{model.replace('@', ',One,#id,#t')} $")
    for scenario in ("", "; Scenario: & a = 0,2", "; Means"):
        for reg in (absorbed, plain):
            reg.run(f"SIMULATE {scenario} $")
        assert_allclose(absorbed["simulate"], plain["simulate"], 1e-7)


@pytest.mark.parametrize(("options", "scenario"), [("; Cluster = id", "& a = 1"), ("", "@ firm = 2"), ("", "& id = 2")])
def test_an_average_prediction_has_no_error_where_that_of_its_effects_is_unknown(options, scenario):
    reg = run(simulated(), f"REGRESS ; Lhs = y ; Rhs = a ; Absorb = id {options} $ SIMULATE ; Scenario: {scenario} $")
    assert np.isnan(reg["simulate"]).tolist() == [[False, True]]


def test_what_follows_fixed_effects_includes_them():
    frame = simulated()
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = a ; Str = id ; Fixed ; Table = m1 $")
    reg.run("REGRESS ; Lhs = y ; Rhs = a,a^2,c ; Absorb = id,t ; Table = m2 $")
    small, large = (smf.ols(f"y ~ a + C(id) {more}", frame).fit() for more in ("", "+ I(a**2) + c + C(t)"))
    reg.run("PREDICT ; a = 1 ; c = 2 ; id = 4 ; t = 3 $")
    case = pd.DataFrame({"a": [1], "c": 2, "id": 4, "t": 3})
    assert reg["predict"][0, 0] == pytest.approx(large.predict(case)[0])
    reg.run("PARTIALS ; Effects: a $ COMPARE ; m1,m2 $")
    assert reg["partials"][0, 0] == pytest.approx(large.params["a"] + 2 * large.params["I(a ** 2)"] * frame.a.mean())
    assert reg["teststat"] == pytest.approx(large.compare_f_test(small)[0])
    for refused in ("PREDICT ; a = 1 ; c = 2 $", "DIAGNOSE $"):
        with pytest.raises(regdsl.Error):
            reg.run(refused)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("Rhs = a ; Panel", "needs to know the groups"),
        ("Rhs = a ; Str = id ; Period = firm ; Fixed", r"firm = \d is repeated for id = 0, in rows"),
        ("Rhs = fixed ; Str = id ; Fixed", "absorb every term"),
        ("Rhs = a ; Absorb = w", "every row is a singleton"),
        ("Rhs = a ; Str = w ; Fixed", "fit all 158 rows exactly"),
        ("Rhs = a ; Str = (a>-99) ; Fixed", "only one value"),
        ("Rhs = One,a,c,w ; Str = (id>9) ; Means", "only 2 groups"),
        ("Rhs = (0*a) ; Str = id ; Means", "nothing to estimate"),
        ("Rhs = One,a ; Str = id ; Means ; Cluster = t", "cuts through a group"),
        ("Rhs = One,a ; Pds = 2 ; Cluster = id", "Newey and West"),
        ("Rhs = a ; Str = id ; Panel ; Cls: a = 1", "needs one estimator"),
        ("Rhs = a ; Absorb = id ; Cls: a = 1", "leave nothing to estimate"),
        ("Rhs = a ; Str = id ; Fixed ; Swamy", "does not go with Fixed"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(regdsl.Error, match=message):
        run(simulated(), f"REGRESS ; Lhs = y ; {options} $")


def test_an_outcome_that_the_effects_absorb_is_an_error():
    with pytest.raises(regdsl.Error, match="fixed does not vary once the effects are removed"):
        run(simulated(), "REGRESS ; Lhs = fixed ; Rhs = a ; Absorb = id,t $")
