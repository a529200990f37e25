"""The limited dependent variable models against statsmodels, SciPy and one another."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from likelihoods import DATA, MODELS, X, Z, estimates, fitted, same, simulated
from scipy import optimize, special, stats
from statsmodels.discrete import truncated_model
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import regdsl

pytestmark = pytest.mark.filterwarnings("ignore")


def newton(model, **options):
    return model.fit(model.fit(disp=0, maxiter=500).params, "newton", disp=0, **options)


@pytest.mark.parametrize(
    ("name", "model", "y"),
    [("probit", sm.Probit, "d"), ("logit", sm.Logit, "d"), ("poisson", sm.Poisson, "count")],
)
def test_single_index_models(name, model, y):
    reg, expected = fitted(name), model(DATA[y], X).fit(disp=0)
    assert estimates(reg) == same([expected.params, expected.bse])
    assert [reg["logl"], reg["aic"], reg["bic"]] == same([expected.llf, expected.aic, expected.bic], 1e-10)
    for number in (expected.llnull, expected.llr, expected.prsquared):
        assert f"{number:.6g}"[:-1] in reg.text
    assert estimates(fitted(name, "; Robust"))[1] == same(model(DATA[y], X).fit(disp=0, cov_type="HC0").bse)
    scores = expected.model.score_obs(expected.params)
    assert fitted(name, "; BHHH")["varb"] == same(np.linalg.inv(scores.T @ scores))
    sums, bread = pd.DataFrame(scores).groupby(DATA.firm).sum().to_numpy(), expected.cov_params().to_numpy()
    assert fitted(name, "; Cluster = firm")["varb"] == same(bread @ sums.T @ sums @ bread * 40 / 39)


def test_multinomial_logit():
    expected = sm.MNLogit(DATA.band.to_numpy(), X).fit(disp=0)
    reg = fitted("LOGIT ; Lhs = band ; Rhs = {x} ; Prob = p")
    assert estimates(reg) == same([expected.params.T.ravel(), expected.bse.T.ravel()])
    assert np.log(reg["p"]).sum() == same(expected.llf)
    named = fitted("multinomial", data=DATA.assign(band=DATA.band.map("level {:g}".format)))
    assert estimates(named) == same(estimates(reg))


@pytest.mark.parametrize(("name", "law"), [("ordered", "probit"), ("ordered logit", "logit")])
def test_ordered_models(name, law):
    model = OrderedModel(DATA.band.to_numpy(), X[:, 1:], distr=law)
    reg, expected = fitted(name, "; Keep = mean"), newton(model)
    cuts = model.transform_threshold_params(expected.params)[1:-1]
    assert reg["b"].ravel() == same([-cuts[0], *expected.params[:2]])
    assert estimates(reg)[1] == same(expected.bse[[2, 0, 1]], 1e-4)
    assert reg["mu"].ravel() == same(cuts[1:] - cuts[0])
    assert reg["mean"].to_numpy() == same(expected.predict() @ [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("name", "model", "order"),
    [
        ("negbin", sm.NegativeBinomialP(DATA["count"].to_numpy(), X), [0, 1, 2, 3]),
        ("zip", sm.ZeroInflatedPoisson(DATA["count"].to_numpy(), X, Z), [3, 4, 5, 0, 1, 2]),
        ("zinb", sm.ZeroInflatedNegativeBinomialP(DATA["count"].to_numpy(), X, Z), [3, 4, 5, 0, 1, 2, 6]),
        (
            "truncated negbin",
            truncated_model.TruncatedLFNegativeBinomialP(DATA["count"].to_numpy(), X, truncation=1),
            [0, 1, 2, 3],
        ),
    ],
)
def test_count_models(name, model, order):
    reg = fitted(name, "; Par ; Keep = mean")
    params = reg["b"].ravel()[np.argsort(order)]
    assert reg["logl"] == same(model.loglike(params), 1e-10)
    assert approx_fprime(params, model.loglike, centered=True) == pytest.approx(0, abs=1e-4)
    errors = np.sqrt(np.linalg.inv(-approx_hess(params, model.loglike)).diagonal())
    assert estimates(reg)[1] == same(errors[order], 1e-3)
    assert reg["mean"].dropna().to_numpy() == same(model.predict(params))


def tobit(p):
    law, y = stats.norm(X @ p[:3], p[3]), DATA.y
    return np.where(y <= 0, law.logcdf(0), np.where(y >= 2, law.logsf(2), law.logpdf(y))).sum()


def truncated(p):
    inside = DATA.y.between(-1, 2.5)
    z = (X @ p[:3])[inside]
    return stats.truncnorm.logpdf(DATA.y[inside], (-1 - z) / p[3], (2.5 - z) / p[3], z, p[3]).sum()


def grouped(p):
    law, edges, band = stats.norm(X @ p[:3], p[3]), np.array([-np.inf, -0.5, 0.5, 1.5, np.inf]), DATA.band.astype(int)
    return np.log(law.cdf(edges[band]) - law.cdf(edges[band - 1])).sum()


def selection(p):
    w, e = Z @ p[:3], (DATA.y - X @ p[3:6]) / p[6]
    seen = stats.norm.logpdf(e) - np.log(p[6]) + stats.norm.logcdf((w + p[7] * e) / np.sqrt(1 - p[7] ** 2))
    return np.where(DATA.e, seen, stats.norm.logsf(w)).sum()


def weibull(p):
    law = stats.gumbel_l(X @ p[:3], p[3])
    return np.where(DATA.done, law.logpdf(np.log(DATA.time)), law.logsf(np.log(DATA.time))).sum()


def heteroscedastic(p):
    return stats.norm.logcdf((2 * DATA.d - 1) * (X @ p[:3]) / np.exp(p[3] * DATA.w)).sum()


def frontier(p):
    return stats.skewnorm.logpdf(DATA.output, -p[3], X @ p[:3], p[4]).sum()


@pytest.mark.parametrize("loglik", [tobit, truncated, grouped, selection, weibull, heteroscedastic, frontier])
def test_likelihoods_written_with_scipy(loglik):
    reg = fitted(loglik.__name__, "; Par")
    params, errors = estimates(reg)
    assert reg["logl"] == same(loglik(params), 1e-10)
    assert approx_fprime(params, loglik, centered=True) == pytest.approx(0, abs=1e-4)
    assert errors == same(np.sqrt(np.linalg.inv(-approx_hess(params, loglik)).diagonal()), 1e-3)


@pytest.mark.parametrize(
    ("limits", "low", "high"), [("Limit = -1", -1, 99), ("Upper ; Limit = 2", -99, 2), ("Limits = -1,2", -1, 2)]
)
def test_censored_and_truncated_means(limits, low, high):
    for verb in ("TOBIT", "TRUNCATE"):
        reg = fitted(f"{verb} ; Lhs = y ; Rhs = {{x}} ; {limits} ; Keep = mean ; Fill")
        z, s = X @ reg["b"].ravel(), reg["s"]
        mean, law = stats.truncnorm.mean((low - z) / s, (high - z) / s, z, s), stats.norm(z, s)
        if verb == "TOBIT":
            mean = low * law.cdf(low) + high * law.sf(high) + mean * (law.cdf(high) - law.cdf(low))
        assert reg["mean"].to_numpy() == same(mean)


@pytest.mark.parametrize("name", ["frontier", "exponential frontier"])
def test_inefficiency_is_the_mean_given_the_residual(name):
    reg = fitted(name, "; Par ; Eff = u ; Techeff = te")
    *slopes, first, second = reg["b"].ravel()
    if name == "frontier":
        sv, shortfall = second / np.hypot(1, first), X @ slopes - DATA.output
        prior = stats.halfnorm(0, first * sv)
    else:
        sv, shortfall, prior = second, -DATA.output - X @ slopes, stats.expon(0, 1 / first)
    u = (np.arange(8000) + 0.5) / 1000
    weights = prior.pdf(u) * stats.norm.pdf(shortfall.to_numpy()[:20, None] - u, 0, sv)
    assert reg["u"][:20].to_numpy() == same(weights @ u / weights.sum(axis=1))
    assert reg["te"].to_numpy() == same(np.exp(-reg["u"]))


def test_a_bivariate_probit_with_no_correlation_is_two_probits():
    first, second = sm.Probit(DATA.d, X).fit(disp=0), sm.Probit(DATA.e, Z).fit(disp=0)
    reg = fitted("bivariate", "; Rst = 6_b,0")
    assert estimates(reg) == same([[*first.params, *second.params], [*first.bse, *second.bse]])
    assert fitted("bivariate")["rho"] == pytest.approx(0.6, abs=0.15)


def test_two_steps_and_their_sandwich():
    def moments(p):
        w, q = Z @ p[:3], 2 * DATA.e.to_numpy() - 1
        mills = q * stats.norm.pdf(w) / stats.norm.cdf(q * w)
        x = np.column_stack([X, mills])
        return np.column_stack([Z * mills[:, None], x * (DATA.e * (DATA.y - x @ p[3:])).to_numpy()[:, None]])

    params = optimize.fsolve(lambda p: moments(p).sum(axis=0), [0.3, 1, 0.3, 0.4, 0.7, -0.5, 0.6])
    bread = np.linalg.inv(approx_fprime(params, lambda p: moments(p).sum(axis=0), centered=True))
    covariance = bread @ moments(params).T @ moments(params) @ bread.T
    errors = np.sqrt(covariance.diagonal())
    hidden = DATA.assign(y=DATA.y.where(DATA.e == 1), c=DATA.c.where(DATA.e == 1))
    assert estimates(fitted("two steps", "; Robust", data=hidden)) == same([params[3:], errors[3:]])
    assert estimates(fitted("two steps", data=hidden))[1] == same(errors[3:], 0.15)
    assert estimates(fitted("selection", data=hidden)) == same(estimates(fitted("selection")))

    def prediction(p):
        w = p[:3] @ [1, -2, 1]
        return p[3:] @ [1, 1, 0, stats.norm.pdf(w) / stats.norm.cdf(w)]

    slopes = approx_fprime(params, prediction, centered=True)
    expected = [prediction(params), np.sqrt(slopes @ covariance @ slopes)]
    for option, tolerance in (("Robust", 1e-5), ("Par", 0.15)):
        reg = fitted("two steps", f"; {option} $ PREDICT ; w = -2 ; a = 1 ; c = 0", data=hidden)
        assert reg["predict"][0, :2] == same(expected, tolerance)


def test_cox_and_kaplan_meier():
    model = sm.PHReg(DATA.time, X[:, 1:], DATA.done.to_numpy())
    reg, expected = fitted("cox", x="a,c"), model.fit()
    assert estimates(reg) == same([expected.params, expected.bse])
    assert reg["logl"] == same(expected.llf, 1e-10)
    text, curve = fitted("SURVIVAL ; Lhs = time,done ; Plot").text, sm.SurvfuncRight(DATA.time, DATA.done)
    rows = np.array(
        [row[:5] for row in map(str.split, text.splitlines()) if len(row) == 7 and row[0].isdigit()][:30], float
    )
    table = [curve.surv_times, curve.n_risk, curve.n_events, curve.surv_prob, curve.surv_prob_se]
    assert same(np.array(table)[:, :30], 1e-3) == rows.T


@pytest.mark.parametrize("verb", ["POISSON", "NEGBIN"])
def test_the_mean_of_a_count_that_is_truncated_far_into_its_tail(verb):
    counts, random = np.arange(21, 900), np.random.default_rng(0)

    def probabilities(index, alpha):
        mean = np.exp(index)[:, None]
        law = stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)) if verb == "NEGBIN" else stats.poisson(mean)
        return special.softmax(law.logpmf(counts), axis=1)

    data = DATA.assign(y=[random.choice(counts, p=p) for p in probabilities(1.5 + DATA.a.to_numpy(), 0.2)])
    reg = fitted(f"{verb} ; Lhs = y ; Rhs = One,a ; Truncation ; Limit = 20 ; Par ; Keep = mean ; Partials", data=data)
    b = reg["b"].ravel()
    down, means, up = (probabilities(b[0] + b[1] * (DATA.a.to_numpy() + h), b[-1]) @ counts for h in (-1e-4, 0, 1e-4))
    assert reg["mean"].to_numpy() == same(means, 1e-7)
    assert reg["partials"][0, 0] == same((up - down).mean() / 2e-4)


def test_what_cox_predicts():
    reg = fitted("cox", "; Keep = ratio ; Res = surprise")
    ratio, time = np.exp(X @ reg["b"].ravel()), DATA.time.to_numpy()
    at_risk = time[:, None] >= time
    hazard = at_risk @ (DATA.done.to_numpy() / (ratio @ at_risk))
    assert same([ratio, DATA.done - ratio * hazard]) == reg.data[["ratio", "surprise"]].to_numpy().T


def test_the_residual_of_an_interval_is_the_mean_of_its_error():
    reg = fitted("grouped", "; Res = error")
    edges, z, s = np.array([-np.inf, -0.5, 0.5, 1.5, np.inf]), X @ reg["b"].ravel(), reg["s"]
    low, high = ((edges[DATA.band.astype(int) + shift] - z) / s for shift in (-1, 0))
    assert reg["error"].to_numpy() == same(s * stats.truncnorm.mean(low, high))


@pytest.mark.parametrize("values", ["band", "d"])
def test_an_ordered_model_with_no_constant_frees_the_first_threshold(values):
    script = f"ORDERED ; Lhs = {values} ; Rhs = {{x}} ; Keep = mean"
    plain, free = fitted(script), fitted(script, x="a+1e6,c,2*c")
    constant, shift = plain["b"][0, 0], 1e6 * plain["b"][1, 0]
    assert estimates(free)[:, :2] == same(estimates(plain)[:, 1:])
    assert free["mu"].ravel() == same(np.append(0, plain["mu"]) - constant + shift, 1e-8)
    assert [free["logl"], free["aic"], *free["mean"]] == same([plain["logl"], plain["aic"], *plain["mean"]])


def test_a_bivariate_probit_predicts_both_outcomes():
    reg = fitted("bivariate", "; Prob = p,q $ SIMULATE")
    b = reg["b"].ravel()
    expected = stats.norm.cdf([X @ b[:3], Z @ b[3:]])
    assert same(expected) == reg.data[["p", "q"]].to_numpy().T
    assert reg["simulate"][:, 0] == same(expected.mean(axis=1))


@pytest.mark.parametrize("name", MODELS)
def test_a_large_category_gives_what_its_indicators_do(name):
    data = simulated(2500).assign(g=np.arange(2500) % 45)
    data = data.join(pd.get_dummies(data.g, prefix="is", dtype=float).iloc[:, 1:]).assign(level=data.g**2)
    for options in ("; Robust ; Wts = times", "; Cluster = firm"):
        dense, sparse = (fitted(name, options, f"a,{g},One,level", data) for g in ("is_*", "#g"))
        assert estimates(sparse) == same(estimates(dense))
        assert "level is omitted" in sparse.text


def test_a_large_category_may_be_text_and_missing_where_a_row_is_not_selected():
    data = simulated(2500).assign(g=np.arange(2500) % 45)
    data["name"] = data.g.map("level {:02}".format).where(data.e == 1)
    text, numbers = (fitted("selection", x=f"One,a,{g}", data=data) for g in ("name", "#g"))
    assert estimates(text) == same(estimates(numbers))


def test_a_large_category_needs_no_other_term():
    data = DATA.assign(g=np.arange(600) % 41, stamp=1e12 + 1e3 * DATA.a)
    assert fitted("poisson", x="#g", data=data)["b"].ravel() == same(np.log(data.groupby("g")["count"].mean()))
    assert fitted("poisson", x="#g,stamp", data=data)["logl"] == same(
        fitted("poisson", x="One,#g,a", data=data)["logl"]
    )


def test_many_parameters_start_from_the_hessian_of_a_pilot():
    data = simulated(20_000).assign(kind=lambda d: np.floor(36 * stats.norm.cdf(d.y / 3 + d.w)))
    quick, exact = (
        fitted("MLOGIT ; Lhs = kind ; Rhs = {x} ; Output = 1", o, data=data) for o in ("", "; Alg = Newton")
    )
    assert "BFGS" in quick.text
    assert estimates(quick) == same(estimates(exact))


@pytest.mark.parametrize("name", MODELS)
def test_weights_are_repeated_rows(name):
    weights, repeated = "; Wts = times,Noscale", DATA.assign(firm=DATA.index).loc[DATA.index.repeat(DATA.times)]
    assert estimates(fitted(name, weights, held=weights)) == same(estimates(fitted(name, data=repeated)))
    assert estimates(fitted(name, weights + " ; Cluster = 1", held=weights)) == same(
        estimates(fitted(name, "; Cluster = firm", data=repeated))
    )


@pytest.mark.parametrize("name", [name for name in MODELS if name != "two steps"])
def test_scores_are_the_slopes_in_the_weights(name):
    """A sandwich is the sum of squares of each cluster's influence on the estimates."""
    data, slopes = DATA.assign(firm=DATA.firm % 3), []
    for firm in range(3):
        up, down = (
            fitted(name, "; Wts = v,Noscale", data=data.assign(v=1 + h * (data.firm == firm))) for h in (1e-3, -1e-3)
        )
        slopes.append((up["b"] - down["b"]).ravel() / 2e-3)
    assert estimates(fitted(name, "; Cluster = firm", data=data))[1] == same(
        np.sqrt(np.square(slopes).sum(0) * 1.5), 1e-3
    )


@pytest.mark.parametrize("name", MODELS)
def test_units_and_repeated_terms_do_not_matter(name):
    plain = fitted(name).model.tidy()
    odd = DATA.assign(huge=1e9 * DATA.a + 1e12, tiny=1e-9 * DATA.c)
    for x in ("One,huge,tiny", "One,huge,tiny,c"):
        reg = fitted(name, x=x, data=odd)
        found = reg.model.tidy()
        for term in found.index[found.index.str.endswith("tiny")]:
            for new, old, unit in (("tiny", "c", 1e-9), ("huge", "a", 1e9)):
                row = found.loc[term.replace("tiny", new)].to_numpy(float)[:2]
                assert row * unit == same(plain.loc[term.replace("tiny", old)].to_numpy(float)[:2])
    assert "c is omitted" in reg.text


@pytest.mark.parametrize("name", MODELS)
def test_many_rows_give_what_few_do(name):
    """Blocks, threads and the pilot come in only with many rows. These are sorted, which misleads a pilot."""
    few, many = fitted(name), fitted(name, data=DATA.loc[DATA.sort_values("y").index.repeat(100)])
    assert estimates(many) * [[1], [10]] == same(estimates(few))


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("cox", "two steps")])
def test_other_ways_up_reach_the_same_maximum(name):
    expected = estimates(fitted(name))
    far = ",".join(["1"] * expected.shape[1])
    for options in ("; Alg = BFGS", "; Alg = BHHH", f"; Start = {far}"):
        assert estimates(fitted(name, options)) == same(expected, 1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_on_disk_gives_the_same_report(name, tmp_path):
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=250)
    script = "REJECT ; w < -2 $" + MODELS[name].format(x="One,a,c", extra="") + " ; Cluster = firm $"
    reg = regdsl.Interpreter(directory=tmp_path)
    reg.run("IMPORT ; File = rows.parquet ; OnDisk $")
    assert str(reg.run(script)) == str(regdsl.Interpreter(DATA).run(script))
