"""Operators, functions, missing values, CREATE and the sample."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regdsl

NAN = math.nan
FRAME = pd.DataFrame(
    {
        "x": [2.0, 4, 1, 8, 5, 7],
        "z": [1, NAN, -3, 0, NAN, 6],
        "g": [5, 5, 9, 1, 9, 5],
        "kind": ["b", "a", None, "c", "a", "b"],
    }
)


@pytest.fixture
def reg():
    return regdsl.Interpreter(FRAME)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("7 - 2 - 1 + 6/3*2", 8),
        ("-3^2 + 2^2^3 + 4^-1", 247.25),
        ("1 + 2!6~4", 5),
        ("30%20", 50),
        ("16@.5 + 5@0", 6 + math.log(5)),
        ("(1 < 2 | 2 < 1 & 3 <> 3)", 1),
        ("Fix(-2.5) + Int(-2.7) + Fix(.49999999999999994)", -5),
        ("Lgm(7.5) + Psi(3) + Psp(3)", special.gammaln(7.5) + special.psi(3) + special.polygamma(1, 3)),
        ("Tds(.4,5) + Chi(3,2) + Fds(2,3,9)", stats.t.cdf(0.4, 5) + stats.chi2.cdf(3, 2) + stats.f.cdf(2, 3, 9)),
        ("Ttb(.9,5) + Ctb(.9,2) + Ftb(.9,3,9)", stats.t.ppf(0.9, 5) + stats.chi2.ppf(0.9, 2) + stats.f.ppf(0.9, 3, 9)),
        ("Lmm(-60)", -np.exp(stats.norm.logpdf(-60) - stats.norm.logcdf(-60))),
        ("Xbr(z) + Sdv(z) + Med(x)", FRAME.z.mean() + FRAME.z.std() + FRAME.x.median()),
        ("Cor(x,z) + Cov(x,z)", FRAME.x.corr(FRAME.z) + FRAME.x.cov(FRAME.z)),
        ("Rkc(x,g) + Qnt(x,.3)", FRAME.x.corr(FRAME.g, method="spearman") + FRAME.x.quantile(0.3)),
        ("Rsq(One,g,x)", FRAME.x.corr(FRAME.g) ** 2),
        ("Max(x) + Min(z) + Max(1,9,2) + x(4) + x'g + N", 8 - 3 + 9 + 8 + FRAME.x @ FRAME.g + 6),
        ("Date(2024,3,1) - Date(2024,2,1) + Month(Date(1969,12,31))", 41),
        ("Log(0)", NAN),
        ("Date(2023,2,29)", NAN),
    ],
)
def test_scalar(expression, expected, reg):
    reg.run(f"CALC ; v = {expression} $")
    assert reg["v"] == pytest.approx(expected, rel=1e-11, nan_ok=True)


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ("CREATE ; v = z^0 + 0*z $", [1, NAN, 1, 1, NAN, 1]),
        ("CREATE ; v = (z > 0 & x > 4) $", [0, 0, 0, 0, NAN, 1]),
        ("CREATE ; v = (z > 0 | x > 4) $", [1, NAN, 0, 1, 1, 1]),
        ("CREATE ; v = (z = -999) $", [0, 1, 0, 0, 1, 0]),
        ("CREATE ; v = 1/(1/z) $", [1, NAN, -3, NAN, NAN, 6]),
        ('CREATE ; v = (kind >= "b") + (kind = "zz") $', [1, 0, NAN, 1, 0, 1]),
        ("CREATE ; If(z > 0) v = 5 $", [5, NAN, 0, 0, NAN, 5]),
        ("CREATE ; v = x ; If(z > 0) v = -999 ; (Else) If(z < 0) v = 0 $", [NAN, 4, 0, 8, 5, NAN]),
        ("CREATE ; v = x ; If(v > 4) v = 0 ; (Else) v = 9 $", [9, 9, 9, 0, 0, 0]),
        ("CREATE ; v = x ; If(_obsno > 1) v = v[-1] + x $", FRAME.x.cumsum()),
        ("CREATE ; If(_obsno = 1) v = x ; (Else) v = v[-1] + x $", FRAME.x.cumsum()),
        ("CREATE ; If(_obsno > 1) v = v[-1] + x $", FRAME.x.cumsum() - FRAME.x[0]),
        ("CREATE ; If(_obsno = 1) d = Date(2024,1,31) ; (Else) d = d[-1] + 7 ; v = Day(d) $", [31, 7, 14, 21, 28, 6]),
        ("CREATE ; v = z ; If(v = -999) v = v[-1] $", FRAME.z.ffill()),
        ("SAMPLE ; 2-3,6 $ CREATE ; v = x[-1] + Trn(0,10) $", [NAN, 2, 14, NAN, NAN, 25]),
        ("CREATE ; v = x $ CREATE [If g = 5] ; v = x[+1] $", [4, 1, 1, 8, 5, NAN]),
        ("CREATE ; v = Group Mean(z, Str = g) $", FRAME.groupby("g").z.transform("mean")),
        ("CREATE ; v = Group Devs(x, Pds = 2) $", [-1, 1, -3.5, 3.5, -1, 1]),
        ("CREATE ; v = 10*Ndx(g,0) + Ndx(g,1) $", [21, 22, 31, 11, 32, 23]),
        ("CREATE ; v = Rnk(g) + Std(x) $", FRAME.g.rank() + stats.zscore(FRAME.x, ddof=1)),
        ("CREATE ; v = Trn(2,0) + 10*Trn(-4,0) + 100*Dmy(3,2) + 1000*Ind(5,6) $", [11, 121, 32, 42, 1113, 1023]),
        ("CREATE ; Expand(kind) ; v = kind_a $", [0, 1, NAN, 0, 1, 0]),
        ('CREATE ; If(x > 6) kind = "aa" ; v = (kind < "b") $', [0, 1, NAN, 1, 1, 1]),
        ("SAMPLE ; 2,4-5 $ MATRIX ; m = [7/8/9] $ CREATE ; v = m $", [NAN, 7, NAN, 8, 9, NAN]),
        ("REJECT ; z < 0 $ CREATE ; v = 1 $", [1, NAN, NAN, 1, NAN, 1]),
        ("REJECT ; z = 1 $ INCLUDE ; x = 2 $ CREATE ; v = 1 $", [1] * 6),
        ("INCLUDE ; New ; z < 1 $ CREATE ; v = 1 $", [NAN, NAN, 1, 1, NAN, NAN]),
    ],
)
def test_variable(commands, expected, reg):
    reg.run(commands)
    np.testing.assert_allclose(reg["v"], expected)


@pytest.mark.parametrize("formula", ["v + 1", "v[+1]"])
def test_of_a_new_variable_only_the_earlier_rows_can_be_read(formula, reg):
    with pytest.raises(regdsl.Error, match="no variable is called v"):
        reg.run(f"CREATE ; If(_obsno > 1) v = {formula} $")


@pytest.mark.parametrize("command", ["CREATE ; v = ({})", "REJECT ; {}", "REGRESS ; Lhs = x ; Rhs = One ; If[{}]"])
def test_a_text_that_a_variable_never_holds_is_pointed_out(command, reg):
    assert str(reg.run(command.format('kind # "A"') + " $")).count('kind is never "A"; did you mean a?') == 1
    assert "never" not in str(reg.run(command.format('kind # "a"') + " $"))


@pytest.mark.parametrize("written", ["Jos\xe9", "Jose\u0301"])
def test_a_text_matches_however_its_accents_are_encoded(written):
    reg = regdsl.Interpreter(pd.DataFrame({"who": ["Jos\xe9", "Ann", "Jose\u0301"]}))
    reg.run(f'CREATE ; found = (who = "{written}") $')
    assert reg["found"].tolist() == [1, 0, 1]


def test_a_category_can_multiply_a_ratio(reg):
    reg.run("REGRESS ; Lhs = x ; Rhs = One,#(x > 4)*g/x $")
    np.testing.assert_allclose(reg["b"].ravel(), np.polyfit((FRAME.x > 4) * FRAME.g / FRAME.x, FRAME.x, 1)[::-1])


def test_notes_count_the_rows_that_became_missing(reg):
    assert "missing in 2 rows where it has no finite value" in str(reg.run("CREATE ; v = Log(z) $"))
    assert "missing in 2 rows where the condition is unknown" in str(reg.run("CREATE ; If(z > 0) w = Log(z) $"))
    assert not str(reg.run("CREATE ; u = 2*z $"))


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        ("Rnn(1,3)", stats.norm(1, 3)),
        ("Rnu(2,5)", stats.uniform(2, 3)),
        ("Rnl(0,.5)", stats.lognorm(0.5)),
        ("Rnt(4)", stats.t(4)),
        ("Rnx(3)", stats.chi2(3)),
        ("Rnf(4,9)", stats.f(4, 9)),
        ("Rne(2)", stats.expon(scale=2)),
        ("Rnp(2)", stats.poisson(2)),
        ("Rnb(6,.4)", stats.binom(6, 0.4)),
        ("Rnd(4)", stats.randint(1, 5)),
    ],
)
def test_draws_follow_their_law_and_repeat(draw, law):
    first, second = regdsl.Interpreter(), regdsl.Interpreter()
    for reg in (first, second):
        reg.run(f"SAMPLE ; 1-20000 $ CREATE ; u = {draw} $")
    assert first["u"].equals(second["u"])
    for point in law.ppf([0.2, 0.5, 0.9]):
        assert (first["u"] <= point).mean() == pytest.approx(law.cdf(point), abs=0.015)


def test_the_users_name_wins_over_a_built_in_one(reg):
    assert "_S" in str(reg.run("CREATE ; s = x $"))
    reg.run("REGRESS ; Lhs = x ; Rhs = One $")
    assert reg["s"].equals(reg["x"].rename("s"))
    assert reg["_s"] == pytest.approx(FRAME.x.std())


def test_eight_letters_stand_for_a_name_from_a_file():
    reg = regdsl.Interpreter(pd.DataFrame({"experience": [1, 2], "household_a": [3, 4], "household_b": [5, 6]}))
    reg.run("CALC ; total = Sum(experien) $")
    assert reg["total"] == 3
    with pytest.raises(regdsl.Error, match="could be household_a or household_b"):
        reg.run("CALC ; Sum(househol) $")


@pytest.mark.parametrize(
    "command",
    [
        "CREATE ; x = 0 ; fresh = Rnn(0,1) ; y = absent $",
        "CREATE ; x = 0 ; y = 2*kind $",
        "CALC ; fresh = 1 ; x = 2 $",
        "DELETE ; x,absent $",
        "REJECT ; New ; absent = 1 $",
        "SAMPLE ; 2-7 $",
        "REGRESS ; Lhs = x ; Rhs = One,g ; Keep = fresh ; Res = One $",
    ],
)
def test_a_failed_command_changes_nothing(command, reg):
    untouched = regdsl.Interpreter(FRAME)
    for each in (reg, untouched):
        each.run("SAMPLE ; 1-5 $ CALC ; first = Rnu(0,1) $")
    with pytest.raises(regdsl.Error):
        reg.run(command)
    for each in (reg, untouched):
        each.run("CREATE ; after = Rnu(0,1) $")
    assert reg.data.equals(untouched.data)
    assert "fresh" not in reg


def test_a_difference_of_dates_is_a_number(reg):
    reg.run("CREATE ; d = Date(2020,1,1) + x $ CALC ; start = Min(d) $")
    reg.run("CREATE ; a = d - start ; c = d - Med(d) ; e = d - d(1) $")
    assert reg["d"][0] == pd.Timestamp("2020-01-03")
    np.testing.assert_array_equal(reg.data[["a", "c", "e"]].iloc[0], [1, -2.5, 0])
