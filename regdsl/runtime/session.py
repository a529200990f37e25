"""What a command works with: the workspace, somewhere to show results, and the settings of this run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from regdsl.columns import Series
from regdsl.engine.blocks import Workers
from regdsl.errors import Error
from regdsl.report.items import Item, Later, Note
from regdsl.runtime.expressions import Scope, bounds_phrase
from regdsl.runtime.formulas import Variable
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.workspace import Value, Workspace
from regdsl.syntax.nodes import Name

Sink = Callable[[Item | Later], None]


class Session:
    def __init__(self, directory: Path) -> None:
        self.workspace = Workspace()
        self.directory = directory  # where relative paths start
        self.data_directories: list[Path] = []  # where else to look for files that have moved
        self.sink: Sink = lambda item: None
        self.copy: Sink | None = None  # OPEN ; Output
        self.export: Path | None = None  # OPEN ; Export
        self.on_error: Callable[[Error], None] | None = None  # if set, it hears of each error and the script goes on
        self.on_success: Callable[[Statement], None] | None = None  # hears of each outermost command that succeeds
        self.history: list[tuple[Path, str]] = []  # each outermost command that succeeded, and its folder
        self.imported: set[Path] = set()  # files that must not be overwritten unasked
        self.silent = False  # SILENT
        self.hushed = False  # Quietly, or a silent procedure
        self.timer = False
        self.depth = 0  # of procedures and scripts within scripts
        self.subgroup: str | None = None  # under For[g], which value is running
        self.workers: Workers[Any] | None = None  # a cluster, for files on disk and bootstrap draws
        self.untold: list[str] = []  # notes from this command's expressions, which the runner shows at its end
        self._written: set[str] = set()  # under For[g], the variables that earlier values have filled

    @property
    def quiet(self) -> bool:
        return self.silent or self.hushed

    def scope(self) -> Scope:
        scope = Scope(self.workspace)
        scope.notes = self.untold
        return scope

    def show(self, *items: Item | Later) -> None:
        """Pass a function for items that cost work: it must read nothing that can change, and must not fail."""
        if not (self.silent or self.hushed):
            for item in items:
                self.sink(item)
                if self.copy is not None:
                    self.copy(item)

    def notes(self, notes: Iterable[str | None]) -> None:
        self.show(*[Note(note) for note in dict.fromkeys(notes) if note])

    def assign(self, name: Name, value: Value) -> None:
        spelled = name.key if name.key in self.workspace.names else name.name  # as a procedure's own scalars need
        if (note := self.workspace.assign(spelled, value, name.span)) is not None:
            self.show(Note(note))

    def keep_variable(self, name: Name, series: Series, sample: Sample) -> None:
        """Store a result such as residuals: missing outside `sample`, but For[g] fills one variable piece by piece."""
        workspace = self.workspace
        old = workspace.find(name.key) if self.subgroup is not None and name.key in self._written else None
        self.assign(name, sample.variable(series, workspace.total, old if isinstance(old, Variable) else None))
        if self.subgroup is not None:
            self._written.add(name.key)

    def end_subgroups(self) -> None:
        self.subgroup, self._written = None, set()

    def number(
        self, given: Statement, option: str, default: float = math.nan, low: float = -math.inf, high: float = math.inf
    ) -> float:
        """The value of a NUMBER option, which must lie from `low` to `high`."""
        if option not in given:
            return default
        value = self.scope().number(given[option])
        if not low <= value <= high:
            raise given.error(option, f"{option} must be a number{bounds_phrase(low, high)}, not {value:.15g}")
        return value

    def whole(self, given: Statement, option: str, default: int = 0, low: int = 0, high: float = 2**53) -> int:
        return self.scope().whole(given[option], low, high, option) if option in given else default
