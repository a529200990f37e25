"""A declared panel: which row comes before or after each row within its group."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Vector
from regdsl.columns import Column
from regdsl.engine.ordering import stable_order
from regdsl.errors import Error

_DECIMALS = 8  # of a time: unrounded, 1.1 - 1 would not meet 0.1


class _Declared(NamedTuple):
    group_name: str
    group: Column
    time_name: str | None = None
    time: Column | None = None


class Panel(_Declared):
    """It holds its own copies of the ids and times, so whatever moves rows must move these too."""

    @property
    def keys(self) -> set[str]:
        return {name.casefold() for name in (self.group_name, self.time_name) if name}

    def check(self) -> None:
        if self.time is None:
            return
        if self.time.kind == "text":
            raise Error(f"{self.time_name} is text, and Time needs numbers", "RECODE it, so that periods are 1 apart")
        order, stamps = self._sorted
        if (repeats := stamps[1:] == stamps[:-1]).any():
            first, second = order[np.argmax(repeats) :][:2]
            group, time = (column.shown(column.values[first]) for column in (self.group, self.time))
            message = f"{self.group_name} = {group} has {self.time_name} = {time} more than once"
            raise Error(f"{message}, in rows {first + 1} and {second + 1}", "a group has one row for each time")

    @cached_property
    def periods(self) -> Vector:
        """Each row's time, or else a count of its group's rows. It is missing in a row of no group."""
        (order, stamps), periods = self._sorted, np.full(len(self.group), np.nan)
        periods[order] = stamps.imag
        return periods

    def links(self, shift: int) -> Integers:
        """For each row, the row of its group that is `shift` periods on, or -1."""
        (order, stamps), links = self._sorted, np.full(len(self.group), -1)
        wanted = stamps + 1j * shift
        wanted.imag.round(_DECIMALS, out=wanted.imag)
        found = np.arange(shift, shift + len(order))  # right unless a period is skipped, or the group ends
        missed = np.flatnonzero(stamps.take(found, mode="clip") != wanted)
        found[missed] = np.searchsorted(stamps, wanted[missed])
        links[order] = order.take(found, mode="clip")
        absent = missed[stamps.take(found[missed], mode="clip") != wanted[missed]]
        links[order[absent]] = -1
        return links

    @cached_property
    def _sorted(self) -> tuple[Integers, Vector]:
        """The rows that have a group and a time, in that order; and those two as a complex number, which sorts so."""
        group = self.group.values
        time = np.zeros(len(group)) if self.time is None else self.time.values.round(_DECIMALS)
        order = stable_order([group, time])
        order = order[~np.isnan(group + time)[order]]
        return order, group[order] + 1j * (np.arange(len(order)) if self.time is None else time[order])
