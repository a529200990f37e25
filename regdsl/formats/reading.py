"""Any data file, as named columns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from regdsl.columns import Column
from regdsl.errors import Error
from regdsl.formats.conversion import converted
from regdsl.formats.delimited import read_text
from regdsl.formats.table import Choices, Table

# Each format by its suffixes and other names. Any other suffix is taken for text.
FORMATS = {
    **dict.fromkeys(["csv", "txt", "text"], "csv"),
    "tsv": "tsv",
    **dict.fromkeys(["xlsx", "xls", "xlsm", "xlsb", "ods", "excel"], "xlsx"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["dta", "stata"], "dta"),
    **dict.fromkeys(["sav", "zsav", "spss"], "sav"),
    **dict.fromkeys(["sas7bdat", "sas"], "sas7bdat"),
    "xpt": "xpt",
}
_TITLES = {"csv": "text", "xlsx": "Excel", "parquet": "Parquet", "dta": "Stata", "sav": "SPSS"}
_SIGNATURES = {b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx", b"PAR1": "parquet", b"<sta": "dta", b"$FL2": "sav"}
_APPLIES_TO = {
    "sheet": ["xlsx"],
    "delimiter": ["csv"],
    "encoding": ["csv", "dta", "sav", "sas7bdat", "xpt"],
    **dict.fromkeys(["header", "decimal", "dates", "all_rows"], ["csv", "xlsx"]),
}
_LARGE = 200_000  # bytes of text from which pyarrow repays the time that it takes to load


class Loaded(NamedTuple):
    columns: dict[str, Column]  # at least one, all of the same length
    total: int  # rows
    source: str  # the file's name, and its sheet
    notes: list[str]  # what was skipped or decided


def read_data(path: Path, choices: Choices = Choices()) -> Loaded:  # noqa: B008
    form = format_of(path, choices)
    with reading(path.name):
        for choice, forms in _APPLIES_TO.items():
            if getattr(choices, choice) is not getattr(Choices(), choice) and form not in forms:
                option = choice.title().replace("_", "")
                raise Error(f"{option} has no meaning in {_TITLES.get(form, 'SAS')} files", "leave it out")
        table = _read_delimited(path, choices) if form == "csv" else _read_binary(path, choices._replace(format=form))
        if any(isinstance(column, Column) and not len(column) for column in table.columns):
            raise Error("it holds no data")
        columns, notes = converted(table, choices)
    total = len(next(iter(columns.values())))
    return Loaded(columns, total, f"{path.name}, sheet {table.sheet}" if table.sheet else path.name, notes)


def format_of(path: Path, choices: Choices) -> str:
    """As told; or else by the first bytes, since exports are often misnamed; or else by the suffix."""
    form = FORMATS.get(choices.format or path.suffix[1:].lower(), "csv")
    if not choices.format and path.is_file():
        with path.open("rb") as file:
            form = _SIGNATURES.get(file.read(4), "csv" if form == "xlsx" else form)
    return "csv" if form == "tsv" else form


@contextmanager
def reading(name: str) -> Iterator[None]:
    """An error in here names the file."""
    try:
        yield
    except Error as error:
        raise Error(f"cannot read {name}: {error.message}", error.hint, error.span) from None


def _read_delimited(path: Path, choices: Choices) -> Table:
    if path.stat().st_size > _LARGE:
        from regdsl.formats.large import read_large

        if (table := read_large(path, choices)) is not None:
            return table
    return read_text(path, choices)


def _read_binary(path: Path, choices: Choices) -> Table:
    read: Callable[[Path, Choices], Table]
    if choices.format == "xlsx":
        from regdsl.formats.workbooks import read_workbook as read
    elif choices.format == "parquet":
        from regdsl.formats.parquet import read_parquet as read
    else:
        from regdsl.formats.packages import read_package as read
    try:
        return read(path, choices)
    except (Error, MemoryError, PermissionError):
        raise
    except Exception as problem:  # each library has its own errors for a damaged file, and more that it does not list
        title = _TITLES.get(choices.format or "", "SAS")
        hint = "is it cut short, locked with a password, or of another Format? A saved workspace is read by LOAD"
        raise Error(f"it is not a sound {title} file ({str(problem)[:100]})", hint) from None
