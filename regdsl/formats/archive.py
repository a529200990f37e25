"""The file of a saved workspace: a zip of JSON, Parquet and NumPy arrays, none of which can hold code that runs."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from regdsl.arrays import Matrix
from regdsl.columns import Column
from regdsl.errors import Error
from regdsl.formats.parquet import read_parquet, write_parquet
from regdsl.memory import require_memory
from regdsl.writing import replacing

VERSION = 1  # raise it with any change that an earlier release would misread

_FORMAT = "regdsl workspace"
_INDEX, _DATA = "workspace.json", "data.parquet"

T = TypeVar("T")


class Archive(NamedTuple):
    outline: dict[str, Any]  # what JSON can hold; it names the other parts
    columns: dict[str, Column]  # numbers and text, all of one length
    arrays: dict[str, Matrix]


def write_archive(path: Path, archive: Archive) -> None:
    index = {"format": _FORMAT, "version": VERSION, **archive.outline}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as bundle:
        bundle.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))
        if archive.columns:
            with bundle.open(_DATA, "w", force_zip64=True) as file:
                write_parquet(file, archive.columns)
        for name, array in archive.arrays.items():
            with bundle.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def read_archive(path: Path, use: Callable[[Archive], T]) -> T:
    """What `use` makes of the file. Whatever it finds amiss counts as damage."""
    if not zipfile.is_zipfile(path):
        raise _not_ours(path)
    try:
        with zipfile.ZipFile(path) as bundle:
            return use(_contents(path, bundle))
    except (Error, MemoryError):
        raise
    except Exception:  # zip, JSON, Parquet and NumPy each have their own errors
        raise Error(f"{path.name} is a damaged workspace", "load an earlier copy, or run its script again") from None


def _contents(path: Path, bundle: zipfile.ZipFile) -> Archive:
    parts = bundle.namelist()
    require_memory(sum(part.file_size for part in bundle.infolist()) / 4, path.name)
    if _INDEX not in parts or (index := json.loads(bundle.read(_INDEX)))["format"] != _FORMAT:
        raise Error(f"{path.name} is not a saved workspace", "IMPORT reads data files")
    if index["version"] > VERSION:
        raise Error(f"{path.name} was saved by a later regdsl, in format {index['version']}", "upgrade to load it")
    columns, arrays = {}, {}
    if _DATA in parts:
        table = read_parquet(pa.BufferReader(bundle.read(_DATA)))  # reading it whole checks its checksum
        columns = {name: c for name, c in zip(table.headers, table.columns, strict=True) if isinstance(c, Column)}
    for part in parts:
        if part.endswith(".npy"):
            with bundle.open(part) as file:
                arrays[part.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
    return Archive(index, columns, arrays)


def _not_ours(path: Path) -> Error:
    with path.open("rb") as file:
        start = file.read(64)
    if _INDEX.encode() in start:
        return Error(f"{path.name} is a workspace that has been cut short", "load an earlier copy")
    if path.suffix.lower() == ".lpj":
        hint = "open it in LIMDEP, EXPORT the data as CSV, and IMPORT that here"
        return Error(f"{path.name} is a LIMDEP project, whose format is not public", hint)
    return Error(f"{path.name} is not a saved workspace", "LOAD reads what SAVE wrote; IMPORT reads data files")
