"""Columns to and from pandas. A DataFrame is taken as it is: no code such as -999 is treated as missing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from regdsl.columns import Column, Series, codes_of
from regdsl.errors import Error
from regdsl.formats.names import valid_names


def columns_from(frame: pd.DataFrame) -> dict[str, Column]:
    return {name: column_from(frame.iloc[:, j], name) for j, name in enumerate(valid_names(frame.columns))}


def column_from(values: Any, name: str) -> Column:
    """A copy of one value per row."""
    series = pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    kind = pd.api.types.infer_dtype(series)
    if kind in ("datetime64", "datetime", "date"):
        times = pd.to_datetime(series).dt.tz_localize(None).to_numpy()
        return Column((times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"), "date")
    if kind == "integer" and (series.dropna().abs() > 2**53).any():
        kind = "string"  # as doubles, different ids would become one
    if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty", "integer-na"):
        return Column(series.to_numpy(np.float64, copy=True, na_value=np.nan))
    if kind != "string":
        raise Error(f"{name} holds values that are not all numbers, all dates or all text", "convert it with astype")
    codes, texts = pd.factorize(series)
    return Column.of_codes(codes, [str(text) for text in texts])


def series_from(series: Series, total: int, name: str) -> pd.Series[Any]:
    values = series.at(slice(0, total))
    if series.kind == "text":
        texts = np.array([*series.levels, None], dtype=object)
        return pd.Series(texts[codes_of(values)], name=name)
    if series.kind == "date":
        return pd.Series(
            np.round(values * 86_400_000).astype("timedelta64[ms]") + np.datetime64("1970-01-01"), name=name
        )
    return pd.Series(values, name=name, copy=True)


def frame_from(variables: Mapping[str, Series], total: int) -> pd.DataFrame:
    return pd.DataFrame(
        {name: series_from(each, total, name) for name, each in variables.items()}, pd.RangeIndex(total)
    )
