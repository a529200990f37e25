"""What is written comes back the same, and a write that fails loses nothing."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import regdsl

TEXTS = ["plain", "a,b", 'say "hi"', "two\nlines", "=1+1", "NA", "Ørsted", "東京", "a;b|c", "tab\there", "'", "#N/A"]

# The script that wrote data/format_1.ws. That file must never be written again: every later release has to load it.
WORKSPACE = """
    SAMPLE ; 1-8 $
    CREATE ; firm = Trn(4,0) ; year = Trn(-4,0) ; x = _OBSNO^2/7 ; y = Sin(x) ; day = Date(2020,2,26) + year $
    CREATE ; kind = firm ; If(_OBSNO = 3) y = -999 $
    RECODE ; kind ; 1 = "café" ; 2 = "shop" $
    SETPANEL ; Group = firm ; Time = year $
    DATES ; 2001.3 $
    CALC ; third = 1/3 $
    MATRIX ; A = [1,2/3,4] $
    NAMELIST ; terms = One,x[-1] $
    STRING ; St1 = x $
    PROC = twice(v) $
        CALC ; doubled = 2*v $
    ENDPROC $
    REGRESS ; Lhs = y ; Rhs = terms $
    SAMPLE ; 2-7 $
    DRAW ; N = 9 ; Rep $
"""


def random_frame(seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(1, 30))
    columns = {
        "wide": random.normal(size=size) * 10.0 ** random.integers(-200, 200, size),
        "whole": random.integers(-(2**49), 2**49, size).astype(float),
        "cents": random.integers(1000, 9999, size) / 1000,
        "word": random.choice(TEXTS, size).astype(object),
        "day": np.datetime64("1970-01-01", "s") + 86_400 * random.integers(-40_000, 40_000, size),
        "moment": np.datetime64("1970-01-01", "s") + random.integers(0, 2 * 10**9, size),
    }
    frame = pd.DataFrame(columns)
    frame.loc[0, "word"] = "plain"
    holes = random.random(frame.shape) < 0.3
    holes[0] = False
    return frame.mask(holes)[list(random.permutation(list(columns))[: random.integers(1, 7)])]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "dta", "sav", "ws"])
def test_what_is_written_comes_back(tmp_path, suffix):
    write, read = ("SAVE", "LOAD") if suffix == "ws" else ("EXPORT", "IMPORT")
    for seed in range(40):
        reg = regdsl.Interpreter(random_frame(seed), tmp_path)
        before = reg.data
        reg.run(f"{write} ; File = f.{suffix} $ RESET $ {read} ; File = f.{suffix} $")
        exact = {"check_exact": True} if suffix != "xlsx" else {"rtol": 1e-15, "atol": 0}
        pd.testing.assert_frame_equal(reg.data, before, obj=f"seed {seed}", **exact)


def test_other_programs_read_an_export(tickets, folder):
    tickets.run("SAMPLE ; 3-29 $ EXPORT ; Capacity,Log(AvgPrice) ; If[AvgPrice > 400] ; File = f.csv $")
    part = tickets.data[2:29].query("AvgPrice > 400")
    np.testing.assert_allclose(pd.read_csv(folder / "f.csv"), np.c_[part["Capacity"], np.log(part["AvgPrice"])], 1e-14)


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=SUM(A1)", "{=1}", "http://example.org", "007"]
    regdsl.Interpreter(pd.DataFrame({"t": texts}), tmp_path).run("EXPORT ; File = f.xlsx $")
    cells = openpyxl.load_workbook(tmp_path / "f.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]


def test_no_text_in_a_csv_file_is_a_formula(tmp_path):
    formulas, words = ["=1+1", " =A1", "@SUM(A1)", "-2+3+cmd|x!A1", "'=1"], ["@home", "-", "+44 20 7946", "'t", "-1e-5"]
    regdsl.Interpreter(pd.DataFrame({"t": formulas + words}), tmp_path).run("EXPORT ; File = f.csv $")
    assert list(pd.read_csv(tmp_path / "f.csv")["t"]) == [f"'{text}" for text in formulas] + words


MISLEADING = {
    "a real -999": {"gain": [5, -999.0, np.nan], "loss": [-999.0, -2000, 1], "note": ["a,-999,b", "c", "d"]},
    "-999 alone": {"gain": [-999.0]},
    "codes": {"zip": ["007", "12"], "day": ["1/2/2020", "3/4/2020"], "x": [1.0, 2]},
    "codes alone": {"zip": ["10001", "02134"]},
    "words and numbers": {"grade": ["a", "1", "2", "3"], "town": ["u", "v", "w", "x"]},
    "words and numbers alone": {"grade": ["a", None, "1", "2", "b"]},
    "a total": {"item": ["tea", "Total"], "x": [1.0, 2]},
    "a repeat of the names": {"a": ["u", "a"], "c": ["v", "c"]},
    "formulas": {"t": ["=1+1", "'=1", "'t"]},
}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "dta", "sav"])
@pytest.mark.parametrize("case", MISLEADING)
def test_what_looks_like_something_else_comes_back(tmp_path, suffix, case):
    reg = regdsl.Interpreter(pd.DataFrame(MISLEADING[case]), tmp_path)
    before = reg.data
    assert "Note" not in str(reg.run(f"EXPORT ; File = f.{suffix} $"))
    reg.run(f"RESET $ IMPORT ; File = f.{suffix} $")
    pd.testing.assert_frame_equal(reg.data, before)


def test_every_reader_heeds_the_marks(tmp_path):
    gain = np.arange(40_000.0) - 999
    reg = regdsl.Interpreter(pd.DataFrame({"gain": gain[::-1], "zip": ["007", "12"] * 20_000}), tmp_path)
    before = reg.data
    reg.run("EXPORT ; File = f.csv $ EXPORT ; File = f.parquet $")
    assert pd.read_csv(tmp_path / "f.csv")["gain"].min() == -999
    for reader in ("IMPORT ; File = f.csv", "IMPORT ; File = f.parquet ; OnDisk"):
        assert "-999 is a number in gain" in str(reg.run(f"RESET $ {reader} $"))
        pd.testing.assert_frame_equal(reg.data, before)
    reg.run("RESET $ READ ; File = f.csv ; Names = gain,zip $")
    assert reg["gain"].min() == -999
    before.to_parquet(tmp_path / "foreign.parquet")
    with pytest.raises(regdsl.Error, match="only some of the files"):
        reg.run('RESET $ IMPORT ; File = "f*.parquet" ; OnDisk $')


def test_a_total_added_to_an_exported_workbook_is_skipped(tmp_path):
    reg = regdsl.Interpreter(pd.DataFrame({"zip": ["007", "12"], "x": [1.0, 2]}), tmp_path)
    before = reg.data
    reg.run("EXPORT ; File = f.xlsx $")
    book = openpyxl.load_workbook(tmp_path / "f.xlsx")
    book.active.append(["Total", 3])
    book.save(tmp_path / "f.xlsx")
    reg.run("RESET $ IMPORT ; File = f.xlsx $")
    pd.testing.assert_frame_equal(reg.data, before)


def test_a_text_file_of_nothing_but_codes_needs_an_option(tmp_path):
    reg = regdsl.Interpreter(pd.DataFrame({"code": ["12", "13"]}), tmp_path)
    assert "Text = code" in " ".join(str(reg.run("EXPORT ; File = f.csv $")).split())


@pytest.mark.parametrize("command", ["EXPORT ; File", "SAVE ; File", "OPEN ; Output", "OPEN ; Export"])
def test_an_imported_file_is_overwritten_only_when_asked(tickets, folder, command):
    before = (folder / "tickets.csv").read_bytes()
    with pytest.raises(regdsl.Error, match="Replace"):
        tickets.run(f"{command} = ../{folder.name}/tickets.csv $")
    assert (folder / "tickets.csv").read_bytes() == before
    tickets.run(f"{command} = tickets.csv ; Replace $")


@pytest.mark.parametrize("command", ["EXPORT", "SAVE"])
def test_killed_during_a_write_the_earlier_file_is_intact(folder, command):
    (folder / "f.csv").write_text("earlier")
    program = f"""
import os, regdsl, regdsl.formats.arrow
regdsl.formats.arrow.array_of = lambda *given, **named: os._exit(9)  # by now the file is open, and begun
regdsl.Interpreter(directory={str(folder)!r}).run("IMPORT ; File = houses.csv $ {command} ; File = f.csv $")
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    assert (folder / "f.csv").read_text() == "earlier"


def test_a_write_that_fails_leaves_nothing_behind(tmp_path):
    reg = regdsl.Interpreter(pd.DataFrame({"t": ["x" * 40_000]}), tmp_path)
    with pytest.raises(regdsl.Error, match="does not fit"):
        reg.run("EXPORT ; File = f.xlsx $")
    assert not list(tmp_path.iterdir())


def what_it_holds(reg):
    reg.run("""
        CALC ; drawn = N ; sum = Sum(x) ; luck = Rnu(0,1) ; slope = B(2) ; fit = RSQRD ; corner = A(2,1) $
        DRAW ; N = 0 $ CALC ; undrawn = N $
        PERIOD ; 2002.1-2003.1 $
        CREATE ; past = "St1"[-1] $
        EXECUTE ; Proc = twice(third) $
        REGRESS ; Lhs = x ; Rhs = terms $
    """)
    names = ("drawn", "sum", "luck", "slope", "fit", "corner", "undrawn", "doubled", "nreg")
    return reg.data, {name: reg[name] for name in names}


def test_a_loaded_workspace_goes_on_as_the_saved_one_does(tmp_path):
    first, second = regdsl.Interpreter(directory=tmp_path), regdsl.Interpreter(directory=tmp_path)
    first.run(WORKSPACE + "SAVE ; File = f.ws $")
    second.run("CALC ; earlier = 1 $ LOAD ; File = f.ws $ SAVE ; File = f.ws $ LOAD ; File = f.ws $")
    (data, numbers), (loaded_data, loaded_numbers) = what_it_holds(first), what_it_holds(second)
    assert loaded_data.equals(data) and loaded_numbers == numbers
    assert "earlier" not in second


def test_a_workspace_in_the_first_format_loads(reg, folder):
    shutil.copy(Path(__file__).parent / "data" / "format_1.ws", folder)
    reg.run("LOAD ; File = format_1.ws $")
    data, numbers = what_it_holds(reg)
    x = np.arange(1, 9) ** 2 / 7
    assert list(data["kind"]) == ["café"] * 4 + ["shop"] * 4
    assert data["day"][2] == pd.Timestamp("2020-02-29")
    np.testing.assert_allclose(data["past"], [np.nan, np.nan, x[1], x[2], np.nan, x[4], x[5], np.nan])
    used = np.array([1, 3, 5, 6, 7])
    assert numbers["slope"] == pytest.approx(np.polyfit(x[used - 1], np.sin(x[used]), 1)[0])
    assert [numbers[name] for name in ("drawn", "undrawn", "corner", "doubled")] == [9, 6, 3, 2 / 3]


def test_a_damaged_workspace_is_refused_and_changes_nothing(tickets, folder):
    tickets.run("SAVE ; File = f.ws $ CALC ; later = 1 $")
    sound = (folder / "f.ws").read_bytes()
    with zipfile.ZipFile(folder / "future.ws", "w") as bundle:
        bundle.writestr("workspace.json", json.dumps({"format": "regdsl workspace", "version": 99}))
    middle = sound.index(b"PAR1") + 200
    (folder / "cut.ws").write_bytes(sound[:-100])
    (folder / "flipped.ws").write_bytes(sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1 :])
    (folder / "old.lpj").write_bytes(bytes(99))
    causes = {"cut.ws": "cut short", "flipped.ws": "damaged", "future.ws": "later", "old.lpj": "LIMDEP"}
    for name, cause in (causes | {"houses.csv": "IMPORT"}).items():
        with pytest.raises(regdsl.Error, match=cause):
            tickets.run(f"LOAD ; File = {name} $")
    assert tickets["later"] == 1
