"""The public interpreter: scripts in, reports out, and the workspace by name."""

from __future__ import annotations

import contextlib
import numbers
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import regdsl.commands  # noqa: F401  (tells the registry where the commands are)
from regdsl.columns import Series
from regdsl.errors import Error
from regdsl.report.document import Report
from regdsl.report.items import Item, Later
from regdsl.runtime.checker import Script, check
from regdsl.runtime.runner import Stop, computing, run_script
from regdsl.runtime.scripts import in_folder_of, script_text
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Namelist, Workspace
from regdsl.syntax.nodes import text_of
from regdsl.syntax.values import parse

if TYPE_CHECKING:
    import pandas as pd

    from regdsl.model import Model


class Interpreter:
    """Runs commands in a workspace of its own.

    `data` is copied. Relative paths start at `directory`, which by default is the current one.
    With `client`, a `dask.distributed.Client`, work on files left on disk and bootstrap draws run on its cluster.
    """

    def __init__(
        self, data: pd.DataFrame | None = None, directory: str | os.PathLike[str] | None = None, client: Any = None
    ) -> None:
        self.session = Session(Path(directory or ".").absolute())
        if client is not None:
            from regdsl.engine.cluster import Cluster

            self.session.workers = Cluster(client)
        if data is not None:
            from regdsl.formats.frames import columns_from

            workspace = self.session.workspace
            for name, column in columns_from(data).items():
                workspace.assign(name, column, from_file=True)
            workspace.resize(len(data))
            workspace.labels = None if data.index.equals(self._index()) else data.index

    def run(self, commands: str) -> Report:
        """Run commands, and give what they show. An `Error` holds the output so far as its `report`."""
        return self._run(lambda: check(commands, "<commands>"))

    def run_file(self, path: str | os.PathLike[str]) -> Report:
        """Run a script; the relative paths in it start at its own folder."""
        file = self.session.directory / path
        with in_folder_of(self.session, file):
            return self._run(lambda: check(script_text(file), os.fspath(path)))

    def __getitem__(self, name: str) -> Any:
        """A scalar as a float, a matrix as a 2-D array, a variable as a Series of all the rows."""
        workspace = self.session.workspace
        with computing(workspace.total):
            value = workspace.find(name.casefold()) if isinstance(name, str) else None
            if value is None or isinstance(value, Namelist):
                raise KeyError(name)
            if isinstance(value, Series):
                from regdsl.formats.frames import series_from

                return series_from(value, workspace.total, getattr(value, "name", name)).set_axis(self._index())
        return value.copy() if isinstance(value, np.ndarray) else float(value)

    def __setitem__(self, name: str, value: Any) -> None:
        """A number becomes a scalar, a 2-D array a matrix, and one value for each row a variable."""
        workspace = self.session.workspace
        if not _is_name(name):
            raise Error(f"{name!r} is not a name", "a name is a letter or _, then letters, digits and _")
        if isinstance(value, numbers.Real | np.bool_):
            workspace.assign(name, float(value) if np.isfinite(float(value)) else np.nan)
        elif np.ndim(value) == 2 and np.asarray(value).dtype.kind in "biuf":
            workspace.assign(name, np.array(value, dtype=float))
        elif np.ndim(value) == 1:
            from regdsl.formats.frames import column_from

            column, first = column_from(self._aligned(value), name), not any(workspace.variables())
            if len(column) != workspace.total and not first:
                raise Error(f"{name} has {len(column):,} values, and the data have {workspace.total:,} rows")
            workspace.assign(name, column)
            if len(column) != workspace.total:
                workspace.resize(len(column))
        else:
            raise Error(f"{name} cannot hold this", "give a number, a 2-D array of numbers, or one value for each row")

    def __contains__(self, name: str) -> bool:
        return not isinstance(self.session.workspace.find(name.casefold()), Namelist | None)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of all the variables."""
        from regdsl.formats.frames import frame_from

        workspace = self.session.workspace
        with computing(workspace.total):
            frame = frame_from({variable.name: variable for variable in workspace.variables()}, workspace.total)
        return frame.set_axis(self._index())

    @property
    def model(self) -> Model:
        """The last fit. It is an `Error` if there is none."""
        from regdsl.model import Model

        return Model(self.session.workspace.last_model())

    def _index(self) -> pd.Index:
        import pandas as pd

        workspace = self.session.workspace
        return pd.RangeIndex(workspace.total) if workspace.labels is None else workspace.labels

    def _aligned(self, values: Any) -> Any:
        """A Series that has the rows' own labels in another order is put in theirs, as pandas would do."""
        import pandas as pd

        index = self._index()
        labelled = isinstance(values, pd.Series) and len(values) == len(index) and index.is_unique
        return values.reindex(index) if labelled and index.isin(values.index).all() else values

    def _run(self, script: Callable[[], Script]) -> Report:
        report = Report()
        self.session.sink = partial(_collect, report, self.session.workspace)
        try:
            with contextlib.suppress(Stop):
                run_script(self.session, script())
        except Error as error:
            error.report = report
            raise
        return report


def _collect(report: Report, workspace: Workspace, entry: Item | Later) -> None:
    """What costs work waits until the report is read, and is then computed as it would have been in the run."""
    report.add(partial(_worked_out, entry, workspace.total) if callable(entry) else entry)


def _worked_out(later: Later, rows: int) -> list[Item]:
    with computing(rows):
        return list(later())


def _is_name(name: object) -> bool:
    try:
        return isinstance(name, str) and text_of(parse(name, "name")[0]) == name
    except Error:
        return False
