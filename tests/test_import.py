"""Files as people save them give the clean file's data, or an error that names the cause."""

import datetime
import random
import re

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import regdsl

NAN = float("nan")
CLEAN = pd.DataFrame(
    {
        "shop": ["Évry", "San José", "Tromsø", "Kiel", "Évry"],
        "staff": [4.0, 11, 2, 7, 1500],
        "rent": [2300.5, -18.25, NAN, 1200400.75, 0.5],
        "opened": pd.to_datetime(["2011-01-31", "1999-12-02", "2020-02-29", "1961-07-04", "2005-10-09"]),
    }
)


def text_of(delimiter=",", number=str, date="%Y-%m-%d", missing="", pad="", quote=False, copies=1):
    def cell(text):
        return pad + (f'"{text}"' if quote or delimiter[0] in text else text)

    rows = [
        [shop, number(int(staff)), missing if rent != rent else number(rent), opened.strftime(date)]
        for shop, staff, rent, opened in CLEAN.itertuples(index=False)
    ]
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [list(CLEAN), *rows * copies])


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def under_header(line, text):
    return text.replace("\n", f"\n{line}\n", 1)


SAVED_AS = {
    "clean": text_of,
    "german": lambda **k: text_of(";", german, "%d.%m.%Y", **k).encode("cp1252"),
    "french": lambda **k: text_of(";", lambda v: german(v).replace(".", "\u202f"), "%d/%m/%Y", **k),
    "decimal commas": lambda **k: text_of(";", lambda v: str(v).replace(".", ","), **k),
    "accounts": lambda **k: text_of(",", lambda v: f"${v:,}" if v > 0 else f"(${-v:,})", "%m/%d/%Y", "#N/A", **k),
    "unicode text": lambda **k: text_of("\t", **k).replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda **k: text_of("\t", **k).encode("utf-16-le"),
    "windows": lambda **k: text_of(**k).replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda **k: text_of(**k).replace("\n", "\r").rstrip(),
    "doubled returns": lambda **k: text_of(**k).replace("\n", "\r\r\n"),
    "blanks": lambda **k: text_of("   ", missing=".", **k),
    "blanks, no quotes": lambda **k: text_of(" \t ", missing=".", **k).replace('"San José"', "San\xa0José"),
    "bars": lambda **k: "sep=|\n" + text_of("|", date="%d-%b-%Y", missing="NULL", **k),
    "quoted": lambda **k: text_of(quote=True, date="%B %d, %Y", **k),
    "padded and quoted": lambda **k: text_of(quote=True, pad=" ", **k),
    "padded": lambda **k: text_of(pad=" ", missing="na", **k),
    "titles": lambda **k: "Shops, rents, staff\n\nSpring,,,\n" + text_of(**k),
    "comment": lambda **k: "# one, two, three, four\n" + text_of(**k),
    "units": lambda **k: under_header(",persons,(EUR),", text_of(**k)),
    "unusual units": lambda **k: under_header(",heads,crowns,", text_of(**k)),
    "groups above": lambda **k: ",Size,,\n" + text_of(**k),
    "total and notes": lambda **k: text_of(**k) + "Total,1524,9,\n\nAll in euros\nSource: a, b\n",
    "empty rows": lambda **k: text_of(**k).replace("\nKiel", "\n,,,\n\nKiel") + ",,,\n,,,",
    "trailing commas": lambda **k: text_of(**k).replace("\n", ",\n").replace(",\n", "\n", 1),
    "margin": lambda **k: "".join(f",{line},\n" for line in text_of(**k).splitlines()),
    "scales": lambda **k: under_header("-,persons,1000 EUR,date", text_of(**k)).replace("date", "yyyy-mm-dd", 1),
    "joined files": lambda **k: text_of(**k).replace("\nKiel", "\nshop,staff,rent,opened\nKiel"),
}


@pytest.fixture
def load(reg, folder):
    def load(content, options="", name="f.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return " ".join(str(reg.run(f"IMPORT ; File = {name} {options} $")).split())

    return load


def assert_clean(reg, copies=1):
    found = reg.data.assign(shop=reg["shop"].str.replace("\xa0", " "))
    pd.testing.assert_frame_equal(found, pd.concat([CLEAN] * copies, ignore_index=True), check_dtype=False)


@pytest.mark.parametrize("copies", [1, 1600], ids=["small", "large"])
@pytest.mark.parametrize("style", SAVED_AS)
def test_text_as_it_is_really_saved(reg, load, style, copies):
    load(SAVED_AS[style](copies=copies))
    assert_clean(reg, copies)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no data"),
        ("a,c\n", "no rows"),
        ("a,c\n1,2\n3", "line 3 has 1 cell"),
        ("a,c\n1,2\n\n3,4,5\n6,7\n", "line 4 has 3 cells"),
        ("a,c\n1,2,\n3,\n5,6,\n7,8,\n", "line 3 has 1 cell"),
        ('a,c\n1,"x\n2,y\n3,"z"\n', "quote in line 2"),
        ('a,c\n1,2\n3,"cut', "quote in line 3"),
        ('a,c\n1,"2,345"\n', "2,345 in c .*Decimal"),
        ("a;c\n1;2.345\n", "2.345 in c .*Decimal"),
        ("a;c\n1,5;2.5\n", "2.5 in c .* 1,5 in a"),
        ("d\n1/2/2020\n3/4/2020\n", "1/2/2020 in d .*DMY"),
        ("d\n13/2/2020\n3/14/2020\n", "day first.*month"),
        ("a\n1\n2\n3\n4\nlost\n", 'a holds numbers, but line 6 has "lost"'),
        ("d\n" + "2020-01-01\n" * 4 + "2021-02-30\n", "line 6 .*2021-02-30"),
        ("a\n-999\n-1000\n", "Missing = None"),
        ("P,Q,R\nyear,mass,cost\n1,2,3\n4,5,6\n", "lines 1 .* and 2 .*Header = 2"),
        ("a,c\n" + "1,2.25\n" * 40 + "1,2.2", 'cut short.*"2.2".*AllRows'),
        ("a,c\n" + "1,2\n" * 40 + "1,", "cut short"),
        pytest.param("a\n" + "word\n" * 30_000 + "\0" * 9000 + "word\n" * 30_000, "binary", id="large with a hole"),
        ("a,c\n" + "1,2021-03-14\n" * 40 + "1,2021-03-1", "cut short"),
        ("a,c\n" + "1,North\n2,South\n" * 20 + "1,Nor", "cut short"),
        pytest.param("a,c\n" + "1,2.25\n" * 40_000 + "1,2", "cut short", id="large and cut"),
        ("d\n" + "2020-01-01 10:00\n" * 4 + "2020-01-01 25:61\n", "line 6 .*25:61"),
        ("x,y\n1,2,5\n2,3,25\n", "line 2 has 3 cells"),
        ("<html><table>", "HTML"),
        (bytes(range(256)), "binary"),
        (b"PK\3\4 and no more", "not a sound Excel"),
    ],
)
def test_a_doubtful_file_is_refused_and_changes_nothing(tickets, load, content, cause):
    before = tickets.data
    with pytest.raises(regdsl.Error) as raised:
        load(content, "; Replace")
    assert re.search(f"f.csv.*{cause}", f"{raised.value.message} {raised.value.hint}")
    assert tickets.data.equals(before)


@pytest.mark.parametrize(
    ("content", "options", "wanted", "said"),
    [
        ("a\n1,5\n2,25\n", "", {"a": [1.5, 2.25]}, "comma"),
        ("a\n12.5%\n−3%\n", "", {"a": [0.125, -0.03]}, "12% is .12"),
        ("a,c\nTRUE,1D3\nfalse,2D4\n", "", {"a": [1, 0], "c": ["1D3", "2D4"]}, "c (text)"),
        ("a\n9007199254740993\n7\n", "", {"a": ["9007199254740993", "7"]}, "digits"),
        ("a\n-999\n4\n", "", {"a": [NAN, 4]}, "-999 is missing in a"),
        ("a\n-999\n98\nno\n", '; Missing = None,98,"NO"', {"a": [-999, NAN, NAN]}, ""),
        ("a\n1\nrefuse\u0301\nrefus\xe9\n", '; Missing = "refus\xe9"', {"a": [1, NAN, NAN]}, ""),
        ("a\n-\n-\n1\n2\n", "", {"a": ["-", "-", "1", "2"]}, 'Missing = "-"'),
        ("zip code\n007\n", '; Text = "zip code"', {"zip_code": ["007"]}, ""),
        ("a\tc\n1,234\t1\n", '; Decimal = ","', {"a": [1.234], "c": [1]}, ""),
        ("u,5\nv,6\n", "", {"X1": ["u", "v"], "X2": [5, 6]}, "Header = 1"),
        ("land,2019,2020\nu,1,2\n", "", {"land": ["u"], "v_2019": [1], "v_2020": [2]}, ""),
        (",x\n0,7\n", "", {"v_1": [0], "x": [7]}, ""),
        ("1,,\n2,3,4\n", "", {"X1": [1, 2], "X2": [NAN, 3], "X3": [NAN, 4]}, ""),
        ("x,x,x_2,one,_b\n1,2,3,4,5\n", "", {"x": [1], "x_3": [2], "x_2": [3], "one_2": [4], "v_b": [5]}, ""),
        ("id,Pay,\n,low,high\n1,2,3\n", "", {"id": [1], "Pay_low": [2], "Pay_high": [3]}, "join"),
        (
            ",P,,Q,\n,lo,hi,lo,hi\n1,2,3,4,5\n",
            "",
            {"v_1": [1], "P_lo": [2], "P_hi": [3], "Q_lo": [4], "Q_hi": [5]},
            "join",
        ),
        ("id,Pay,\n,2019,2020\nu,2,3\nv,4,5\n", "", {"id": ["u", "v"], "Pay_2019": [2, 4], "Pay_2020": [3, 5]}, "join"),
        ('"x" "t"\n"1" 1.5 "u v"\n"2" NA "w"\n', "", {"v_1": [1, 2], "x": [1.5, NAN], "t": ["u v", "w"]}, ""),
        ('"x"\n"Fiat 128" 1.5\n"Valiant" 2\n', "", {"v_1": ["Fiat 128", "Valiant"], "x": [1.5, 2]}, ""),
        ("id,true\nu,1\nv,2\n", "", {"id": ["u", "v"], "true": [1, 2]}, ""),
        ('t\n"u"\n""\n"5"\n', "", {"t": ["u", None, "5"]}, ""),
        ("a\n" + "2.25\n" * 40 + "2.2", "; AllRows", {"a": [2.25] * 40 + [2.2]}, ""),
        ("a\n" + "12.25\n" * 40 + "2.25", "", {"a": [12.25] * 40 + [2.25]}, ""),
        ("P,Q\nmass,cost\n1,2\n", "; Header = 1", {"P": [1], "Q": [2]}, "Skipped line 2"),
        ("P,Q\nmass,cost\n1,2\n", "; Header = 2", {"mass": [1], "cost": [2]}, "Skipped line 1"),
        ("g,v\nTotal,1\nMen,2\nTotal,3\n", "", {"g": ["Total", "Men", "Total"], "v": [1, 2, 3]}, ""),
        ("g,v\nUp,1\nTotal Recall,2\n", "; AllRows", {"g": ["Up", "Total Recall"], "v": [1, 2]}, ""),
        ("a\nNew York\nSan Jose\n", "", {"a": ["New York", "San Jose"]}, ""),
        ("a\nЛьвів\n".encode("cp1251"), "; Encoding = cp1251", {"a": ["Львів"]}, ""),
    ],
)
def test_what_is_decided_is_said(reg, load, content, options, wanted, said):
    assert said in load(content, options)
    pd.testing.assert_frame_equal(reg.data, pd.DataFrame(wanted), check_dtype=False)


def test_times_of_day_and_short_years(reg, load):
    load("a,c\n2021-03-04T06:00:00Z,3/14/29 6:30 PM\n2021-03-04,4/5/30\n")
    assert list(reg["a"]) == [pd.Timestamp("2021-03-04 06:00"), pd.Timestamp("2021-03-04")]
    assert list(reg["c"]) == [pd.Timestamp("2029-03-14 18:30"), pd.Timestamp("1930-04-05")]


@pytest.mark.parametrize(
    "late",
    [
        "1,2.5,x", "1,lost,x", "1,2", "1,2,x,y", "NA,NA,", ",,", "", '1,2,"two\nlines"', '1,2,"open', '1,2,9" nail',
        "9007199254740993,2,x", "1,1e300,x", '1,"1,200.5",x', '1,"1,5",x', "1,-999,x", "1,inf,é", "1,12%,x", "k,v,t",
        '"","",""', '1,"$0,123",x', "1,$0,x", "1,€5,x", "1,$1e3,x", '1,"$1,234,567,890,123,456.7",x', "1,#DIV/0!,x",
        "1,2021-02-30,x", "1,2021-02-03T04:05:06.7Z,x", "1,4 Mar 2021,x",
    ],
)  # fmt: skip
@pytest.mark.parametrize("style", ["{:.4f}", '"${:,.2f}"', "({:.3f}%)", "2020-02-29 10:{:.2s}"])
def test_a_surprise_deep_in_a_large_file_is_read_as_in_a_small_one(folder, monkeypatch, style, late):
    draw = random.Random(3).random
    values = [str(10 + i % 50) if "s}" in style else draw() * 10 ** (i % 9 - 2) for i in range(600)]
    rows = [f"{i},{style.format(value)},{'uvw'[i % 3]}" for i, value in enumerate(values)]
    (folder / "f.csv").write_bytes("\n".join(["k,v,t", *rows[:300], late, *rows[300:], ""]).encode("cp1252"))
    monkeypatch.setattr("regdsl.formats.large._PIECE", 2000)
    monkeypatch.setattr("regdsl.formats.preview._TAIL", 500)

    def outcome(threshold):
        monkeypatch.setattr("regdsl.formats.reading._LARGE", threshold)
        reg = regdsl.Interpreter(directory=folder)
        try:
            reg.run("IMPORT ; File = f.csv $")
        except regdsl.Error as error:
            return error.message
        return reg.data.to_csv()

    assert outcome(0) == outcome(10**9)


def test_a_line_of_blanks_is_no_row_in_one_long_column(reg, load):
    load("a\n" + "1.5\n" * 40_000 + "  \nNA\n" + "2.5\n" * 40_000)
    assert (reg["n"], reg["a"].isna().sum()) == (80_001, 1)


def test_a_workbook_with_a_title_units_merged_cells_and_numbers_as_text(reg, folder):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Shops")
    book.create_sheet("Other").append(["z"])
    book["Other"].append([1])
    rows = [[None if cell != cell else cell for cell in row] for row in CLEAN.itertuples(index=False)]
    rows[0][2], rows[2][2], rows[3][3] = "2.300,5", "#DIV/0!", "1961-07-04"
    for row in [["Our shops"], [], list(CLEAN), [None, "persons", "€"], *rows, ["Total", 1524]]:
        sheet.append([None, *row])
    book.save(folder / "f.xlsx")
    assert "sheet Shops" in str(reg.run("IMPORT ; File = f.xlsx $"))
    assert_clean(reg)
    with pytest.raises(regdsl.Error, match="Shops or Other"):
        reg.run("IMPORT ; File = f.xlsx ; Sheet = none $")
    book["Other"].append([None])
    book["Other"].merge_cells("A2:A3")
    book["Other"]["B1"], book["Other"]["B3"] = "day", datetime.date(2020, 1, 2)
    book.save(folder / "misnamed.csv")
    reg.run("IMPORT ; File = misnamed.csv ; Sheet = OTHER ; Replace $")
    assert list(reg["z"]) == [1, 1]


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt", "parquet", "xlsx"])
def test_other_programs_files_whole_and_cut_short(reg, folder, suffix):
    path = folder / f"f.{suffix}"
    if suffix == "sav":
        pyreadstat.write_sav(CLEAN.fillna({"rent": 99}), path, missing_ranges={"rent": [99]})
    elif suffix == "xpt":
        pyreadstat.write_xport(CLEAN, path)
    elif suffix == "dta":
        CLEAN.to_stata(path, write_index=False, version=118, value_labels={"staff": {4: "few"}})
    elif suffix == "xlsx":
        CLEAN.to_excel(path, index=False)
    else:
        CLEAN.astype({"shop": "category", "staff": "int32"}).to_parquet(path)
    reg.run(f"IMPORT ; File = {path.name} $")
    assert_clean(reg)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(regdsl.Error, match=path.name):
        reg.run(f"IMPORT ; File = {path.name} ; Replace $")
    assert_clean(reg)


def test_a_parquet_file_whose_columns_fall_short_of_its_count(reg, folder):
    pd.DataFrame({"a": np.arange(37.0)}).to_parquet(folder / "f.parquet")
    before, count, after = (folder / "f.parquet").read_bytes().partition(b"\x16\x4a\x19\x1c")  # 37 rows, in Thrift
    (folder / "f.parquet").write_bytes(before + count.replace(b"\x4a", b"\x4c") + after)
    with pytest.raises(regdsl.Error, match="lost some of its rows"):
        reg.run("IMPORT ; File = f.parquet $")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_accents_written_apart_from_their_letters_still_match(folder, suffix):
    towns = pd.DataFrame({"shop": ["E\u0301vry", "Kiel"], "size": [1, 2]})
    getattr(towns, f"to_{suffix}")(folder / f"f.{suffix}", index=False)
    reg = regdsl.Interpreter(CLEAN, folder)
    reg.run(f"MERGE ; File = f.{suffix} ; By = shop $")
    assert list(reg["size"].fillna(0)) == [1, 0, 0, 2, 1]


def test_a_second_import_adds_columns_or_stops(reg, load):
    load("a,c\n1,2\n3,4\n")
    load("C,d\n5,6\n7,8\n")
    assert reg.data.to_dict("list") == {"a": [1, 3], "c": [5, 7], "d": [6, 8]}
    with pytest.raises(regdsl.Error, match="Replace"):
        load("e\n1\n")
    load("e\n1\n", "; Replace")
    assert list(reg.data) == ["e"]


def test_read_binds_names_by_position(reg, folder):
    (folder / "f.txt").write_text("age,pay,town\n1,,New York\n2 3\n4 5\n6\t7\t1.D1\n8 9 10\n")
    said = " ".join(str(reg.run("READ ; File = f.txt ; Nobs = 4 ; Nvar = 3 ; Names = age,wage,z,spare $")).split())
    np.testing.assert_equal(reg.data.to_numpy(), [[NAN] * 3, [1, NAN, NAN], [2, 3, 4], [6, 7, 10]])
    assert all(part in said for part in ("header is row 1", "wage is pay", "from line 6", "leaves out spare"))


@pytest.mark.parametrize("text", ["town\tp\tq\tr\nNew York\t\t2\t9\n", 'town p q\n"" . 2\n'])
def test_read_keeps_its_place_past_empty_cells(reg, folder, text):
    (folder / "f.txt").write_text(text)
    reg.run("READ ; File = f.txt ; Names = town,p,q $")
    np.testing.assert_equal(reg.data.to_numpy()[1], [NAN, NAN, 2])


def test_read_takes_rows_from_the_script(reg):
    reg.run("READ ; Nobs = 2 ; Nvar = 2 ; Names = 1 $\nu, v\n1, -999 ? a remark\n-3, 4\nCREATE ; w = u + v $")
    np.testing.assert_equal(reg.data.to_numpy(), [[1, NAN, NAN], [-3, 4, 1]])
    for rows, cause in [("1 2", "Nobs is 2"), ("1 2\n3", "line 3"), ("1 2\n3 4\nLIST u $", "neither")]:
        with pytest.raises(regdsl.Error, match=cause):
            reg.run(f"READ ; Nobs = 2 ; Names = p,q $\n{rows}")


def test_paths_from_a_machine_that_is_gone(cli, folder):
    (folder / "moved").mkdir()
    (folder / "moved" / "Old Data.csv").write_text("a\n1\n")
    (folder / "job.lim").write_bytes(
        "TYPE ; Café $\r\nIMPORT ; File = Q:\\My Files\\OLD DATA.CSV $\r\nWRITE ; File = Q:\\out\\new.csv $".encode(
            "cp1252"
        )
    )
    done = cli("job.lim", "--data-dir", "moved")
    assert "Café" in done.stdout and "Read Old Data.csv" in done.stdout
    assert (folder / "new.csv").read_text() == "a\n1\n"
    assert "already has a new.csv" in cli("job.lim", "--data-dir", "moved").stderr
    assert "--data-dir" in cli("job.lim").stderr


@pytest.mark.parametrize("gap", [",", "\t", "   "])
@pytest.mark.parametrize("late", ["7~NA~.", "7~x~9", "7~8\n9", "7~8~9~10", "7~~9", "~~", "7~1.D1~$9"])
def test_free_format_reads_a_large_file_as_a_small_one(folder, monkeypatch, gap, late):
    rows = [f"{i}~{i / 7}~-1e-{i % 9}" for i in range(200)]
    (folder / "f.dat").write_text("\n".join(["a~c~d", *rows, late, *rows]).replace("~", gap))

    def outcome(piece):
        monkeypatch.setattr("regdsl.formats.freeformat._PIECE", piece)
        reg = regdsl.Interpreter(directory=folder)
        return str(reg.run("READ ; File = f.dat ; Nobs = 350 ; Names = a,c,d $")), reg.data.to_csv()

    assert outcome(500) == outcome(10**6)
