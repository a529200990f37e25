"""The latent class logit: a search from several starts, and each person's chances of being in each class."""

import numpy as np

from regdsl.arrays import Matrix
from regdsl.commands.choice._fit import Posed, estimate, plain_logit, written_starts
from regdsl.commands.choice._results import keep_rows
from regdsl.commands.choice._sets import choice_data
from regdsl.commands.choice._utilities import traits, utilities
from regdsl.commands.shared.likelihood_model import Model, peaks
from regdsl.engine.choice_logit import mixed_logit
from regdsl.engine.choice_predictions import class_probabilities, conditional_means
from regdsl.engine.choice_sets import objective, scales
from regdsl.engine.mixing import Classes
from regdsl.report.items import Item, Note, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Fit
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name

_MOST_CLASSES, _FINALISTS = 30, 4
_STARTS_PER_CLASS = (6, 24)  # more, if only one of the few reaches the highest maximum
_NO_CLASS = "a class may be nearly empty, or never choose some alternative: try fewer, or fix a parameter with Rst"


def fit_classes(session: Session, given: Statement) -> tuple[Fit, Posed, list[Item]]:
    found, explaining = utilities(session.scope(), given), traits(session.scope(), given.get("LCM", True))
    count = session.whole(given, "Pts", 2, 2, _MOST_CLASSES)
    kept = terms.spelled_out(session.workspace, given.get("Classp", ()))
    if len(kept) > count or not all(isinstance(name, Name) for name in kept):
        raise given.error("Classp", f"Classp takes the names of up to {count} variables, one for each class")
    data = choice_data(session, given, found, explaining, panel=True)
    mixture = Classes(len(found.names), count, data.used.read([part.series for part in explaining]))
    names = [f"{name}_{c}" for c in range(1, count + 1) for name in found.names]
    names += [f"class{c}_{name}" for c in range(1, count) for name in ["One", *(part.label for part in explaining)]]
    firsts = range(count * len(found.names), len(names), 1 + len(explaining))
    places = [{j: first + j for j in range(1 + len(explaining))} for first in firsts]
    model = mixed_logit(data.sets, data.people, mixture)
    title = "Latent class logit"
    posed = Posed(title, found, data, model, names, classes=count, traits=explaining, trait_places=places)
    notes: list[Item] = []
    fit = estimate(session, given, posed, lambda model: _searched(posed, model, notes))

    weights = np.ones(model.rows.size) if data.used.weight is None else data.used.sample.values(data.used.weight)
    prior, posterior = class_probabilities(model, fit.params)
    shares = prior @ weights / weights.sum()
    if not given.keys() & {"Rst", "Cml", "Start"}:
        order = np.argsort(-shares, kind="stable")
        moved, shares, posterior = mixture.reordering(order.tolist()), shares[order], posterior[order]
        fit = fit._replace(params=moved @ fit.params, cov=moved @ fit.cov @ moved.T)
    for name, values in zip(kept, posterior, strict=False):
        assert isinstance(name, Name)
        keep_rows(session, name, data, data.on_rows(values, by_unit=True))
    if "Par" in given:
        fit = fit._replace(results={**fit.results, "beta_i": conditional_means(model, fit.params)})
    table = Table(["Class", "Share"], [(str(c), share) for c, share in enumerate(shares.tolist(), 1)])
    return fit, posed, [table, *notes]


def _searched(posed: Posed, model: Model, notes: list[Item]) -> Model:
    """The model, set to start from the highest of the maxima that are reached from around the conditional logit."""
    pilot = objective(posed.model, posed.data.used.weights, saving=2).pilot
    for each in _STARTS_PER_CLASS:
        starts = list(_starts(posed, each * posed.classes))
        reached = peaks(model._replace(objective=pilot or model.objective._replace(pilot=None), starts=starts))
        if not reached or len(reached[0]) > 1:
            break
    model = model._replace(objective=model.objective._replace(pilot=None), separation=_NO_CLASS)
    if not reached:
        return model._replace(starts=starts[:1])
    agreeing, failed = len(reached[0]), len(starts) - sum(map(len, reached))
    text = f"This is the highest maximum from {len(starts)} starts; "
    text += f"on a part of the data, {agreeing} reached the highest" if pilot else f"{agreeing} reached it"
    text += f", and {failed} found none." if failed else "."
    notes.append(Note(text + " A higher one may exist: try others with Start." * (agreeing == 1)))
    # All the data may rank the maxima of a part of them differently.
    return model._replace(starts=[same[0].params for same in reached[: _FINALISTS if pilot else 1]])


def _starts(posed: Posed, count: int) -> Matrix:
    """A row for each, with classes of equal size. They are the same in every run."""
    centre, units = written_starts(posed.utilities, plain_logit(posed)), scales(posed.data.sets)
    noise = np.random.default_rng(0).normal(size=(count, posed.classes, len(centre))) * (np.abs(centre) + 1 / units)
    noise *= np.resize([0.2, 0.5, 0.8], count)[:, None, None]
    starts = np.zeros((count, len(posed.names)))
    starts[:, : noise[0].size] = (centre + noise).reshape(count, -1)
    return starts
