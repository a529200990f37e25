"""Newey-West, AR1, IDENTIFY, ADF and ARMAX against statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, signal
from statsmodels.tools.numdiff import approx_hess
from statsmodels.tsa import stattools
from test_panels import run, same

import regdsl

pytestmark = pytest.mark.filterwarnings("ignore:.* currently returns a plain tuple")


def simulated(n=150):
    x, e = np.random.default_rng(6).normal(size=(2, n))
    x = signal.lfilter([1], [1, -0.5], x)
    y = 1 + x + signal.lfilter([1, 0.4], [1, -0.6], e)
    return pd.DataFrame({"x": x, "y": y, "level": y.cumsum(), "w": 1 + x**2})


@pytest.mark.parametrize(("n", "lags"), [(150, 0), (150, 4), (150, 100), (90_000, 7)])
@pytest.mark.parametrize("gaps", [False, True])
def test_newey_west_counts_lags_by_row_number(n, lags, gaps):
    frame = simulated(n)
    used = np.random.default_rng(0).random(n) > 0.2 * gaps
    reg = run(frame.assign(y=frame.y.where(used)), f"REGRESS ; Lhs = y ; Rhs = One,x ; Pds = {lags} ; Wts = w $")
    root = (used * np.sqrt(frame.w)).to_numpy()  # a row of zeros is a gap
    peer = sm.OLS(frame.y * root, sm.add_constant(frame.x) * root[:, None])
    found = peer.fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})
    same(reg, found.params, found.bse)


@pytest.mark.parametrize("time", ["", "; Time = t"])
def test_newey_west_lags_stay_within_the_groups_of_a_panel(time):
    frame = simulated().assign(id=-(np.arange(150) // 10), t=np.arange(150) % 10).drop([13, 14, 77])
    reg = run(frame, f"SETPANEL ; Group = id {time} $ REGRESS ; Lhs = y ; Rhs = One,x ; Pds = 3 $")
    fit, periods = sm.OLS(frame.y, sm.add_constant(frame.x)).fit(), frame.t.to_numpy() if time else np.arange(147)
    kernel = (1 - np.abs(periods - periods[:, None]) / 4).clip(0) * np.equal.outer(*[frame.id.to_numpy()] * 2)
    influence = np.linalg.pinv(fit.model.exog) * fit.resid.to_numpy()
    assert_allclose(reg["varb"], influence @ kernel @ influence.T)
    with pytest.raises(regdsl.Error, match="each group's rows together"):
        run(frame.sort_values("t"), f"SETPANEL ; Group = id {time} $ REGRESS ; Lhs = y ; Rhs = One,x ; Pds = 3 $")


def test_newey_west_serves_a_restricted_fit_and_its_test():
    frame, hac = simulated(), {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": False}}
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,x ; Pds = 3 ; Cls: x = 1 $")
    found = sm.OLS(frame.y - frame.x, np.ones(150)).fit(**hac)
    same(reg, [*found.params, 1], [*found.bse, 0])
    assert reg["teststat"] == pytest.approx(sm.OLS(frame.y, sm.add_constant(frame.x)).fit(**hac).f_test("x = 1").fvalue)


@pytest.mark.parametrize("n", [150, 100_000])
@pytest.mark.parametrize("options", ["", "; Maxit = 1", "; Alg = Corc", "; Robust"])
def test_ar1_is_least_squares_on_quasi_differences(options, n):
    frame = simulated(n)
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,x ; AR1 {options} ; Res = e $")
    data, rho = np.column_stack([np.ones(n), frame.x, frame.y]), reg["rho"]
    changed = np.vstack([data[0] * np.sqrt(1 - rho**2), data[1:] - rho * data[:-1]])["Corc" in options :]
    found = sm.OLS(changed[:, 2], changed[:, :2]).fit(cov_type="HC1" if "Robust" in options else "nonrobust")
    same(reg, found.params, found.bse)
    assert_allclose(reg["e"], frame.y - data[:, :2] @ found.params, atol=1e-9)
    residuals = sm.OLS(frame.y, data[:, :2]).fit().resid if "Maxit" in options else reg["e"]
    assert rho == pytest.approx(1 - sm.stats.durbin_watson(residuals) / 2)
    assert_allclose([reg["dw"], reg["nreg"]], [sm.stats.durbin_watson(reg["e"]), len(changed)])


@pytest.mark.parametrize("corc", [False, True])
def test_ar1_clusters_its_transformed_rows(corc):
    frame = simulated()
    reg = run(frame, f"REGRESS ; Lhs = y ; Rhs = One,x ; AR1 ; Cluster = 10 {'; Alg = Corc' * corc} $")
    data, rho = np.column_stack([np.ones(150), frame.x, frame.y]), reg["rho"]
    changed = np.vstack([data[0] * np.sqrt(1 - rho**2), data[1:] - rho * data[:-1]])[corc:]
    found = sm.OLS(changed[:, 2], changed[:, :2]).fit(
        cov_type="cluster", cov_kwds={"groups": np.arange(corc, 150) // 10}
    )
    same(reg, found.params, found.bse)


def test_weighted_ar1_is_ar1_on_scaled_rows():
    frame = simulated()
    reg = run(frame, "REGRESS ; Lhs = y ; Rhs = One,x ; AR1 ; Wts = w $")
    scaled = run(frame, "REGRESS ; Lhs = y*Sqr(w) ; Rhs = Sqr(w),x*Sqr(w) ; AR1 $")
    assert_allclose(reg["b"], scaled["b"])
    assert_allclose(reg["varb"], scaled["varb"])


@pytest.mark.parametrize("n", [150, 200_000])
def test_identify(n):
    frame = simulated(n)
    reg = run(frame, "IDENTIFY ; Rhs = y ; Pds = 9 $")
    acf, q, p = stattools.acf(frame.y, nlags=9, qstat=True)
    assert_allclose(reg["acf"].ravel(), acf[1:])
    assert_allclose(reg["pacf"].ravel(), stattools.pacf(frame.y, 9, "ywm")[1:], 1e-6)
    assert_allclose([reg["teststat"], reg["testpval"]], [q[-1], p[-1]])


def test_identify_saves_its_figure(reg, folder):
    reg.run("IMPORT ; File = us_macro.csv $ IDENTIFY ; Rhs = infl ; File = lags.svg $")
    assert "<svg" in (folder / "lags.svg").read_text()


@pytest.mark.parametrize("name", ["y", "level"])
@pytest.mark.parametrize(("lags", "trend"), [(0, False), (3, False), (2, True)])
def test_adf(name, lags, trend):
    frame = simulated()
    reg = run(frame, f"ADF ; Rhs = {name} ; Pds = {lags} {'; Trend' * trend} $")
    statistic, p, _, _, points, *_ = stattools.adfuller(frame[name], lags, "ct" if trend else "c", None)
    assert_allclose([reg["teststat"], reg["testpval"]], [statistic, p])
    assert all(f"{point:.3f}" in reg.text for point in points.values())


@pytest.mark.parametrize("weights", ["", "; Wts = w"])
def test_armax_minimises_the_conditional_sum_of_squares(weights):
    frame = simulated()
    reg = run(frame, f"ARMAX ; Lhs = level ; Rhs = One,x ; Model = 1,1,2 ; Res = e {weights} $")
    w, x, roots = np.diff(frame.level), frame.x[2:].to_numpy(), np.sqrt(frame.w[2:].to_numpy()) if weights else 1

    def errors(b):
        return signal.lfilter([1], [1, *b[3:]], w[1:] - b[0] - b[1] * x - b[2] * w[:-1])

    best = optimize.least_squares(lambda b: roots * errors(b), np.zeros(5), xtol=1e-15, ftol=1e-15, gtol=1e-15).x
    hessian = approx_hess(best, lambda b: 74 * np.log(np.square(roots * errors(b)).sum()))
    same(reg, best, np.sqrt(np.diag(np.linalg.inv(hessian))), 1e-4)
    assert_allclose(reg["e"], [np.nan, np.nan, *errors(reg["b"].ravel())], atol=1e-9)


def test_an_overdifferenced_series_has_its_ma_root_held_on_the_unit_circle():
    e = np.random.default_rng(0).normal(size=60)
    reg = run(pd.DataFrame({"y": signal.lfilter([1, 0.4], [1], e)}), "ARMAX ; Lhs = y ; Rhs = One ; Model = 0,1,2 $")
    w = np.diff(reg["y"])

    def errors(p):
        return signal.lfilter([1], np.convolve([1, -1], [1, p[1]]), w - p[0])

    drift, other = optimize.least_squares(errors, [0, 0], xtol=1e-14, ftol=1e-14).x
    assert_allclose(reg["b"].ravel(), [drift, other - 1, -other], atol=1e-6)
    assert "1 root of the MA part on the unit circle" in reg.text
    assert np.isnan(reg["varb"]).all()
    assert reg["aic"] == pytest.approx(6 - 2 * reg["logl"])


@pytest.mark.parametrize(
    "command", ["REGRESS ; Lhs = y ; Rhs = One,x ; AR1", "REGRESS ; Lhs = y ; Rhs = One ; Pds = 2", "ADF ; Rhs = y"]
)
def test_a_bootstrap_of_rows_is_refused(command):
    with pytest.raises(regdsl.Error, match="needs rows in their order"):
        run(simulated(), f"PROC $ {command} $ CALC ; m = Xbr(y) $ ENDPROC $ EXECUTE ; N = 3 ; Bootstrap = m $")


def test_forecasts_use_the_terms_after_the_sample():
    frame = simulated()
    reg = run(
        frame, "SAMPLE ; 1-146 $ ARMAX ; Lhs = level ; Rhs = One,x ; Model = 1,1,1 ; Res = e $ PREDICT ; Ahead = 4 $"
    )
    (constant, slope, ar, ma), path = reg["b"].ravel(), list(frame.level[:146])
    for row in range(146, 150):
        shock = ma * reg["e"][145] * (row == 146)
        path.append(path[-1] + constant + slope * frame.x[row] + ar * (path[-1] - path[-2]) + shock)
    responses = signal.lfilter([1, ma], [1, -ar], [1, 0, 0, 0]).cumsum()
    assert_allclose(reg["predict"][:, :2].T, [path[146:], reg["s"] * np.sqrt(np.cumsum(responses**2))])
    with pytest.raises(regdsl.Error, match="period 5 after the sample has no value of x"):
        reg.run("PREDICT ; Ahead = 5 $")
    reg.run("ARMAX ; Lhs = level ; Rhs = One,x ; Model = 1,1,1 ; Keep = f ; Fill $")
    assert_allclose(reg["f"], [*(frame.level - reg["e"])[:146], *path[146:]])


def test_forecasts_in_a_panel_take_the_terms_of_the_same_group():
    frame = simulated().assign(id=np.arange(150) % 2, t=np.arange(150) // 2)
    model = "ARMAX ; Lhs = y ; Rhs = One,x ; Model = 1,0,0 ; If[id = 0 & t < 70] $ PREDICT ; Ahead = 5 $"
    panel, alone = run(frame, f"SETPANEL ; Group = id ; Time = t $ {model}"), run(frame[frame.id == 0], model)
    assert_allclose(panel["predict"], alone["predict"])


@pytest.mark.parametrize("options", ["; Wts = w", "; Wts = w,Noscale ; Cluster = 5"])
def test_a_weighted_autoregression_is_weighted_least_squares(options):
    reg = run(simulated(), f"ARMAX ; Lhs = y ; Rhs = One,x ; Model = 1,0,0 {options} $")
    plain = run(simulated(), f"REGRESS ; Lhs = y ; Rhs = One,x,y[-1] {options} $")
    factor = 146 / (148 if "Cluster" in options else 149)
    same(reg, plain["b"].ravel(), np.sqrt(np.diag(plain["varb"]) * factor))
    assert_allclose([reg["logl"], reg["sumsqdev"]], [plain["logl"], plain["sumsqdev"]])


def test_a_long_series_finds_the_lowest_of_its_minima():
    y = signal.lfilter([1, 0.3, -0.5, 0.6], [1], np.random.default_rng(0).normal(size=21_000))
    reg = run(pd.DataFrame({"y": y}), "ARMAX ; Lhs = y ; Model = 1,0,1 $")

    def error_sum(theta):
        before, now = signal.lfilter([1], [1, theta], [y[:-1], y[1:]])
        return now @ now - (now @ before) ** 2 / (before @ before)

    sums = np.array([error_sum(theta) for theta in np.linspace(-0.99, 0.99, 199)])
    assert len(signal.argrelmin(sums)[0]) == 3
    assert reg["sumsqdev"] == pytest.approx(sums.min(), rel=1e-4)


def test_armax_takes_restrictions_and_a_robust_covariance():
    frame = simulated()
    reg = run(frame, "ARMAX ; Lhs = y ; Rhs = One ; Model = 3,0,0 ; Cml: AR2 = 0 ; Robust $")
    x = sm.add_constant(np.column_stack([frame.y[2:-1], frame.y[:-3]]))
    found = sm.OLS(frame.y[3:].to_numpy(), x).fit(cov_type="HC0")
    same(reg, np.insert(found.params, 2, 0), np.insert(found.bse, 2, 0), 1e-6)


COMMANDS = [
    "REGRESS ; Lhs = y ; Rhs = One ; AR1",
    "ARMAX ; Lhs = y ; Model = 1,0,0",
    "ADF ; Rhs = y",
    "IDENTIFY ; Rhs = y",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_gap_is_refused_by_its_row_but_missing_ends_are_not(command):
    frame = simulated()
    frame.loc[[0, 149], "y"] = np.nan
    assert "Left out 2 rows" in run(frame, f"{command} $").text
    frame.loc[40, "y"] = np.nan
    with pytest.raises(regdsl.Error, match="gap: row 41 is missing"):
        run(frame, f"{command} $")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_declared_panel_is_not_one_series(command):
    reg = run(simulated().assign(id=np.arange(150) % 2, t=np.arange(150) // 2), "SETPANEL ; Group = id ; Time = t $")
    assert "For id = 1" in str(reg.run(f"{command} ; For[id] $"))
    with pytest.raises(regdsl.Error, match="another id begins in row 2"):
        reg.run(f"{command} $")
    with pytest.raises(regdsl.Error, match="t goes from 8 to 10"):
        reg.run(f"{command} ; If[id = 0 & t # 9] $")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("REGRESS ; Lhs = y ; Rhs = One,x ; Pds = w $", "add ; Panel"),
        ("REGRESS ; Lhs = y ; Rhs = One,x ; Pds = 150 $", "from 0 to 149"),
        ("REGRESS ; Lhs = (2*x) ; Rhs = One,x ; AR1 $", "rho cannot be estimated"),
        ("ARMAX ; Lhs = y ; Model = 1,1 $", "three numbers"),
        ("ARMAX ; Lhs = y ; Model = 0,1,0 $", "nothing to estimate"),
        ("ARMAX ; Lhs = y ; Model = 150,0,0 $", "use up all 150 rows"),
        ("ARMAX ; Lhs = _obsno ; Rhs = One ; Model = 0,1,1 $", "same value"),
        ("ARMAX ; Lhs = y ; Rhs = y[-1] ; Model = 0,0,1 $ PREDICT ; Ahead = 2 $", "lag of Lhs"),
        ("IDENTIFY ; Rhs = (x>99) $", "same value"),
        ("ADF ; Rhs = _obsno ; Trend $", "exact pattern"),
        ("ADF ; Rhs = y ; Pds = 80 $", "needs 164 rows"),
        ("DRAW ; N = 150 ; Rep $ IDENTIFY ; Rhs = y $", "drawn at random"),
        ("PROC $ REGRESS ; Lhs = y ; Rhs = x ; AR1 $ ENDPROC $ EXEC ; n = 5 ; Bootstrap = b $", "drawn at random"),
    ],
)
def test_faults_are_named(script, message):
    with pytest.raises(regdsl.Error, match=message):
        run(simulated(), script)
