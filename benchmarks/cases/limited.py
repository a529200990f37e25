"""Limited dependent variable models, with their standard errors."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from harness import Case, Contender, Data, Timing, best_of, gretl, ours, python, r

import regdsl

Job = Callable[[], Sequence[float]]


def outcomes(rows: int, width: int) -> pd.DataFrame:
    """Regressors x1, x2, ..., and an outcome for each model."""
    random = np.random.default_rng(7)
    x = random.normal(size=(rows, width))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, width + 1)])
    index, other = (0.3 + x @ np.linspace(*ends, width) / np.sqrt(width) for ends in ((-1, 1), (1, 0.2)))
    error, noise = random.normal(size=(2, rows))
    latent, mean = index + error, np.exp(index)
    band, spell = np.digitize(latent, [-1, 0, 0.7, 1.5]), mean * random.weibull(1.3, rows)
    watched = random.exponential(4, rows)
    return frame.assign(
        d=latent > 0,
        e=other + 0.5 * error + 0.87 * noise > 0,
        count=random.poisson(mean),
        wild=random.poisson(mean * random.gamma(2, 0.5, rows)),
        zeros=random.poisson(mean) * (other + random.logistic(size=rows) < 1),
        censored=np.maximum(latent, 0),
        latent=latent,
        band=band,
        kind=np.argmax(np.outer([0, 1, -1, 0.5], index) + random.gumbel(size=(4, rows)), axis=0),
        time=np.minimum(spell, watched),
        done=spell <= watched,
    ).astype(float)


def _statsmodels(model: str, y: str, frame: pd.DataFrame) -> Job:
    import statsmodels.api as sm

    x, outcome = sm.add_constant(frame.filter(regex="^x").to_numpy()), frame[y].to_numpy()
    options = {"check_rank": False} | ({"exog_infl": x[:, :3]} if model == "ZeroInflatedPoisson" else {})
    if model == "TruncatedLFPoisson":
        x, outcome = x[outcome > 0], outcome[outcome > 0]
    method = "newton" if model in ("Logit", "Probit", "Poisson", "MNLogit") else "bfgs"

    def fit() -> Sequence[float]:
        made = getattr(sm, model, None) or getattr(sm.discrete.truncated_model, model)
        result = made(outcome, x, **options).fit(method=method, disp=0, maxiter=200)
        assert np.isfinite(result.bse).all()
        return [result.llf]

    return fit


def _hurdle(frame: pd.DataFrame) -> Job:
    """statsmodels' own hurdle model has no logit, so its two parts are fitted apart."""
    parts = (
        _statsmodels("Logit", "d", frame.assign(d=1.0 * (frame.zeros > 0))),
        _statsmodels("TruncatedLFPoisson", "zeros", frame),
    )
    return lambda: [sum(part()[0] for part in parts)]


def _glum(family: str, y: str, frame: pd.DataFrame) -> Job:
    from glum import GeneralizedLinearRegressor

    x, outcome = np.asfortranarray(frame.filter(regex="^x").to_numpy()), frame[y].to_numpy()

    def fit() -> Sequence[float]:
        model = GeneralizedLinearRegressor(family=family, alpha=0).fit(x, outcome)
        errors = model.std_errors(x, outcome, dispersion=1, robust=False, expected_information=True)
        return [model.intercept_, *model.coef_, *errors]

    return fit


def _loglik(timed: str, setup: str = "") -> Contender:
    return ours(timed, setup, lambda reg: [reg["_logl"]])


def _gretl(timed: str, setup: str = "", answer: str = "{$lnl}") -> Contender:
    return gretl(f"{timed} --quiet", f"list X = x*\n{setup}", answer, repeats=1)


def _peer(model: str, y: str) -> Contender:
    return python(partial(_statsmodels, model, y), 1)


def _survival(timed: str, answer: str) -> Contender:
    setup = 'library(survival); terms <- grep("^x", names(d), value = TRUE)'
    return r(timed, setup, answer, repeats=1)


def _median_time(data: Data) -> Timing:
    reg = regdsl.Interpreter(data.frame)
    seconds, text = best_of(lambda: str(reg.run("SURVIVAL ; Lhs = time,done $")))
    return Timing(seconds, [float(text.split()[-1])])


def _with_category(rows: int) -> pd.DataFrame:
    return outcomes(rows, 5).assign(g=np.random.default_rng(1).integers(1000, size=rows) * 1.0)


def _glum_category(frame: pd.DataFrame) -> Job:
    from glum import GeneralizedLinearRegressor

    x = frame.filter(regex="^x").assign(g=frame.g.astype("category"))

    def fit() -> Sequence[float]:
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True).fit(x, frame.d)
        assert np.isfinite(model.std_errors(x, frame.d, dispersion=1, robust=False, expected_information=True)).all()
        return [model.intercept_, *model.coef_[:5]]

    return fit


_GRETL_BOOTSTRAP = """
    matrix draws = zeros(500, 1)
    loop i = 1..500
        matrix drawn = resample(whole)
        series y = drawn[,1]
        series a1 = drawn[,2]
        series a2 = drawn[,3]
        series a3 = drawn[,4]
        series a4 = drawn[,5]
        probit y const a1 a2 a3 a4 --quiet
        draws[i] = $coeff[2]
    endloop
"""


def _bootstrap(rows: int) -> Case:
    return Case(
        f"A bootstrap of 500 probits, {rows:,} rows by 4",
        1,
        lambda: outcomes(rows, 4)[["d", "x1", "x2", "x3", "x4"]],
        ours(
            "EXECUTE ; Proc = fit ; n = 500 ; Bootstrap = B $",
            "PROC = fit $ PROBIT ; Lhs = d ; Rhs = One,x1,x2,x3,x4 ; Quietly $ ENDPROC $",
            lambda reg: [reg["bootstrp"][:, 1].mean()],
            repeats=3,
        ),
        {"gretl": gretl(_GRETL_BOOTSTRAP, "matrix whole = {d, x1, x2, x3, x4}", "{mean(draws)}", repeats=3)},
        0.03,  # each program has its own random numbers
    )


_LARGE, _MEDIUM = partial(outcomes, 1_000_000, 20), partial(outcomes, 200_000, 10)
_EDGES = "series low = replace(band, {0,1,2,3,4}, {NA,-1,0,.7,1.5})\n"
_EDGES += "series high = replace(band, {0,1,2,3,4}, {-1,0,.7,1.5,NA})"

CASES = [
    Case(
        "LOGIT, 1,000,000 rows by 20",
        3,
        _LARGE,
        ours("LOGIT ; Lhs = d ; Rhs = One,x* $"),
        {
            "glum": python(partial(_glum, "binomial", "d"), 2),
            "gretl": _gretl("logit d const X", "", "$coeff | $stderr"),
        },
        1e-3,
    ),
    Case(
        "LOGIT, 200,000 rows by 5 and a category of 1,000 levels",
        1,
        partial(_with_category, 200_000),
        ours("LOGIT ; Lhs = d ; Rhs = One,x*,#g $", repeats=2),
        {"glum": python(_glum_category, 1)},
        1e-2,
    ),
    Case(
        "LOGIT, 100,000 rows by 200",
        1,
        partial(outcomes, 100_000, 200),
        ours("LOGIT ; Lhs = d ; Rhs = One,x* $", repeats=2),
        {"glum": python(partial(_glum, "binomial", "d"), 1)},
        0.05,  # glum stops early, and some of the coefficients are nearly 0
    ),
    _bootstrap(1000),
    _bootstrap(200),
    Case(
        "PROBIT, 1,000,000 rows by 20",
        3,
        _LARGE,
        _loglik("PROBIT ; Lhs = d ; Rhs = One,x* $"),
        {"statsmodels": _peer("Probit", "d"), "gretl": _gretl("probit d const X")},
    ),
    Case(
        "POISSON, 1,000,000 rows by 20",
        3,
        _LARGE,
        ours("POISSON ; Lhs = count ; Rhs = One,x* $"),
        {
            "glum": python(partial(_glum, "poisson", "count"), 2),
            "gretl": _gretl("poisson count const X", "", "$coeff | $stderr"),
        },
        1e-3,
    ),
    Case(
        "TOBIT, 200,000 rows by 10",
        3,
        _MEDIUM,
        _loglik("TOBIT ; Lhs = censored ; Rhs = One,x* $"),
        {"gretl": _gretl("tobit censored const X")},
    ),
    Case(
        "ORDERED, 200,000 rows by 10",
        3,
        _MEDIUM,
        _loglik("ORDERED ; Lhs = band ; Rhs = One,x* $"),
        {"gretl": _gretl("probit band const X", "discrete band")},
    ),
    Case(
        "MLOGIT, 200,000 rows by 10, 4 outcomes",
        2,
        _MEDIUM,
        _loglik("MLOGIT ; Lhs = kind ; Rhs = One,x* $"),
        {"gretl": _gretl("logit kind const X --multinomial"), "statsmodels": _peer("MNLogit", "kind")},
    ),
    Case(
        "NEGBIN, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("NEGBIN ; Lhs = wild ; Rhs = One,x* $"),
        {"gretl": _gretl("negbin wild const X"), "statsmodels": _peer("NegativeBinomial", "wild")},
    ),
    Case(
        "POISSON with ZIP, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("POISSON ; Lhs = zeros ; Rhs = One,x* ; ZIP ; Rh2 = One,x1,x2 $"),
        {"statsmodels": _peer("ZeroInflatedPoisson", "zeros")},
    ),
    Case(
        "POISSON with Truncation, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("POISSON ; Lhs = count ; Rhs = One,x* ; Truncation ; If[count > 0] $"),
        {"statsmodels": _peer("TruncatedLFPoisson", "count")},
    ),
    Case(
        "POISSON with Hurdle, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("POISSON ; Lhs = zeros ; Rhs = One,x* ; Hurdle ; Rh2 = One,x* $"),
        {"statsmodels": python(_hurdle, 1)},
    ),
    Case(
        "GROUPED, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("GROUPED ; Lhs = code ; Rhs = One,x* ; Limits = -1,0,.7,1.5 $", "CREATE ; code = band + 1 $"),
        {"gretl": _gretl("intreg low high const X", _EDGES)},
    ),
    Case(
        "BIVARIATE PROBIT, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("BIVARIATE PROBIT ; Lhs = d,e ; Rh1 = One,x* ; Rh2 = One,x* $"),
        {"gretl": _gretl("biprobit d e const X")},
    ),
    Case(
        "PROBIT and SELECT, 200,000 rows by 10",
        2,
        _MEDIUM,
        ours(
            "PROBIT ; Lhs = e ; Rhs = One,x* ; Hold $ SELECT ; Lhs = latent ; Rhs = One,x2,x4,x6,x8,x10 $",
            "",
            lambda reg: [reg["_rho"]],
        ),
        {"gretl": _gretl("heckit latent const x2 x4 x6 x8 x10 ; e const X --two-step", "", "{$rho}")},
    ),
    Case(
        "PROBIT and SELECT with MLE, 200,000 rows by 10",
        2,
        _MEDIUM,
        _loglik("PROBIT ; Lhs = e ; Rhs = One,x* ; Hold $ SELECT ; Lhs = latent ; Rhs = One,x2,x4,x6,x8,x10 ; MLE $"),
        {"gretl": _gretl("heckit latent const x2 x4 x6 x8 x10 ; e const X")},
    ),
    Case(
        "SURVIVAL, Weibull, 200,000 rows by 10",
        2,
        _MEDIUM,
        ours("SURVIVAL ; Lhs = Log(time),done ; Rhs = One,x* ; Model = Weibull $", "", lambda reg: reg["_b"].ravel()),
        {
            "gretl": _gretl("duration time const X ; still", "series still = !done", "$coeff[1:11]"),
            "survival": _survival('survreg(reformulate(terms, "Surv(time, done)"), d)', "coef(fit)"),
        },
        1e-4,
    ),
    Case(
        "SURVIVAL, Cox, 200,000 rows by 10",
        2,
        _MEDIUM,
        ours("SURVIVAL ; Lhs = time,done ; Rhs = x* $"),
        {
            "survival": _survival(
                "coxph.fit(as.matrix(d[terms]), Surv(d$time, d$done), NULL, NULL, NULL, coxph.control(),"
                ' NULL, "breslow", NULL, resid = FALSE)',
                "c(coef(fit), sqrt(diag(fit$var)))",
            )
        },
        1e-5,
    ),
    Case(
        "SURVIVAL, Kaplan-Meier, 200,000 rows",
        2,
        _MEDIUM,
        _median_time,
        {"survival": _survival("survfit(Surv(time, done) ~ 1, d, timefix = FALSE)", "fit$time[fit$surv <= 0.5][1]")},
        1e-5,
    ),
]
