"""MATRIX, against NumPy and SciPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.linalg import inv
from numpy.testing import assert_allclose

import regdsl

RANDOM = np.random.default_rng(5)
G, R, V = RANDOM.normal(size=(3, 3)), RANDOM.uniform(1, 2, size=(2, 3)), RANDOM.uniform(1, 2, size=(3, 1))
P = G @ G.T + np.eye(3)
FRAME = pd.DataFrame(RANDOM.uniform(1, 3, size=(40, 4)), columns=["x1", "x2", "y", "w"])
X = np.column_stack([np.ones(40), FRAME.x1, np.log(FRAME.x2)])
Y, W = FRAME[["y"]].to_numpy(), FRAME[["w"]].to_numpy()


@pytest.fixture
def reg():
    reg = regdsl.Interpreter(FRAME)
    reg["G"], reg["R"], reg["v"], reg["P"], reg["h"] = G, R, V, P, 4.0
    reg.run("NAMELIST ; X = One,x1,Log(x2) $")
    return reg


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[1,2/3,-4]", [[1, 2], [3, -4]]),
        ("[1/2,3/4,5,6]", [[1, 2, 4], [2, 3, 5], [4, 5, 6]]),
        ("[1/h]", [[1], [4]]),
        ("[{1/h},2_-1,2*h+1]", [[0.25, -1, -1, 9]]),
        ("[G,v/R,[1/2]]", np.block([[G, V], [R, np.array([[1], [2]])]])),
        ("R'R - G''", R.T @ R - G),
        ("v'G'P'v", V.T @ G.T @ P @ V),
        ("1/h*G + 1 - v'v*P", G / 4 + 1 - (V.T @ V) * P),
        ("-G^2", -G @ G),
        ("G^-2", inv(G @ G)),
        ("P^1.5", scipy.linalg.fractional_matrix_power(P, 1.5)),
        ("v'<P>v", V.T @ inv(P) @ V),
        ("v'[P]v", V.T @ P @ V),
        ("G'[v]G + G'<v>G", G.T @ (G * V) + G.T @ (G / V)),
        ("<<G>>", G),
        ("R'1 + (1'R)'", 2 * R.sum(axis=0)[:, None]),
        ("Sqr(h)*Log(R)", 2 * np.log(R)),
        ("Max(G,0)", G.clip(min=0)),
        ("Det(G*P) + Row(R') + Col(X) + Xbr(y*w)", np.linalg.det(G @ P) + 6 + (Y * W).mean()),
        ("G(2:3,*)", G[1:]),
        ("G(*,h-1)'v(1:3)", G[:, 2:].T @ V),
        ("X'X", X.T @ X),
        ("X'*X*v", X.T @ X @ V),
        ("<X'X>X'y", inv(X.T @ X) @ X.T @ Y),
        ("v'X'y", V.T @ X.T @ Y),
        ("X'1", X.sum(axis=0)[:, None]),
        ("1'[w]X", W.T @ X),
        ("X'[w^2]X", X.T @ (X * W**2)),
        ("X'[{w*y}]y", X.T @ (Y * W * Y)),
        ("X'<w>y", X.T @ (Y / W)),
        ("(y - X*v)'(y - X*v)", (Y - X @ V).T @ (Y - X @ V)),
        ("[X,y]'[X,y]", np.hstack([X, Y]).T @ np.hstack([X, Y])),
        ("y'(Iden(N) - X*<X'X>*X')*y", Y.T @ (Y - X @ inv(X.T @ X) @ X.T @ Y)),
        ("X(2:3,*)", X[1:3]),
        ("Init(1,2,h)", [[4, 4]]),
        ("Diag(v')*Vecd(G)", V * G.diagonal()[:, None]),
        ("Part(G,1,2,2,3)", G[:2, 1:]),
        ("Part(v',2,3)", V.T[:, 1:]),
        ("Sinv(P) + Ginv(G)", inv(P) + inv(G)),
        ("Mpnv(R'R) + G2nv(v*v')", np.linalg.pinv(R.T @ R) + np.linalg.pinv(V @ V.T)),
        ("Chol(P)", scipy.linalg.cholesky(P, lower=True)),
        ("Root(P)", np.linalg.svd(P)[1][:, None]),
        ("Root([1,5/0,3])", [[3], [1]]),
        ("Cvec(P)*Diag(Root(P))*Cvec(P)'", P),
        ("Sqrt(P) + Isqr(P)", scipy.linalg.sqrtm(P) + inv(scipy.linalg.sqrtm(P))),
        ("Kron(R,G)", np.kron(R, G)),
        ("Dirp(Diri(R),Esqr(R)) + Loge(Expn(R))", R**-0.5 + R),
        ("[Dtrm(G),Logd(P),Trce(G),Rank(R'R)]", [[np.linalg.det(G), np.linalg.slogdet(P)[1], G.trace(), 2]]),
        ("[Mean(X),Sdev(X)]", np.column_stack([X.mean(axis=0), X.std(axis=0, ddof=1)])),
        ("Xvcm(x1,y) + Xcor(x1,y)", FRAME[["x1", "y"]].cov() + FRAME[["x1", "y"]].corr()),
        ("Xvcm(G)", np.cov(G.T)),
        ("Xlsq(X,y)", np.linalg.lstsq(X, Y, rcond=None)[0]),
    ],
)
def test_expression(reg, expression, expected):
    reg.run(f"MATRIX ; out = {expression} $")
    assert reg["out"].shape == np.atleast_2d(expected).shape
    assert_allclose(reg["out"], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("G = R*R", "R is 2 by 3 and R is 2 by 3"),
        ("G = R + G", "R is 2 by 3 and G is 3 by 3"),
        ("G = X'R", "X' is 3 by 40 and R is 2 by 3"),
        ("G = X'[v]X", "X' is 3 by 40 and .v. is 3 by 1"),
        ("G = [G,R]", "side by side"),
        ("G = [1,2/3]", "stacked"),
        ("G = [1 2]", "did not expect 2"),
        ("G = 1/G", "only a number can divide"),
        ("G = <R>", "square"),
        ("G = <R'R>", "singular"),
        ("G = <[X,x1-1]'[X,x1-1]>", "singular"),
        ("G = Xlsq(X,x1,y)", "regressor 4"),
        ("G = Chol(G)", "not symmetric"),
        ("G = Sqrt(-P)", "not positive definite"),
        ("G = Root([0,1/-1,0])", "complex"),
        ("G = Logd(R'R)", "singular"),
        ("G = X'{y[-1]}", r"missing in row 1\b"),
        ("G = X'<{w*(_obsno # 7)}>X", "row 7"),
        ("G = Iden(1000000)", "1,000,000 by 1,000,000"),
        ("G = Kron(Init(1e4,1,1),Init(1e4,1,1))*Init(1,1e6,1)", "memory"),
        ("G = Idn(2)", "no function or matrix"),
        ("G(1,1) = 0 ; G(4,1) = 0", "from 1 to 3, not 4"),
        ("G(1,*) = [1,2]", "3 columns"),
        ("G(2) = 0", "both rows and columns"),
        ("G' = P", "cannot be given a value"),
        ("absent(1) = 0", "no matrix called absent"),
        ("G = 2*Stat(v,P)", "clause of its own"),
        ("y = G", "y is a variable"),
    ],
)
def test_a_fault_is_named_and_changes_nothing(reg, clause, message):
    with pytest.raises(regdsl.Error, match=message):
        reg.run(f"MATRIX ; {clause} $")
    assert (reg["G"] == G).all()


@pytest.mark.parametrize("seed", range(5))
def test_units_do_not_make_a_matrix_singular(reg, seed):
    down, across = 10.0 ** np.random.default_rng(seed).integers(-40, 40, size=(2, 3))
    reg["A"], reg["C"] = G * down[:, None] * across, P * down[:, None] * down
    reg.run("MATRIX ; Ai = <A> ; Ci = <C> ; k = Rank(A) $")
    assert_allclose(reg["Ai"] * across[:, None] * down, inv(G), rtol=1e-9)
    assert_allclose(reg["Ci"] * down[:, None] * down, inv(P), rtol=1e-9)
    assert reg["k"] == 3


def test_data_follow_the_sample(reg):
    reg.run("CREATE ; If(_obsno = 1) y = -999 $ REJECT ; y = -999 $ MATRIX ; part = X'y ; If[w > 2] $")
    used = (W[:, 0] > 2) & (np.arange(40) > 0)
    assert_allclose(reg["part"], X[used].T @ Y[used])


def test_setting_a_part_touches_no_other_name_or_report(reg):
    report = reg.run("""
        PROC $
          MATRIX ; A = 0*G ; A(1,1) = 1 ; copy = A ; turned = A' ; A(1,2) = 2 $
          MATRIX ; A(3,*) = v ; A(2,2) = 444 ; A ; A(2,2) = 555 ; A(1:2,3) = 7 $
        ENDPROC $
        EXECUTE $""")
    assert reg["copy"].sum() == reg["turned"].sum() == 1
    assert_allclose(reg["A"], [[1, 2, 7], [0, 555, 7], V[:, 0]])
    assert "444" in str(report)
    assert "555" not in str(report)


def test_a_loop_that_fails_leaves_the_matrix_as_it_was(reg):
    with pytest.raises(regdsl.Error):
        reg.run("PROC $ MATRIX ; G(i,1) = 0 $ ENDPROC $ EXECUTE ; i = 1,4 $")
    assert (reg["G"] == G).all()


def _peak(reg, commands):
    tracemalloc.start()
    try:
        reg.run(commands)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_loop_copies_a_large_matrix_once(reg):
    reg.run("MATRIX ; A = Init(1000,1000,0) $ PROC $ MATRIX ; A(i,1) = A(i,2) + i $ ENDPROC $ EXECUTE ; i = 1 $")
    assert _peak(reg, "EXECUTE ; i = 1,20 $") < 1.5 * 8e6  # a second copy would be made while the first is held
    assert reg["A"].sum() == 210


def test_weighted_products_need_only_blocks(monkeypatch):
    monkeypatch.setattr("regdsl.engine.blocks.in_order", map)  # one block at a time, whatever the machine
    reg = regdsl.Interpreter()
    reg.run("SAMPLE ; 1-1000000 $ CREATE ; t = Trn(1,1) ; w = 1/t $ NAMELIST ; X = One,t,t^2 $ MATRIX ; A = X'1 $")
    assert _peak(reg, "MATRIX ; A = X'[w]X $") < 4e6  # half of one column
    assert_allclose(reg["A"][0, 1:], [1e6, 1e6 * (1e6 + 1) / 2])


def test_a_matrix_may_share_a_function_s_name(reg):
    reg.run("MATRIX ; mean = Mean(X) ; mean(1) = 5 ; out = mean(1) + mean(2) $")
    assert reg["out"] == pytest.approx(5 + X[:, 1].mean())


def test_a_scalar_stays_one(reg):
    reg.run("MATRIX ; h = v'v $")
    assert reg["h"] == pytest.approx((V**2).sum())
    assert isinstance(reg["h"], float)


def test_elements_with_no_value_are_missing_and_counted(reg):
    assert "missing in 2 elements" in str(reg.run("MATRIX ; A = Loge([1,0,-1]) $"))
    assert_allclose(reg["A"], [[0, np.nan, np.nan]])
    reg.run("MATRIX ; A(1) = -999 ; A(2) = 1-1000 $")
    assert_allclose(reg["A"], [[np.nan, -999, np.nan]])


def test_printing(reg):
    assert not str(reg.run("MATRIX ; A = [123,456] $"))
    assert "456" in str(reg.run("MATRIX ; List ; A = A $"))
    assert "Log(x2)" in str(reg.run("MATRIX ; Stat(v,P,X) $"))
    assert "only its corner" in str(reg.run("MATRIX ; Iden(1000) $"))


def test_if_and_else_choose(reg):
    reg.run(
        "PROC = pick(c,out) $ MATRIX ; If(c > 1) out = G ; (Else) If(c = 1) out = P ; (Else) out = [7,8] $ ENDPROC $"
    )
    reg.run("EXECUTE ; pick(2,A) $ EXECUTE ; pick(1,C) $ EXECUTE ; pick(0,D) $ MATRIX ; If(h = 4) D(2) = 0 $")
    assert [reg[name].tolist() for name in "ACD"] == [G.tolist(), P.tolist(), [[7, 0]]]
    with pytest.raises(regdsl.Error, match="no If before it"):
        reg.run("MATRIX ; A = G ; (Else) A = P $")


@pytest.mark.parametrize("sharing", ["A", "A'", "(A')'", "[A]", "A^1"])
def test_setting_a_part_changes_no_other_matrix(reg, sharing):
    reg.run("MATRIX ; A = Init(2,2,1) $")
    reg.run(f"PROC $ MATRIX ; A(1,1) = i ; C = {sharing} ; A(1,1) = -1 ; kept(i) = C(1,1) $ ENDPROC $")
    reg.run("MATRIX ; kept = Init(300,1,0) $ EXECUTE ; i = 1,300 $")
    assert reg["kept"][:, 0].tolist() == list(range(1, 301))


def test_setting_a_part_changes_nothing_that_python_holds_and_can_be_undone(reg):
    reg.run("MATRIX ; G(1,1) = 5 $")
    held = reg["G"][:1]
    reg.run("MATRIX ; G(1,1) = 6 $")
    with pytest.raises(regdsl.Error, match="subscript"):
        reg.run("MATRIX ; G(1,1) = 7 ; G(1,2) = 7 ; G(9,9) = 7 $")
    assert (held[0, 0], reg["G"][0, 0], reg["G"][0, 1]) == (5, 6, G[0, 1])


def test_a_function_of_limdep_s_that_is_lacking_is_not_called_a_typo(reg):
    with pytest.raises(regdsl.Error, match="function Vech is not built yet"):
        reg.run("MATRIX ; Vech(P) $")


def test_mixed_units_cost_no_digits(reg):
    reg.run("NAMELIST ; Z = One,x1,(1e9*x2) $ MATRIX ; A = Z'Z ; half = Sqrt(A) ; roots = Root(A) ; i = Isqr(A)^2 $")
    assert_allclose(reg["half"] @ reg["half"], reg["A"], rtol=1e-10)
    assert_allclose(reg["i"], inv(reg["A"]), rtol=1e-9)
    assert_allclose(reg["roots"].prod(), np.linalg.det(reg["A"]), rtol=1e-9)
    reg.run("NAMELIST ; twice = Z,x1 $ MATRIX ; shared = Mpnv(twice'twice)*twice'y ; whole = Xlsq(Z,y) $")
    constant, first, second = reg["whole"].ravel()
    assert_allclose(reg["shared"].ravel(), [constant, first / 2, second, first / 2], rtol=1e-8)
