"""The Python interface."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import regdsl


def test_a_frame_comes_back_as_it_went_in():
    frame = pd.DataFrame(
        {
            "x": [1.5, -999, np.nan],
            "town": ["Åre", None, "Ely"],
            "day": pd.to_datetime(["2024-02-29", None, "1900-01-01"]).as_unit("ms"),
        }
    )
    reg = regdsl.Interpreter(frame)
    original = frame.copy()
    frame.loc[0, "x"] = 0
    pd.testing.assert_frame_equal(reg.data, original, check_dtype=False)


def test_values_go_in_and_out_as_copies(reg):
    matrix = np.eye(2)
    reg["A"], reg["k"], reg["v"] = matrix, 3, [1, 2, 4]
    matrix[0, 0] = reg["A"][1, 1] = 9
    reg.run("CALC ; total = k*Trc(A) + Sum(v) $")
    assert reg["TOTAL"] == 13
    with pytest.raises(KeyError):
        reg["absent"]


@pytest.mark.parametrize(("name", "value"), [("Year", 1), ("w", [1, 2]), ("two words", 1), ("One", 1), ("t", "text")])
def test_a_bad_assignment_is_refused(name, value, tickets):
    with pytest.raises(regdsl.Error):
        tickets[name] = value


def test_an_error_holds_the_output_so_far(reg, capsys):
    with pytest.raises(regdsl.Error) as raised:
        reg.run("CALC ; 6*7 $\nCALC ; absent $")
    assert "42" in str(raised.value.report)
    assert capsys.readouterr() == ("", "")


def test_interpreters_share_nothing(tickets):
    assert regdsl.Interpreter().data.empty
    assert len(tickets.data) == 100


def test_a_short_script_loads_no_heavy_library(folder):
    program = "import sys, regdsl; str(regdsl.Interpreter().run_file('tickets.reg')); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True).split()
    assert "regdsl.commands.regression.regress" in loaded
    assert not {"pandas", "matplotlib", "scipy", "pyarrow", "prompt_toolkit"} & set(loaded)


def test_rows_keep_the_frames_labels():
    frame = pd.DataFrame({"x": [1.0, 2, 4]}, index=[7, 0, 3])
    reg = regdsl.Interpreter(frame)
    reg["w"] = (10 * frame.x).sort_index()
    reg.run("CREATE ; total = x + w $")
    assert frame.assign(total=reg["total"]).total.tolist() == [11, 22, 44]
    assert reg.data.index.tolist() == [7, 0, 3]
