"""The commands that arrange rows and names, against pandas; and those about the run itself."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import regdsl


def firms(seed, size=40):
    """An unsorted panel with gaps, ties and missing values."""
    random = np.random.default_rng(seed)
    cells = random.choice(60, size, replace=False)
    frame = pd.DataFrame({"firm": np.array(list("uvwxyz"))[cells // 10], "year": 2000.0 + cells % 10})
    return frame.assign(x=random.normal(size=size), g=random.choice([1, 2, 3, np.nan], size))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_sort_is_stable_with_missing_keys_last(seed, descending):
    reg = regdsl.Interpreter(frame := firms(seed))
    reg.run(f"SAMPLE ; 6-last $ SORT ; Lhs = g,firm {'; Descending' * descending} $")
    wanted = pd.concat([frame[:5], frame[5:].sort_values(["g", "firm"], ascending=not descending)], ignore_index=True)
    assert_frame_equal(reg.data, wanted)


def test_sort_with_rhs_moves_only_those_variables():
    reg = regdsl.Interpreter(frame := firms(0))
    reg.run("SORT ; Lhs = x ; Rhs = g $")
    assert_frame_equal(reg.data, frame[["firm", "year"]].join(frame.sort_values("x", ignore_index=True)[["x", "g"]]))


def test_after_a_sort_the_results_stay_but_the_model_does_not():
    reg = regdsl.Interpreter(firms(0))
    reg.run("REGRESS ; Lhs = x ; Rhs = One,year $")
    estimates = reg["b"]
    reg.run("SORT ; Lhs = x $")
    assert (reg["b"] == estimates).all()
    with pytest.raises(regdsl.Error, match="no model"):
        _ = reg.model


@pytest.mark.parametrize("seed", range(3))
def test_panel_lags_follow_group_and_time_through_a_sort_an_append_and_a_rename(tmp_path, seed):
    frame = firms(seed)
    frame[30:].to_csv(tmp_path / "more.csv", index=False)
    reg = regdsl.Interpreter(frame[:30], tmp_path)
    reg.run("""
        RENAME ; firm = id $ SETPANEL ; Group = id ; Time = year $ RENAME ; id = firm $
        APPEND ; File = more.csv $ SORT ; Lhs = x $ CREATE ; past = x[-1] $
        SETPANEL ; Group = firm ; Pds = ti $ CREATE ; above = x[-1] $
    """)
    later = frame.assign(year=frame["year"] + 1, past=frame["x"])[["firm", "year", "past"]]
    wanted = frame.sort_values("x").merge(later, how="left")
    by_firm = wanted.groupby("firm")["x"]
    assert_frame_equal(reg.data, wanted.assign(ti=by_firm.transform("size") * 1.0, above=by_firm.shift()))


def test_merge_matches_pandas_on_two_keys(tmp_path):
    left, right = firms(1), firms(2)[["year", "firm", "x"]].rename(columns={"x": "z"})
    right.to_csv(tmp_path / "right.csv", index=False)
    reg = regdsl.Interpreter(left, tmp_path)
    said = str(reg.run("SAMPLE ; 1-3 $ MERGE ; File = right.csv ; By = firm,year $"))
    assert_frame_equal(reg.data, wanted := left.merge(right, how="left"))
    assert f"{wanted['z'].isna().sum()} unmatched" in said and reg["n"] == 3


def test_a_text_key_stays_text_though_the_file_has_only_digits(tmp_path):
    (tmp_path / "f.csv").write_text("code,v\n007,1\n,2\n")
    reg = regdsl.Interpreter(pd.DataFrame({"code": ["7", "007", None, "A1"]}), tmp_path)
    reg.run("MERGE ; File = f.csv ; By = code $ APPEND ; File = f.csv $")
    np.testing.assert_equal(list(reg["v"]), [np.nan, 1, np.nan, np.nan, 1, 2])
    assert reg["code"][4] == "007"


def test_recode_takes_the_first_rule_that_the_old_value_meets():
    reg = regdsl.Interpreter(pd.DataFrame({"x": [1, 2, 5, -3, np.nan, 9, 9]}))
    reg.run("""
        CREATE ; band = x $ RECODE ; band ; */1 = "low" ; 2/ * = "high" $
        CREATE ; back = band $ RECODE ; back ; "low" = 0 ; * = 1 $
        CALC ; top = 5 $ SAMPLE ; 1-6 $ RECODE ; x ; 1 = 2 ; 2/top = 1 ; -3 = -999 ; -999 = -1 ; * = 0 $
    """)
    np.testing.assert_equal(list(reg["x"]), [2, 1, 1, np.nan, -1, 0, 9])
    np.testing.assert_equal(list(reg["back"]), [0, 1, 1, 0, np.nan, 1, 1])
    assert list(reg["band"].dropna()) == ["low", "high", "high", "low", "high", "high"]


def test_a_namelist_follows_a_renamed_variable_but_a_function_does_not():
    reg = regdsl.Interpreter(pd.DataFrame({"log": [1.0, 4.0], "z": [0, 1]}))
    reg.run("NAMELIST ; terms = Log(log) $ RENAME ; log = size $ CALC ; total = Sum(terms) $")
    assert list(reg.data) == ["size", "z"] and reg["total"] == pytest.approx(np.log(4))


@pytest.mark.parametrize(
    ("first", "period", "labels"),
    [
        ("1990", "1993-1999", ("1990", "1993", "1999", "Y")),
        ("1990.3", "1991.1-1995.2", ("1990Q3", "1991Q1", "1995Q2", "Q")),
        ("1990.10", "1991.01 to 1992.10", ("1990-10", "1991-01", "1992-10", "M")),
    ],
)
def test_period_selects_as_pandas_does(reg, first, period, labels):
    reg.run(f"SAMPLE ; 1-30 $ CREATE ; t = Trn(0,1) $ DATES ; {first} $ PERIOD ; {period} $")
    reg.run("CALC ; low = Min(t) ; high = Max(t) $")
    index = pd.period_range(labels[0], periods=30, freq=labels[3])
    assert (reg["low"], reg["high"]) == (index.get_loc(labels[1]), index.get_loc(labels[2]))


def test_each_draw_is_from_the_sample_before_the_first(reg):
    reg.run("SAMPLE ; 1-90 $ CREATE ; t = Trn(1,1) $ SAMPLE ; 11-60 $ DRAW ; N = 400 ; Rep $ CALC ; many = N $")
    reg.run("DRAW ; N = 50 $ CALC ; total = Sum(t) $ DRAW ; N = 5 $ DRAW ; N = 0 $")
    assert (reg["many"], reg["total"], reg["n"]) == (400, sum(range(11, 61)), 50)


@pytest.mark.parametrize(
    ("commands", "cause"),
    [
        ("SETPANEL ; Group = firm ; Time = g $", "more than once"),
        ("SETPANEL ; Group = year ; Time = firm $", "text"),
        ("SETPANEL ; Group = firm ; Time = year $ APPEND ; File = f.csv $", "more than once"),
        ("MERGE ; File = f.csv ; By = firm $", "more than once"),
        ("MERGE ; File = f.csv ; By = firm,year $", "already have x and g"),
        ("APPEND ; File = f.csv ; Text = x $", "numbers in the data, and text"),
        ('RECODE ; g ; 1 = "one" $', "mix numbers and text"),
        ("RECODE ; firm ; 1 = 2 $", "holds text"),
        ("RECODE ; g ; 3/1 = 2 $", "backwards"),
        ("RECODE ; 1 = 2 ; g $", "variables first"),
        ("RENAME ; x = g $", "in use"),
        ("RENAME ; x = One $", "reserved"),
        ("PERIOD ; 1990-1991 $", "DATES"),
        ("DATES ; 1990.1 $ PERIOD ; 1990.1-2020.1 $", "1990.1 to 1999.4"),
        ("DATES ; 1990.5 $", "quarters"),
        ("DRAW ; N = 41 $", "Rep"),
        ("DRAW ; N = 99 ; Rep $ SORT ; Lhs = x $", "more than once"),
        ("OPEN ; Input = f.reg $", "nested"),
        ("OPEN ; Input = g.reg $", "not overwritten"),
    ],
)
def test_a_mistake_is_named_and_changes_no_data(tmp_path, commands, cause):
    (frame := firms(0)).to_csv(tmp_path / "f.csv", index=False)
    (tmp_path / "f.reg").write_text("OPEN ; Input = f.reg $")
    (tmp_path / "g.reg").write_text("OPEN ; Output = g.reg $")
    reg = regdsl.Interpreter(frame, tmp_path)
    with pytest.raises(regdsl.Error, match=cause):
        reg.run(commands)
    assert_frame_equal(reg.data, frame)


def test_another_script_runs_from_its_own_folder_and_the_log_copies_the_output(reg, folder):
    (folder / "part").mkdir()
    (folder / "part" / "one.lim").write_text("IMPORT ; File = ..\\houses.csv $ TYPE ; inner $")
    said = str(
        reg.run("""
            OPEN ; Output = log.txt $ TITLE ; "Costs; in $" $ OPEN ; Input = part\\one.lim $ CLOSE $
            SILENT $ TYPE ; unseen $ NOSILENT $ TIMER $ TYPE ; afterwards $ STOP $ TYPE ; never $
        """)
    )
    log = (folder / "log.txt").read_text()
    assert all(part in said and part in log for part in ("Costs; in $", "Read houses.csv", "inner"))
    assert "afterwards" in said and "Elapsed" in said and "afterwards" not in log
    assert "unseen" not in said and "never" not in said


def test_a_lag_follows_times_that_are_not_whole(reg):
    reg.run("SAMPLE ; 1-20 $ CREATE ; g = 1 ; x = _OBSNO ; t = x - .9 $ SETPANEL ; Group = g ; Time = t $")
    reg.run("CREATE ; before = x[-1] $")
    assert list(reg["before"][1:]) == list(range(1, 20))


def test_sort_refuses_a_key_of_several_columns(reg):
    with pytest.raises(regdsl.Error, match="several columns"):
        reg.run("IMPORT ; File = shops.csv $ SORT ; Lhs = shop*staff $")


@pytest.mark.parametrize("seed", range(4))
def test_orders_and_ranks_of_awkward_numbers(seed):
    random = np.random.default_rng(seed)
    pool = [0.0, -0.0, np.nan, 1e308, -1e308, 1.0, 1 + 2e-16, 1 + 4e-16, 5e-324, *(1.8e9 + random.random(99) * 1e-5)]
    frame = pd.DataFrame(random.choice(pool[seed * 3 :], (3000, 2)), columns=["a", "c"]).assign(row=np.arange(3000.0))
    reg = regdsl.Interpreter(frame)
    reg.run("CREATE ; rank = Rnk(a) ; group = Ndx(a,0) $")
    np.testing.assert_array_equal(reg["rank"], frame["a"].rank())
    np.testing.assert_array_equal(reg["group"], frame["a"].rank(method="dense"))
    reg.run(f"SORT ; Lhs = a,c {'; Descending' * (seed % 2)} $")
    assert list(reg["row"]) == list(frame.sort_values(["a", "c"], ascending=not seed % 2, kind="stable")["row"])


@pytest.mark.parametrize("prefix", ["", "a long shared prefix "])
@pytest.mark.parametrize("repeats", [False, True])
def test_many_text_ids_sort_as_in_python(tmp_path, prefix, repeats):
    random = np.random.default_rng(0)
    pieces = ["a", "b", "\0", "é", "東", "abcdefgh"]
    ids = list({prefix + "".join(pieces[j] for j in random.integers(0, 6, size)) for size in np.arange(30_000) % 12})
    ids = [*sorted(ids, key=lambda text: text[::-1]), *([None, *ids[:5000]] if repeats else ids[:1])]
    pd.DataFrame({"id": ids}).to_parquet(tmp_path / "f.parquet")
    reg = regdsl.Interpreter(directory=tmp_path)
    reg.run("IMPORT ; File = f.parquet $ CREATE ; place = Ndx(id,0) $")
    places = {text: place for place, text in enumerate(sorted(filter(None, set(ids))), 1)}
    assert list(reg["id"].fillna("")) == [text or "" for text in ids]
    assert list(reg["place"].fillna(0)) == [places.get(text, 0) for text in ids]
