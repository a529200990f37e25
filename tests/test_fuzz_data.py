"""Any file gives a result or a regdsl.Error, and whatever EXPORT writes with no caution comes back the same."""

import contextlib
import json
import os
import random
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regdsl

ROUNDS = 5 * int(os.environ.get("REGDSL_FUZZ_ROUNDS", 6))  # raise it for a longer search
PIECES = [
    *',,,;;\t\t|  \n\n\n\r""\'.-%$(#=\0\x1a\xa0é²٣', "\r\n", "1", "25", "1,234", "1.5", "1e400", "9" * 20, "-999", "NA",
    "x", "y", "kg", "Total", "Source:", "sep=", "2019", "2020", "1/2/2020", "31.12.99", "4 Mar 2021 25:00", "TRUE",
]  # fmt: skip
OPTIONS = ["", "", "", "; Header = 0", "; Header = 2", '; Decimal = ","', "; AllRows", "; Missing = x,1", "; Text = x"]
WORDS = [
    "u", "v w", "a,b", "a;b", "a|b", '"', "x\ty", "p\nq", "NA", ".", "-", "kg", "Note: x", "# a", "<b> x", "é",
    "007", "1", "2", "2019", "1,5", "12%", "1/2/2020", "TRUE", "Total", "x", "y", "=1+1", "'=1", "-a+b", "a,-999,b",
    "---", "_x000D_",
]  # fmt: skip
NAMES = ["x", "y", "inf", "kg", "total", "_1", "e5", "year", "é"]
NUMBERS = st.floats(-1e300, 1e300) | st.sampled_from(
    [1.0, 2.0, 3.0, 1.234, -999.0, 2019.0, 2020.0, 1e16, 2.0**53 + 2, 1e20]
)
seeded = settings(max_examples=ROUNDS, deadline=None, derandomize=True, database=None)


def attempt(reg, command):
    """The command works, or else it is refused and changes nothing."""
    before = reg.data
    try:
        str(reg.run(command))
    except regdsl.Error:
        assert reg.data.equals(before)
    else:
        with contextlib.suppress(regdsl.Error):
            str(reg.run("LIST ; * $ SAVE ; File = again.ws $ EXPORT ; File = again.csv $"))


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(content))
        content[at : at + chance.choice([1, 1, 1, 1, 1, 9])] = [
            chance.choice([0, 255, *b"19AZ", chance.randrange(256)])
        ]
    return bytes(content)


def damaged_value(value, chance):
    if value and isinstance(value, dict | list) and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged_value(value[key], chance)
        return value
    return chance.choice([None, -1, 0, 1.5, 10**30, "", "x", "arrays/1", "arrays/2", [], {}, True])


def rezipped(path, change):
    """Damage inside a zip, which its checksums would otherwise catch."""
    with zipfile.ZipFile(path) as bundle:
        parts = {name: bundle.read(name) for name in bundle.namelist()}
    change(parts)
    with zipfile.ZipFile(path, "w") as bundle:
        for name, content in parts.items():
            bundle.writestr(name, content)


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from(OPTIONS), st.sampled_from([1, 1, 300]))
def test_any_text(tmp_path_factory, pieces, options, copies):
    folder = tmp_path_factory.getbasetemp()
    (folder / "any.csv").write_bytes("".join(pieces * copies).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("regdsl.formats.reading._LARGE", 500)
        patch.setattr("regdsl.formats.preview._TAIL", 200)
        patch.setattr("regdsl.formats.freeformat._PIECE", 200)
        for command in (f"IMPORT ; File = any.csv {options} $", "READ ; File = any.csv ; Names = p,q $"):
            attempt(regdsl.Interpreter(directory=folder), command)
        for command in (f"APPEND ; File = any.csv {options} $", f"MERGE ; File = any.csv ; By = x {options} $"):
            attempt(regdsl.Interpreter(pd.DataFrame({"x": [1.0, 25], "kg": ["y", "NA"]}), folder), command)


def test_a_large_file_of_nothing_but_empty_quotes(reg, folder):
    (folder / "f.csv").write_text(",5\n" + '"",\n' * 60_000)
    attempt(reg, "IMPORT ; File = f.csv $")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dta", "sav"])
def test_a_damaged_file(reg, folder, suffix):
    reg.run(f"IMPORT ; File = shops.csv $ EXPORT ; File = sound.{suffix} $")
    sound, path = (folder / f"sound.{suffix}").read_bytes(), folder / f"f.{suffix}"
    for seed in range(ROUNDS):
        chance, sheet = random.Random(seed), "xl/worksheets/sheet1.xml"
        path.write_bytes(sound if suffix == "xlsx" else damaged(sound, chance))
        if suffix == "xlsx":
            rezipped(path, lambda parts: parts.update({sheet: damaged(parts[sheet], chance)}))  # noqa: B023
        attempt(reg, f"IMPORT ; File = {path.name} ; Replace $")
        with contextlib.suppress(regdsl.Error):  # on disk, damage may show only when a column is read
            str(regdsl.Interpreter(directory=folder).run(f"IMPORT ; File = {path.name} ; OnDisk $ DSTAT $"))


def test_a_damaged_workspace(reg, folder):
    sound, index = (Path(__file__).parent / "data" / "format_1.ws").read_bytes(), "workspace.json"

    def change(parts):
        if (name := chance.choice([*parts, index, index, index])) == index:
            parts[name] = json.dumps(damaged_value(json.loads(parts[name]), chance))
        else:
            parts[name] = damaged(parts[name], chance)

    for seed in range(ROUNDS):
        chance = random.Random(seed)
        (folder / "f.ws").write_bytes(sound)
        rezipped(folder / "f.ws", change)
        attempt(reg, "LOAD ; File = f.ws $")
        attempt(reg, "PERIOD ; 2002.1-2003.1 $")
        attempt(reg, "REGRESS ; Lhs = x ; Rhs = terms $")


@st.composite
def frames(draw):
    size = draw(st.integers(1, 6))
    columns = {}
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True)):
        kind, values = draw(st.sampled_from([(float, NUMBERS), (object, st.sampled_from(WORDS))]))
        cells = draw(st.lists(values | st.none(), min_size=size, max_size=size))
        columns[name] = pd.Series(cells, dtype=kind if any(cells) else float)
    return pd.DataFrame(columns)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
@seeded
@given(frame=frames())
def test_an_export_comes_back(tmp_path_factory, suffix, frame):
    reg = regdsl.Interpreter(frame, tmp_path_factory.getbasetemp())
    before = reg.data
    if "IMPORT" not in str(reg.run(f"EXPORT ; File = back.{suffix} $")):
        reg.run(f"RESET $ IMPORT ; File = back.{suffix} $")
        pd.testing.assert_frame_equal(reg.data, before, rtol=1e-15, atol=0)
