"""Every option that models share, on every form of every model in the registry: one that is accepted must act.

Each model is fitted as its own example in the manual fits it, so a new one is tested as soon as it is declared.
Nor may a fit depend on the order of the rows, the units of a term, or the number of threads.
"""

import functools
import os
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import regdsl
import regdsl.commands
from regdsl import bundled
from regdsl.engine import blocks
from regdsl.runtime.checker import check
from regdsl.runtime.registry import REGISTRY

SHARED = (
    *("If", "For", "Quietly", "Wts", "Robust", "Cluster", "Covariance", "Table", "Test", "Export"),
    *("Keep", "Res", "Fill", "List", "Partial Effects"),
)
OF_MANY = ("Cls", "Cml", "Rst", "BHHH", "Start", "Maxit", "Tlg", "Tlf", "Alg", "Output", "Par")
THEIR_OWN = ("Lhs", "Rhs", "Rh2", "Model", "Pds", "Means", "Prob")  # each model gives these its own meaning
PREDICTIONS = {"Keep", "Res", "Fill", "List", "Partial Effects"}
CHOICE = {"conditional_logit", "nested_logit", "mixed_logit", "latent_class_logit"}
REFUSED = {  # by the function that runs the form
    "maximize": PREDICTIONS,  # it has no outcome
    "minimize": PREDICTIONS,
    "armax": {"Partial Effects"},
    "newey_west": {"Cluster"},  # it is a covariance itself
    **{name: {"Partial Effects"} for name in CHOICE},
}
FARMS, FIRMS = "IMPORT ; File = farms.csv $", "IMPORT ; File = grunfeld.csv $"
INSTRUMENTED = "Lhs = invest ; Rhs = One,value ; Inst = One,capital,Log(capital)"
SYSTEM = "Lhs = invest,value ; Eq1 = One,capital ; Eq2 = One,Log(capital)"
EXAMPLES = {  # in place of those that have too few rows or terms, or have lags that tie the rows to their order
    "maximize": f"{FARMS} MAXIMIZE ; Labels = a,c ; Start = 0,0 ; Fcn = Log(Lgd(Log(output) - a - c*land)) $",
    "minimize": f"{FARMS} MINIMIZE ; Labels = a,c ; Start = 0,0 ; Fcn = Sqr(1 + (Log(output) - a - c*land)^2) $",
    "nlsq": f"{FARMS} NLSQ ; Lhs = output ; Fcn = c*land^g ; Labels = c,g ; Start = 1,1 $",
    "armax": "IMPORT ; File = us_macro.csv $ ARMAX ; Lhs = unemp ; Rhs = One,infl ; Model = 2,0,1 $",
    "two_stage": f"{FIRMS} 2SLS ; {INSTRUMENTED} $",
    "liml": f"{FIRMS} LIML ; {INSTRUMENTED} $",
    "sure": f"{FIRMS} SURE ; {SYSTEM} $",
    "three_stage": f"{FIRMS} 3SLS ; {SYSTEM} ; Inst = One,capital,Log(capital),year $",
}
VARIANTS = {  # the options that make a form another estimator
    "regress": ["Stepwise"],
    "panel": ["Fixed", "Random", "Means", "Fixed ; Period = year"],
    "two_stage": ["Absorb = firm", "Panel ; Fixed ; Str = firm"],
    "first_order": ["Alg = Corc"],
    "probit": ["Het ; Hfn = news"],
    "poisson": ["ZIP ; Rh2 = One,coinsure"],
    "negbin": ["Hurdle ; Rh2 = One,coinsure"],
    "frontier": ["Model = Exponential", "Cost"],
    "mixed_logit": ["Pds = 5"],
    "latent_class_logit": ["Pds = 5"],
}
ROBUST_ANYWAY = {"quantile_regression", "least_absolute_deviations", "newey_west"}
IN_ORDER = {"armax", "newey_west", "first_order", "mixed_logit"}  # each person has the next stretch of the draws

# Runs of 4 rows keep a choice set whole, and runs of 20 a firm of the panel.
COLUMNS = """
    CREATE ; run_ = Int((_obsno - 1)/20) ; weight_ = 1 + .2*Sin(run_) ; seven_ = 7
           ; most_ = (run_ < Int(.9*N/20)) ; half_ = (run_ >= Int(N/40)) $
"""


class Form(NamedTuple):
    name: str
    variant: str
    verb: str
    options: frozenset[str]
    example: str


def registered_forms():
    for command in {command.run: command for command in REGISTRY.commands() if command.estimates}.values():
        name = command.run.__name__
        options = frozenset(word for option in command.options for word in (option.name, *option.aliases))
        for variant in ("", *VARIANTS.get(name, ())):
            yield Form(name, variant, command.verb, options, EXAMPLES.get(name, command.example))


FORMS = list(registered_forms())


class Fitted(NamedTuple):
    reg: regdsl.Interpreter
    text: str

    def __getitem__(self, name):
        return self.reg[name]


def name_of(form):
    return f"{form.name} {form.variant}".strip()


def has_effects(form):
    return form.name == "absorb" or "Fixed" in form.variant or "Absorb" in form.variant


def accepting(*options, but=()):
    forms = [form for form in FORMS if form.options.issuperset(options) and not {form.name, name_of(form)} & set(but)]
    return pytest.mark.parametrize("form", forms, ids=name_of)


def script(form, options, before):
    """The example up to its model, which has these options in place of the shared ones."""
    statements = check(form.example, "example").statements
    last = max(place for place, statement in enumerate(statements) if statement.estimates)
    first = min(place for place, statement in enumerate(statements) if statement.estimates)
    texts = [statement.span.text.rstrip("$ \n") for statement in statements[: last + 1]]
    dropped = [*SHARED, "Prob", "Nbt", "Effects", "WTP", *re.findall(r"; (Start)", options)]
    texts[last] = re.sub(rf";\s*({'|'.join(dropped)})\b[^;]*", "", texts[last]) + f"; {form.variant} {options}"
    return " $\n".join([*texts[:first], COLUMNS.rstrip("$ \n"), *before, *texts[first:last]]) + " $", texts[last] + " $"


@functools.cache
def fit(form, options="", *before):
    reg = regdsl.Interpreter(directory=bundled.folder("examples"))
    preparation, model = script(form, options, before)
    reg.run(preparation)
    return Fitted(reg, str(reg.run(model)))


def targets(form, stem):
    """A system keeps a variable for each equation."""
    return [f"{stem}{j}" for j in range(2 if "Eq" in form.options else 1)]


def assert_same_fit(a, b):
    assert a["nreg"] == b["nreg"]
    assert_allclose(a["b"], b["b"], rtol=1e-4, atol=1e-8)
    assert_allclose(a["varb"].diagonal(), b["varb"].diagonal(), rtol=1e-3)


def differ(a, b):
    return not np.allclose(a, b, rtol=1e-4, atol=0, equal_nan=True)


@accepting()
def test_only_what_cannot_apply_is_refused(form):
    assert set(SHARED) - form.options <= REFUSED.get(form.name, set())


def test_no_option_of_many_models_is_left_out_here():
    commands = {command.run: command for command in REGISTRY.commands() if command.estimates}.values()
    counts = Counter(option.name for command in commands for option in command.options)
    assert {name for name, count in counts.items() if count > 6} <= {*SHARED, *OF_MANY, *THEIR_OWN}


@accepting("If")
def test_if(form):
    part = fit(form, "; If[most_]")
    assert part["nreg"] < fit(form)["nreg"]
    assert part["n"] == fit(form)["n"]
    if form.verb != "SELECT":  # its probit would lose the rows too
        assert_same_fit(part, fit(form, "", "REJECT ; most_ = 0"))


@accepting("For")
def test_for(form):
    assert_same_fit(fit(form, "; For[seven_]"), fit(form))
    assert_same_fit(fit(form, "; For[most_/most_]"), fit(form, "; If[most_]"))


@accepting("Quietly")
def test_quietly(form):
    assert fit(form).text.strip()
    assert not fit(form, "; Quietly ; Covariance ; Test: b(1) = 0").text.strip()


@accepting("Wts")
def test_weights(form):
    assert differ(fit(form, "; Wts = weight_")["b"], fit(form)["b"])
    assert_same_fit(fit(form, "; Wts = seven_"), fit(form))
    assert_same_fit(fit(form, "; Wts = most_"), fit(form, "; If[most_]"))


@accepting("Robust")
def test_robust(form):
    robust = fit(form, "; Robust")
    assert_allclose(robust["b"], fit(form)["b"])
    assert differ(robust["varb"], fit(form)["varb"]) != (form.name in ROBUST_ANYWAY)


@accepting("Cluster")
def test_cluster(form):
    clustered = fit(form, "; Cluster = run_")
    assert_allclose(clustered["b"], fit(form)["b"])
    assert differ(clustered["varb"], fit(form)["varb"])
    assert "cluster" in clustered.text


@accepting("Covariance", "Table", "Test")
def test_covariance_table_and_test(form):
    fitted = fit(form, "; Covariance ; Table = kept ; Test: b(1) = .5")
    assert "Covariance of the estimates" in fitted.text
    distance, variance = fitted["b"][0, 0] - 0.5, fitted["varb"][0, 0]
    assert fitted["teststat"] == pytest.approx(distance**2 / variance)
    fitted.reg.run("WALD ; Fn1 = b(1) - .5 $")
    assert fitted["wald"] == pytest.approx(distance**2 / variance)
    assert f"{fitted['nreg']:.0f}" in str(fitted.reg.run("COMPARE ; kept $"))


@accepting("Export")
def test_export(form, tmp_path):
    fitted = fit(form, "; Export", f'OPEN ; Export = "{tmp_path / "tables.csv"}"')
    fitted.reg.run("CLOSE $")
    assert repr(float(fitted["b"][0, 0]))[:8] in (tmp_path / "tables.csv").read_text(encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("form", "option"),
    [(form, option) for form in FORMS for option in ("Keep", "Res") if option in form.options],
    ids=lambda value: value if isinstance(value, str) else name_of(value),
)
def test_keep_res_and_fill(form, option):
    names = targets(form, "kept_")
    options = f"; If[most_] ; {option} = {','.join(names)}"
    part = fit(form, options)
    inside = part["most_"] == 1
    for name in names:
        assert part[name].count() >= part["nreg"] or form.verb == "SELECT"
        assert part[name][inside].std() > 0
        assert part[name][~inside].isna().all()
        if "Fill" in form.options:
            filled, fitted = fit(form, f"{options} ; Fill")[name], part[name].notna()
            assert_allclose(filled[fitted], part[name][fitted])
            # Each run is a firm, and one that was left out has no fixed effect.
            assert filled[~inside].notna().any() or has_effects(form)


@accepting("List")
def test_list(form):
    added = fit(form, "; List").text.count("\n") - fit(form).text.count("\n")
    assert added >= min(fit(form)["nreg"], 20)


@accepting("Partial Effects", but=["panel Means"])
def test_partial_effects(form):
    fitted = fit(form, "; Partial Effects")
    effects = fitted["partials"]
    assert "Partial effects" in fitted.text
    assert np.isfinite(effects).all() and (effects[effects[:, 0] != 0, 1] > 0).all()
    fitted.reg.run("PARTIALS $")
    assert_allclose(fitted["partials"], effects)
    fitted.reg.run("SIMULATE ; Means $ PREDICT ; Means $")
    known = ~np.isnan(fitted["predict"][:, :2])  # beside absorbed effects, only an average has an error
    assert known[:, 0].all() and (known.all() or has_effects(form))
    assert_allclose(fitted["predict"][:, :2][known], fitted["simulate"][known])


def restricted(form):
    """A parameter that is free, counted from 1, and a value near its estimate."""
    place = int(np.flatnonzero(fit(form)["varb"].diagonal())[0])
    return place + 1, float(fit(form)["b"][place, 0] + 0.2 * np.sqrt(fit(form)["varb"][place, place]))


@accepting("Cls", but=["regress Stepwise", "panel", *(f"two_stage {each}" for each in VARIANTS["two_stage"])])
def test_cls(form):
    place, value = restricted(form)
    held = fit(form, f"; Cls: b({place}) = {value}")
    assert (held["b"][place - 1, 0], held["varb"][place - 1, place - 1]) == pytest.approx((value, 0))


@accepting("Hc0", "Hc1", "Hc2", "Hc3")
def test_white_covariances(form):
    variances = [fit(form, option)["varb"].trace() for option in ("; Hc0", "; Hc1", "; Hc2", "; Hc3")]
    assert variances[0] < variances[2] < variances[3]
    assert variances[0] < variances[1] == pytest.approx(fit(form, "; Robust")["varb"].trace())


@accepting("Cml", "Rst")
def test_cml_and_rst(form):
    place, value = restricted(form)
    entries = [str(value) if j == place else f"free{j}" for j in range(1, len(fit(form)["b"]) + 1)]
    if form.name == "nested_logit":  # Rst takes over the lambda of a branch of one
        entries[-2] = "1"
    held = fit(form, f"; Cml: b({place}) = {value}")
    assert (held["b"][place - 1, 0], held["varb"][place - 1, place - 1]) == pytest.approx((value, 0))
    assert held["logl"] != fit(form)["logl"]
    assert_same_fit(fit(form, f"; Rst = {','.join(entries)}"), held)


@accepting("BHHH")
def test_bhhh(form):
    assert_allclose(fit(form, "; BHHH")["b"], fit(form)["b"])
    assert differ(fit(form, "; BHHH")["varb"], fit(form)["varb"])


@accepting("Start", "Maxit")
def test_start_and_maxit(form):
    start = fit(form)["b"][:, 0] + 0.1 * np.sqrt(fit(form)["varb"].diagonal())
    option = f"; Start = {','.join(map(str, start))}"
    unmoved = fit(form, f"{option} ; Maxit = 0")
    assert_allclose(unmoved["b"][:, 0], start)
    assert unmoved["exitcode"] == 1
    assert_same_fit(fit(form, option), fit(form))


@accepting("Tlg", "Tlf", "Alg", "Output", but=["frontier Cost"])  # at its boundary, there is nothing left to do
def test_iterations(form):
    """How soon a tolerance can act depends on the start, since the Hessian must have settled too."""
    whole, steps = fit(form, "; Par" * ("Par" in form.options)), np.zeros(3)
    for distance in (0.02, 0.1, 0.5):
        start = whole["b"][:, 0] + distance * np.sqrt(whole["varb"].diagonal())
        traced = f"; Start = {','.join(map(str, start))} ; Output = 1"
        steps += [fit(form, traced + option).text.count("Newton") for option in ("", "; Tlg = 100", "; Tlf = .1")]
    assert steps[0] > max(steps[1:]) > 0
    assert "BFGS" in fit(form, f"{traced} ; Alg = BFGS").text
    assert_same_fit(fit(form, f"{traced} ; Alg = BFGS"), fit(form))


@accepting("Par", but=["panel Means"])
def test_par_leaves_the_coefficients_first(form):
    assert_allclose(fit(form, "; Par")["b"][: len(fit(form)["b"])], fit(form)["b"])


@accepting(but=IN_ORDER)
def test_the_order_of_the_rows_does_not_matter(form):
    block = "run_" if form.name in CHOICE else "_obsno"
    shuffled = fit(form, "; Robust", f"CREATE ; order_ = Int(1e6*Sin({block})) + _obsno/1e4", "SORT ; Lhs = order_")
    assert not shuffled["run_"].is_monotonic_increasing
    assert_same_fit(shuffled, fit(form, "; Robust"))


@pytest.mark.parametrize("unit", ["1e-9", "1e9"])
@accepting()
def test_the_units_of_a_term_do_not_matter(form, unit):
    plain = fit(form, "; Robust")
    terms = re.split("Rhs|Rh1|Eq1|Fcn", script(form, "", ())[1], maxsplit=1)[1].partition(";")[0]
    numeric = [name.lower() for name in plain.reg.data.select_dtypes("number")]
    name = [word for word in re.findall(r"\w+", terms) if word.lower() in numeric][0]
    scaled = fit(form, "; Robust", f"CREATE ; {name} = {unit}*{name}")
    assert differ(scaled["b"], plain["b"])
    ratios = [each.reg.model.params / each.reg.model.std_errors for each in (scaled, plain)]
    same = np.isclose(*ratios, rtol=1e-4, equal_nan=True)
    assert np.count_nonzero(~same) <= 2 * ("Log(" in terms + form.example or form.name == "nlsq")  # constants move


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="the cores are counted another way")
@accepting()
def test_blocks_and_threads_do_not_matter(form, monkeypatch):
    def many_cuts(rows, width):
        firsts = np.arange(max(rows.size, 1)) if rows.starts is None else rows.starts
        return [*firsts[:: len(firsts) // 5 + 1].tolist(), rows.size]

    whole, found = fit(form, "; Robust"), []
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 0)
    monkeypatch.setattr(blocks, "_BLOCKS_PER_PARTITION", 2)
    monkeypatch.setattr(blocks.Rows, "_cuts", many_cuts)
    for cores in (1, 3):
        monkeypatch.setattr(os, "sched_getaffinity", lambda process, cores=cores: range(cores))
        found.append(fit.__wrapped__(form, "; Robust"))
    assert_same_fit(found[0], whole)
    assert_array_equal(found[0]["varb"], found[1]["varb"])
