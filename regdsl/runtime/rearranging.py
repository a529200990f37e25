"""What must follow when rows are moved, added or replaced: the last model and the panel both know rows by number."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from regdsl.arrays import Matrix
from regdsl.columns import Column, Series
from regdsl.errors import Error
from regdsl.memory import require_memory
from regdsl.runtime.formulas import Variable
from regdsl.runtime.panel import Panel
from regdsl.runtime.workspace import BUILT_IN, Workspace
from regdsl.threads import in_order

_FEWEST_FOR_THREADS = 200_000

T = TypeVar("T")


def stored(series: Series, total: int) -> Column:
    """All the rows of a series, in memory."""
    if type(source := series.source if isinstance(series, Variable) else series) is Column and len(source) == total:
        return source
    if series.on_disk:
        require_memory(total, f"a variable of {total:,} rows")
    return Column(series.at(slice(0, total)), series.kind, series.levels)


def for_each(work: Callable[[T], Column], items: Iterable[T], total: int) -> Iterator[Column]:
    """Makes a column of `total` rows from each item, on every core if they are long."""
    return (in_order if total > _FEWEST_FOR_THREADS else map)(work, items)


def model_results(workspace: Workspace) -> dict[str, float | Matrix]:
    """What the last model keeps, as plain values."""
    if (model := workspace.model) is None:
        return workspace.former
    results = {}
    for key in [*sorted(BUILT_IN), *(f"b_{name.casefold()}" for name in model.names)]:
        with contextlib.suppress(Error):  # some are worked out on request, and not every fit allows it
            if (value := model.result(key)) is not None:
                results[key] = value
    return results


def retire_model(workspace: Workspace) -> list[str]:
    """Keep the last model's results, but not the model, whose predictions would land in the wrong rows."""
    workspace.held = None
    if workspace.model is None:
        return []
    workspace.former, workspace.model = model_results(workspace), None
    return ["The rows have changed, so fit the last model again before working on it. B and its other results stay."]


def declare_panel(workspace: Workspace, group: Variable, time: Variable | None) -> Panel:
    panel = Panel(group.name, stored(group, workspace.total))
    if time is not None:
        panel = panel._replace(time_name=time.name, time=stored(time, workspace.total))
    panel.check()
    workspace.panel = panel
    return panel


def declare_panel_again(workspace: Workspace) -> None:
    """From the present values of its variables. If they no longer make a panel, the command must not go on."""
    if (panel := workspace.panel) is None:
        return
    group, time = (name and workspace.find(name.casefold()) for name in (panel.group_name, panel.time_name))
    if isinstance(group, Variable) and (panel.time is None or isinstance(time, Variable)):
        declare_panel(workspace, group, time if isinstance(time, Variable) else None)
    else:
        raise Error("a variable that the panel was declared with has been deleted", "use SETPANEL again first")
