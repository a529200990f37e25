"""The mixed logit: which coefficients are random and how, and what each person's choices say about them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.commands.choice._fit import Posed, estimate, fixing, plain_logit, written_starts
from regdsl.commands.choice._sets import choice_data
from regdsl.commands.choice._utilities import Part, alternatives, check_utilities, labels_of, marked, traits, utilities
from regdsl.commands.shared.likelihood_model import Model, solve
from regdsl.commands.shared.tables import matrix_table
from regdsl.engine import mixing
from regdsl.engine.choice_logit import mixed_logit
from regdsl.engine.choice_predictions import conditional_means
from regdsl.engine.choice_sets import objective, scales
from regdsl.engine.optimiser import Settings
from regdsl.errors import Error, counted, listed
from regdsl.report.items import Item, Note
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import ONE
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.unbuilt import not_built
from regdsl.syntax.nodes import Number, Phrase, Word

_LAWS = {"n": "normal", "l": "normal", "u": "uniform", "t": "triangular", "o": "triangular", "c": None}
_VARIANCES = {"normal": 1.0, "uniform": 1 / 3, "triangular": 1 / 6, None: 0.0}
_DRAWS, _FEWEST_PILOT_DRAWS, _MOST_DRAWS = 100, 40, 1_000_000
_FEW_ITERATIONS = 25
_RUNS_OFF = "the data do not support so much randomness: try fewer random coefficients, more draws, or Pds"


class Random(NamedTuple):
    """An entry of Fcn."""

    word: Word
    law: str | None  # of v; None if the coefficient is not random
    lognormal: bool
    tie: float | None  # the spread, as a multiple of the mean
    mean: float | None  # if it is fixed
    marks: str | None  # a 0 or 1 for each variable that may shift the mean; an empty text allows none


class _Hold(NamedTuple):
    """A parameter is a value, or some multiple of another."""

    place: int
    value: float = 0.0
    follows: int | None = None
    times: float = 1.0


class _Layout:
    """The parameters, in the order of B: what each is called, what it multiplies and what holds it."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.targets: list[int] = []
        self.sources: list[int] = []
        self.holds: list[_Hold] = []
        self.shifts: list[dict[int, int]] = []  # for each random coefficient, its mean and free shifts by source
        self.spreads: list[int] = []  # the parameter that gives each dimension of the draws its sign

    def add(self, name: str, target: int, source: int | None) -> int:
        """With no source, the parameter stays in B as 0."""
        self.names.append(name)
        self.targets.append(target)
        self.sources.append(source or 0)
        if source is None:
            self.holds.append(_Hold(len(self.names) - 1))
        return len(self.names) - 1


def check_mixed(given: Statement) -> None:
    check_utilities(given)
    if "Fcn" not in given and ("ECM" not in given or "Corr" in given or given.get("RPL", True) is not True):
        raise Error("a mixed logit needs Fcn", "name the random coefficients, as in ; Fcn = cost(n), time(t)")
    for law in given.get("Fcn", ()):
        _random(law)
    for group in given.get("ECM", ()):
        if len(alternatives(labels_of(given), group.parts)) == len(given["Choices"]):
            hint = "leave out one alternative"
            raise Error("an error component in every utility changes no choice", hint, group.span)


def _random(law: Phrase) -> Random:
    word, kind, *rest = law.parts
    letter, marks = kind.text.casefold(), None
    if letter not in _LAWS:
        raise not_built(f"the type {kind.text} in Fcn", kind.span, "the types are n, l, u, t, o and c")
    while rest and isinstance(rest[-1], Word) and rest[-1].kind in ("CLOSE_SQUARE", "MARKS"):
        marks = rest.pop().text.strip("]# \t\n")
    match rest:
        case []:
            tie, mean = (1.0 if letter == "o" else None), None
        case [Number(value)] if letter not in "oc":
            tie, mean = value, None
        case [Word(text="*"), Number(value)] if letter != "o":
            tie, mean = None, value
        case _:
            instead = "(t,1) ties the spread to the mean, and (n,*,0) fixes the mean"
            raise not_built("this way to restrict a random coefficient", law.span, instead)
    return Random(word, _LAWS[letter], letter == "l", tie, mean, marks)


def fit_mixed(session: Session, given: Statement) -> tuple[Fit, Posed, list[Item]]:
    found, randoms = utilities(session.scope(), given), [_random(law) for law in given.get("Fcn", ())]
    places = [found.place(random.word) for random in randoms]
    for i, random in enumerate(randoms):
        if places[i] in places[:i]:
            raise Error(f"{random.word.text} is in Fcn twice", None, random.word.span)
    found = found.in_order([found.names[j] for j in dict.fromkeys([*places, *range(len(found.names))])])
    shifters = traits(session.scope(), given.get("RPL", True))
    data, k = choice_data(session, given, found, shifters, panel=True), len(found.names)
    groups = [alternatives(found.labels, group.parts) for group in given.get("ECM", ())]
    components = [
        Part(k + i, ONE, marked(found.labels, group), "_".join(["ec", *(found.labels[j] for j in group)]))
        for i, group in enumerate(groups)
    ]
    layout = _laid_out(found.names, randoms, shifters, components, "Corr" in given)
    laws = [random.law for random in randoms if random.law] + ["normal"] * len(components)
    count, generator = session.whole(given, "Pts", _DRAWS, 1, _MOST_DRAWS), session.workspace.random
    draws = mixing.draws(laws, len(data.people) - 1, count if laws else 1, None if "Halton" in given else generator)
    lognormal = [j for j, random in enumerate(randoms) if random.lognormal]
    mixture = mixing.RandomCoefficients(
        k + len(components),
        np.array(layout.targets),
        np.array(layout.sources),
        np.isin(np.arange(k + len(components)), lognormal),
        data.used.read([part.series for part in shifters]),
        draws,
    )
    model = mixed_logit(data.with_parts([*found.parts, *components], mixture.coefficients), data.people, mixture)
    restrictions = [fixing(len(layout.names), *hold) for hold in layout.holds]
    title = "Mixed logit" if randoms else "Error components logit"
    posed = Posed(
        title, found, data, model, layout.names, restrictions, 1, components, shifters, layout.shifts, lognormal
    )
    fewer = max(_FEWEST_PILOT_DRAWS, mixture.size // 10)

    def starting(whole: Model) -> Model:
        """By way of a fit with fewer draws, unless the user counts the iterations."""
        start = _start(posed, layout, randoms)
        if 2 * fewer <= mixture.size and session.whole(given, "Maxit", _FEW_ITERATIONS) >= _FEW_ITERATIONS:
            few = model._replace(mixture=mixture._replace(draws=np.ascontiguousarray(draws[:, :, :fewer])))
            with suppress(Error):
                rough = whole._replace(objective=objective(few, data.used.weights), starts=[start])
                near = solve(rough, Settings(_FEW_ITERATIONS, gradient=0.1)).params
                turned = near * _signs(near, mixture, layout)[1]
                allowed = whole.restrictions is None or np.allclose(whole.restrictions @ [*turned, -1], 0)
                start = turned if allowed else near
        return whole._replace(starts=[start], separation=_RUNS_OFF)

    fit = estimate(session, given, posed, starting)
    # The sign of a spread is arbitrary. Its draws change sign with it, so the likelihood stays just as it is.
    turns, signs = _signs(fit.params, mixture, layout)
    draws *= turns[:, None]
    fit = fit._replace(params=fit.params * signs + 0.0, cov=fit.cov * signs * signs[:, None] + 0.0)
    if "Par" in given and randoms:
        fit = fit._replace(results={**fit.results, "beta_i": conditional_means(model, fit.params)[:, : len(randoms)]})
    return fit, posed, list(_items(given, fit, mixture, layout, randoms))


def _laid_out(
    names: Sequence[str], randoms: Sequence[Random], shifters: Sequence[Part], components: Sequence[Part], corr: bool
) -> _Layout:
    layout = _Layout()
    for k, name in enumerate(names):
        layout.add(name, k, 0)
    for k, random in enumerate(randoms):
        if random.marks and len(random.marks) != len(shifters):
            marks, variables = counted(len(random.marks), "mark"), counted(len(shifters), "variable")
            message = f"this has {marks}, and RPL lists {variables}"
            raise Error(message, "write a 0 or a 1 for each", random.word.span)
        layout.shifts.append({0: k} if random.mean is None else {})
        for j, shifter in enumerate(shifters):
            shifts = random.marks is None or random.marks[j : j + 1] == "1"
            place = layout.add(f"{names[k]}_{shifter.label}", k, 1 + j if shifts else None)
            layout.shifts[k] |= {1 + j: place} if shifts else {}
    sources: list[int | None] = []
    for k, random in enumerate(randoms):
        sources.append(1 + len(shifters) + len(layout.spreads) if random.law else None)
        prefix = "chol" if corr else "sd" if random.law == "normal" else "spread"
        place = layout.add(f"{prefix}_{names[k]}", k, sources[k])
        if random.law:
            layout.spreads.append(place)
        if random.tie is not None:
            layout.holds.append(_Hold(place, follows=k, times=random.tie))
        if random.mean is not None:
            layout.holds.append(_Hold(k, random.mean))
    for k, j in [(row, column) for row in range(len(randoms)) for column in range(row) if corr]:
        free = all(randoms[i].law and randoms[i].tie is None for i in (k, j))  # a tied spread is the whole spread
        layout.add(f"chol_{names[k]}_{names[j]}", k, sources[j] if free else None)
    for part in components:
        layout.spreads.append(layout.add(part.label, part.coefficient, 1 + len(shifters) + len(layout.spreads)))
    return layout


def _start(posed: Posed, layout: _Layout, randoms: Sequence[Random]) -> Vector:
    """The conditional logit's coefficients, with spreads of about half their size."""
    plain, start = plain_logit(posed), np.zeros(len(posed.names))
    means = plain.copy()
    sizes = 0.5 * np.abs(np.pad(plain, (0, len(posed.components)))) + 0.3 / scales(posed.model.sets)
    for k in posed.lognormal:
        if plain[k] <= 0 and posed.names[k] not in {**posed.utilities.starts, **posed.utilities.fixed}:
            message = f"a lognormal coefficient is positive, and {posed.names[k]} is {plain[k]:.3g} in the plain logit"
            raise Error(message, "reverse the sign of its variable with CREATE", randoms[k].word.span)
        means[k], sizes[k] = np.log(plain[k]) if plain[k] > 0 else 0.0, 0.5
    start[: len(plain)] = written_starts(posed.utilities, means)
    start[layout.spreads] = sizes[[layout.targets[place] for place in layout.spreads]]
    for place, value, follows, times in layout.holds:
        start[place] = value if follows is None else times * start[follows]
    return start


def _signs(params: Vector, mixture: mixing.RandomCoefficients, layout: _Layout) -> tuple[Vector, Vector]:
    """What makes every spread positive: a sign for each dimension of the draws, and one for each parameter."""
    turns = np.where(params[layout.spreads] < 0, -1.0, 1.0)
    return turns, np.concatenate([np.ones(1 + len(mixture.traits)), turns])[mixture.sources]


def _items(
    given: Statement, fit: Fit, mixture: mixing.RandomCoefficients, layout: _Layout, randoms: Sequence[Random]
) -> Iterator[Item]:
    names = fit.names[: len(randoms)]
    if "Corr" in given and (varying := [k for k, random in enumerate(randoms) if random.law]):
        labels, moments = [names[k] for k in varying], _moments(fit.params, mixture, randoms, varying)
        yield matrix_table("Standard deviations, and correlations", moments, labels, ["s.d.", *labels])
    kinds: dict[str, list[str]] = {}
    for name, random in zip(names, randoms, strict=True):
        kinds.setdefault("lognormal" if random.lognormal else random.law or "not random", []).append(name)
    said = [f"{listed(each)} {'is' if len(each) == 1 else 'are'} {kind}" for kind, each in kinds.items()]
    if said:
        yield Note(f"{'; '.join(said)}.")
    if layout.spreads:
        kind = "Halton draw" if "Halton" in given else "pseudo-random draw"
        yield Note(f"The likelihood is simulated with {counted(mixture.size, kind)}.")
    if "lognormal" in kinds:
        yield Note("The estimates for a lognormal coefficient are the mean and spread of its log.")


def _moments(
    params: Vector, mixture: mixing.RandomCoefficients, randoms: Sequence[Random], varying: list[int]
) -> Matrix:
    """Of the random coefficients, or of their logs: a column of standard deviations, then their correlations."""
    variances = [_VARIANCES[random.law] for random in randoms if random.law]
    factor = mixture.loadings(params)[varying, 1 + len(mixture.traits) :][:, : len(variances)]
    covariance = (factor * variances) @ factor.T
    deviations = np.sqrt(covariance.diagonal())
    return np.column_stack([deviations, covariance / np.outer(deviations, deviations)])
