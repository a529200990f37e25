"""Everything that a script has made: named values, the sample, the last model."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Series
from regdsl.engine.blocks import Workers
from regdsl.errors import Error, Span, suggest
from regdsl.runtime import unbuilt
from regdsl.runtime.formulas import ONE, RowNumber, Variable
from regdsl.runtime.panel import Panel
from regdsl.runtime.sample import Sample
from regdsl.runtime.streaming import StreamedSample
from regdsl.syntax.nodes import Name, Node

if TYPE_CHECKING:
    from regdsl.runtime.fit import Fit
    from regdsl.runtime.registry import Statement

_FIRST_SEED = 20270101
LIMDEP_NAME_LENGTH = 8

# What commands keep. It is listed here, and tested against the registry, so that no command has to load for it.
BUILT_IN = frozenset(
    """pi n b varb kreg nreg logl exitcode aic bic ssqrd s sumsqdev rsqrd degfrdm sy ybar rho arsqrd fstat dw
    teststat testpval lastdsta acf pacf sumabs vif bptest whitetest resettest jbtest bgtest predict partials simulate
    waldfns varwald wald bootstrp fetest lmtest hausman alphafe ssqrdu rsqrdw firstf sargan wutest sigma mu beta_i
    effects shares""".split()  # noqa: SIM905
)


class Namelist(NamedTuple):
    terms: tuple[Node, ...]  # with namelists and wildcards already spelled out


Value: TypeAlias = "float | Matrix | Series | Namelist"


class Entry(NamedTuple):
    name: str  # as first spelled
    value: Value  # a variable's value is a Variable
    from_file: bool = False


def kind_of(value: object) -> str:
    if isinstance(value, Series):
        return "variable"
    if isinstance(value, str):
        return "text"
    return "scalar" if isinstance(value, float) else "namelist" if isinstance(value, Namelist) else "matrix"


class Workspace:
    """Values are never changed in place, so a copy of the tables is a snapshot."""

    def __init__(self) -> None:
        self.names: dict[str, Entry] = {}  # by the name with its letter case folded
        self.total = 0  # rows of data
        self.labels: Any = None  # the index of the frame that the rows came from, unless it just counts them
        self.sample = Sample(slice(0, 0))
        self.undrawn: Sample | None = None  # the sample before DRAW
        self.resampled = False  # the rows are a bootstrap draw, so their neighbours mean nothing
        self.streamed = False  # whether IMPORT has left variables in their files
        self.workers: Workers[Any] | None = None  # the cluster that reads them
        self.panel: Panel | None = None
        self.calendar: Any = None  # from DATES
        self.procedures: dict[str, Statement] = {}  # each PROC statement; the unnamed one is under ""
        self.strings: dict[str, str] = {}  # by slot, such as "st1"
        self.model: Fit | None = None
        self.held: Fit | None = None  # a probit that waits for SELECT
        self.fits: dict[str, tuple[str, Fit]] = {}  # stored by Table = name, with the name as spelled
        self.kept: dict[str, float | Matrix] = {}  # kept by commands other than the model itself
        self.former: dict[str, float | Matrix] = {}  # the results of a model whose rows have since moved
        self.lasting: set[str] = set()  # those of them that owe nothing to a model
        self._random_state: Mapping[str, Any] | None = None  # in a snapshot, where the random numbers had got to

    @functools.cached_property
    def random(self) -> np.random.Generator:
        """Made when first used, since numpy.random takes a while to load."""
        return np.random.default_rng(_FIRST_SEED)

    def snapshot(self) -> Workspace:
        twin = Workspace.__new__(Workspace)
        twin.__dict__ = {key: part.copy() if type(part) in (dict, set) else part for key, part in vars(self).items()}
        twin._random_state = self.random.bit_generator.state if "random" in vars(self) else None
        return twin

    def become(self, other: Workspace) -> None:
        """Take over another workspace, or go back to a snapshot."""
        self.__dict__ = dict(vars(other))
        if other._random_state is not None:
            self.random.bit_generator.state = other._random_state

    def find(self, key: str) -> Value | None:
        """The user's own name, or else a built-in one."""
        if (entry := self.names.get(key)) is not None:
            return entry.value
        if key == "one":
            return ONE
        if key == "_obsno":
            return Variable("_OBSNO", RowNumber())
        found = self._built_in(key.removeprefix("_"))
        if found is None and len(key) == LIMDEP_NAME_LENGTH and len(longer := self._from_files(key)) == 1:
            return longer[0].value
        return found

    def get(self, name: Name) -> Value:
        if (value := self.find(name.key)) is None:
            raise self.unknown(name.name, name.span)
        return value

    def variable(self, name: Name) -> Variable:
        if not isinstance(value := self.get(name), Variable):
            what = "the constant" if value is ONE else f"a {kind_of(value)}"
            raise Error(f"{name.name} is {what}, and a variable is needed here", None, name.span)
        return value

    def variables(self) -> Iterator[Variable]:
        return (entry.value for entry in self.names.values() if isinstance(entry.value, Variable))

    def unknown(self, name: str, span: Span | None = None) -> Error:
        key = name.casefold().removeprefix("_")
        if len(longer := self._from_files(key)) > 1 and len(key) == LIMDEP_NAME_LENGTH:
            return Error(f"{name} could be {longer[0].name} or {longer[1].name}", "write the name in full", span)
        if key.startswith("b_") and self.model is not None:
            hint = suggest(name, (f"B_{term}" for term in self.model.names))
            return Error(f"{name} is not there: the last model has no term {name.partition('_')[2]}", hint, span)
        if key in BUILT_IN or key.startswith("b_"):
            hint = (
                "the last model did not keep it" if self.model else "no model has been fitted, or the last one failed"
            )
            return Error(f"nothing is called {name} at present", hint, span)
        if key.upper() in unbuilt.NAMES:
            return unbuilt.not_built(f"LIMDEP's {name}", span)
        nearest = suggest(name, ["One", *(entry.name for entry in self.names.values())])
        if any(name in variable.levels for variable in self.variables()):
            nearest = f'a text stands in double quotes: "{name}"'
        otherwise = "check the spelling, or CREATE it first" if self.total else "there are no data yet: IMPORT a file"
        return Error(f"no variable is called {name}", nearest or otherwise, span)

    def assign(self, name: str, value: Value, span: Span | None = None, from_file: bool = False) -> str | None:
        """Give a name a value of the kind that it has. Returns a note if a new name hides a built-in one."""
        key, note = name.casefold(), None
        if (old := self.names.get(key)) is not None:
            name, from_file = old.name, from_file or old.from_file
            if (kind := kind_of(old.value)) != kind_of(value):
                message = f"{name} is a {kind}, so it cannot become a {kind_of(value)}"
                raise Error(message, f"choose another name, or first DELETE ; {name} $", span)
        elif key in ("one", "_obsno") or (key[0] == "_" and key[1:] in BUILT_IN):
            raise Error(f"the name {name} is reserved", "choose another", span)
        elif key in BUILT_IN:
            note = f"{name} is now your {kind_of(value)}; the built-in one is _{key.upper()}."
        if isinstance(value, Series):
            while isinstance(value, Variable):
                value = value.source
            value = Variable(name, value)
        self.names[key] = Entry(name, value, from_file)
        return note

    def resize(self, total: int) -> None:
        """Say how many rows the data now have, and put them all in the sample."""
        if total != self.total:
            self.total, self.labels = total, None
        self.select(self.stretch(0, total))

    def stretch(self, first: int, end: int) -> Sample:
        """A run of rows as a sample."""
        if self.streamed and any(variable.on_disk for variable in self.variables()):
            return StreamedSample(first, end, self.workers)
        return Sample(slice(first, end))

    def select(self, sample: Sample) -> None:
        self.sample, self.undrawn = sample, None

    def keep(self, name: str, value: float | Matrix, lasting: bool = False) -> None:
        """Keep a command's result under a built-in name. Unless it is lasting, a model that fails clears it."""
        key = name.casefold()
        self.kept[key] = value
        (self.lasting.add if lasting else self.lasting.discard)(key)

    def last_model(self, span: Span | None = None) -> Fit:
        if self.model is None:
            hint = (
                "fit it again: SORT, APPEND and LOAD keep only its results"
                if self.former
                else "fit one first; a model that fails leaves none"
            )
            raise Error("there is no model to work on", hint, span)
        return self.model

    def forget_model(self) -> None:
        self.model, self.former = None, {}
        self.kept = {key: value for key, value in self.kept.items() if key in self.lasting}

    def _built_in(self, key: str) -> Value | None:
        if key == "n":
            return float(self.sample.size)
        if key == "pi":
            return math.pi
        if self.model is not None and (value := self.model.result(key)) is not None:
            return value
        if self.model is None and key in self.former:
            return self.former[key]
        return self.kept.get(key)

    def _from_files(self, start: str) -> list[Entry]:
        return [entry for key, entry in self.names.items() if entry.from_file and key.startswith(start)]
