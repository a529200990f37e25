"""A job for every command, on data of any length with the awkward shapes that real data have."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

WIDE = 200  # terms in the wide jobs, where there are rows enough


class Job(NamedTuple):
    timed: str
    before: str = ""  # run first each time, and not timed


def _data(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 6)), columns=["a", "c", "d", "z", "e", "u"])
    a, c, d, z, e, u = frame.to_numpy().T
    person, y = np.arange(rows) // 20, 1 + a + c / 2 + e
    utility = ((a + c / 2 + np.repeat(random.normal(size=rows // 20), 20) * d) + random.gumbel(size=rows)).reshape(
        -1, 4
    )
    return frame.assign(
        y=y,
        y2=a - d + (e + u) / 2,
        x=z + e + u,  # endogenous
        m=frame["a"].where(random.random(rows) > 0.1),
        big=1.8e9 + 1e3 * d,
        tiny=1e-9 * c,
        w=random.uniform(1, 3, rows),
        g=random.permutation(rows) % min(1000, rows // 50),
        id=pd.Series(person).map("person {}".format),
        key=pd.Series(random.permutation(rows)).map("row {}".format),
        t=np.arange(rows) % 20,
        yes=1.0 * (y > 1),
        yes2=1.0 * (z + e / 3 + u > 0),
        band=np.digitize(y, [0, 1, 2]) + 1,
        count=random.poisson(np.exp(0.5 + a / 3 + u / 2)) * (random.random(rows) > 0.2),
        output=y - 3 * abs(u),
        spell=np.exp(y / 2).round(2) + 0.01,
        walk=y + 0.5 * np.roll(e, 1),
        choice=(utility == utility.max(axis=1, keepdims=True)).ravel() * 1.0,
    )


def write_data(folder: Path, rows: int) -> None:
    _data(rows).to_parquet(folder / "data.parquet")
    wide = np.random.default_rng(1).normal(size=(min(WIDE, rows // 10), rows))
    pd.DataFrame(wide.T).add_prefix("wide").to_parquet(folder / "wide.parquet", use_dictionary=False)


PREPARATION = (
    "IMPORT ; File = data.parquet $ NAMELIST ; r = One,m,tiny,big $ SAVE ; File = all.ws $ EXPORT ; File = all.csv $"
    " EXPORT ; key,w ; File = keys.csv $ EXPORT ; a,c,d ; File = three.csv $"
)
_WIDE = "IMPORT ; File = wide.parquet $"
_LOAD = "LOAD ; File = all.ws $"
_OLS = "REGRESS ; Lhs = y ; Rhs = r ; Table = m1 ; Quietly $"
_PROBIT = "PROBIT ; Lhs = yes2 ; Rhs = One,m,z,z^2 ; Hold ; Quietly $"
_CHOICE = "Lhs = choice ; Choices = p,q,r,s ; Rhs = a,c,d"
_MEDIAN = "PROC = middle $ CALC ; mid = Med(y) $ ENDPROC $"

JOBS = [
    Job("CREATE ; v = Log(w) + m*c - Exp(d) + Rnn(0,1) $"),
    Job("CREATE ; If(m > 0) v = 1 ; (Else) If(c > 0) v = 2 ; (Else) v = 3 $"),
    Job("CREATE ; v = a ; If(_obsno > 1) v = .5*v[-1] + a $"),
    Job("CREATE ; v = Group Mean(m, Str = id) + Rnk(a) $"),
    Job("RECODE ; v ; 1,2 = 5 ; 3/4 = 1 ; * = 0 $", "CREATE ; v = band $"),
    Job("NAMELIST ; few = a,c $ RENAME ; few = some $ DELETE ; some $"),
    Job('SAMPLE ; 11-last $ REJECT ; m < 0 $ INCLUDE ; id = "person 3" $ SAMPLE ; All $'),
    Job("DRAW ; N = n ; Rep $ DRAW ; N = 0 $"),
    Job("LIST ; key,m,big ; If[_obsno < 50] $"),
    Job("CALC ; Med(m) ; Cor(a,m) ; Sdv(big) $"),
    Job("MATRIX ; List ; <few'[w]few> * few'[w]y $", "NAMELIST ; few = One,a,c,d $"),
    Job("DSTAT ; Rhs = a,m,big,tiny ; Wts = w ; All ; Quantiles ; Output = 2 $"),
    Job("DSTAT ; Rhs = a,m ; Str = g $"),
    Job("CROSSTAB ; Lhs = t ; Rhs = band $"),
    Job("HISTOGRAM ; Rhs = m $"),
    Job("KERNEL ; Rhs = m,c $"),
    Job("BOXPLOT ; Rhs = m ; Str = band $"),
    Job("PLOT ; Lhs = m ; Rhs = y ; Regression $"),
    Job("SPLOT ; Rhs = y,m,big $"),
    Job("REGRESS ; Lhs = y ; Rhs = r ; Wts = w ; Cluster = id ; If[u > -1] ; Res = v $"),
    Job("REGRESS ; Lhs = y ; Rhs = r,#g ; Robust $"),
    Job("REGRESS ; Lhs = y ; Rhs = r,#g ; Hc3 ; Cooks = v $"),
    Job("REGRESS ; Lhs = y ; Rhs = r ; For[g] ; Quietly $"),
    Job("REGRESS ; Lhs = y ; Rhs = r,z,u,#band ; Stepwise ; Plot $"),
    Job("REGRESS ; Lhs = y ; Rhs = One,m,c ; Cls: m + c = 1 $"),
    Job("REGRESS ; Lhs = y ; Rhs = r ; Alg = LAD $"),
    Job("QREG ; Lhs = y ; Rhs = r ; Quantile = .1 ; Wts = w $"),
    Job("DIAGNOSE $", _OLS),
    Job("TEST ; m, big $ WALD ; Fn1 = b1/b2 $ PREDICT ; m = 1 ; Means $", _OLS),
    Job("COMPARE ; m1,m2 $", f"{_OLS} REGRESS ; Lhs = y ; Rhs = r,z ; Table = m2 ; Quietly $"),
    Job("PARTIALS ; Effects: m / z $", _PROBIT),
    Job("SIMULATE ; Scenario: & z = -1(.5)1 $", _PROBIT),
    Job("REGRESS ; Lhs = y ; Rhs = r ; Panel ; Str = id $"),
    Job("REGRESS ; Lhs = y ; Rhs = r,#g ; Panel ; Str = id ; Fixed $"),
    Job("REGRESS ; Lhs = y ; Rhs = r ; Absorb = id,g ; Wts = w ; Cluster = id $"),
    Job("2SLS ; Lhs = y ; Rhs = r,x ; Inst = r,z,y2 ; Robust $"),
    Job("LIML ; Lhs = y ; Rhs = r,x ; Inst = r,z,y2 $"),
    Job("SURE ; Lhs = y,y2 ; Eq1 = One,m,tiny ; Eq2 = One,m,big $"),
    Job("3SLS ; Lhs = y,y2 ; Eq1 = One,m,x ; Eq2 = One,m,big ; Inst = r,z $"),
    Job("REGRESS ; Lhs = walk ; Rhs = One,a,tiny,big ; Pds = 10 $"),
    Job("REGRESS ; Lhs = walk ; Rhs = One,a,tiny,big ; AR1 $"),
    Job("ARMAX ; Lhs = walk ; Rhs = One,a,tiny ; Model = 1,0,1 $"),
    Job("IDENTIFY ; Rhs = walk ; Pds = 10 $ ADF ; Rhs = walk ; Pds = 4 $"),
    Job("PROBIT ; Lhs = yes ; Rhs = r ; Wts = w ; Cluster = id $"),
    Job("LOGIT ; Lhs = yes ; Rhs = r,#g $"),
    Job("MLOGIT ; Lhs = band ; Rhs = r $"),
    Job("ORDERED ; Lhs = band ; Rhs = r $"),
    Job("OLOGIT ; Lhs = band ; Rhs = r $"),
    Job("BIVARIATE PROBIT ; Lhs = yes,yes2 ; Rh1 = r ; Rh2 = One,z $"),
    Job("TOBIT ; Lhs = y ; Rhs = r $"),
    Job("TRUNCATE ; Lhs = y ; Rhs = r $"),
    Job("GROUPED ; Lhs = band ; Rhs = r ; Limits = 0,1,2 $"),
    Job("SELECT ; Lhs = y ; Rhs = r $", _PROBIT),
    Job("SELECT ; Lhs = y ; Rhs = r ; MLE $", _PROBIT),
    Job("POISSON ; Lhs = count ; Rhs = r ; ZIP ; Rh2 = One $"),
    Job("NEGBIN ; Lhs = count ; Rhs = r $"),
    Job("FRONTIER ; Lhs = output ; Rhs = r ; Eff = v $"),
    Job("SURVIVAL ; Lhs = Log(spell),yes2 ; Rhs = r ; Model = Weibull $"),
    Job("SURVIVAL ; Lhs = spell,yes2 ; Rhs = m,tiny,big $"),
    Job("SURVIVAL ; Lhs = spell,yes2 $"),
    Job(f"CLOGIT ; {_CHOICE} ; Rh2 = One ; Effects: a(*) $"),
    Job(f"NLOGIT ; {_CHOICE} ; Tree = top[one(p,q), two(r,s)] $"),
    Job(f"RPLOGIT ; {_CHOICE} ; Fcn = d(n) ; Pds = 5 ; Pts = 25 ; Halton $"),
    Job("LCLOGIT ; Lhs = choice ; Choices = p,q,r,s ; Rhs = d ; Pds = 5 ; Pts = 2 $"),
    Job("NLSQ ; Lhs = count ; Fcn = Exp(k1 + k2*m + k3*u) ; Labels = 3_k ; Start = 3_0 $"),
    Job("MAXIMIZE ; Labels = 3_k ; Start = 3_0 ; Fcn = Log(Phi((2*yes-1)*(k1 + k2*m + k3*c))) $"),
    Job("MINIMIZE ; Labels = 2_k ; Start = 2_0 ; Fcn = (y - k1 - k2*m)^2 $"),
    Job(f"{_MEDIAN} EXECUTE ; Proc = middle ; n = 20 ; Bootstrap = mid $"),
    Job(
        "DO FOR ; f ; i = 1,10 $ CALC ; k = Sum(a) $ ENDDO ; f $ DO WHILE ; h ; i > 0 $ CALC ; i = i - 1 $ ENDDO ; h $"
        " DO UNTIL ; j ; i > 9 $ CALC ; i = i + 1 $ ENDDO ; j $"
    ),
    Job('STRING ; St1 = w $ CREATE ; v = Log("St1") $ TITLE ; T $ TYPE ; T $ SILENT $ NOSILENT $ SKIP $ ROWS ; 9 $'),
    Job("OPEN ; Output = log.txt $ STATUS $ CLOSE $ HELP ; REGRESS $ HISTORY ; File = h.reg ; Replace $ TIMER ; Off $"),
    Job("REGRESS ; Lhs = y ; Rhs = One,wide* $", _WIDE),
    Job("LOGIT ; Lhs = yes ; Rhs = One,wide* $", _WIDE),
    Job("SETPANEL ; Group = id ; Time = t $ CREATE ; v = a[-1] + c[-2] $", _LOAD),
    Job("DATES ; 1950.1 $ PERIOD ; 1951.1-1960.4 $", _LOAD),
    Job("SORT ; Lhs = key $", _LOAD),
    Job("EXPORT ; File = out.csv $", _LOAD),
    Job("EXPORT ; File = out.parquet $"),
    Job("SAVE ; File = out.ws $"),
    Job("RESET $ LOAD ; File = all.ws $"),
    Job("IMPORT ; File = all.csv $", "RESET $"),
    Job("IMPORT ; File = out.parquet ; OnDisk $ REGRESS ; Lhs = y ; Rhs = One,m,big $", "RESET $"),
    Job("READ ; File = three.csv ; Nvar = 3 ; Names = a,c,d $", "RESET $"),
    Job("APPEND ; File = keys.csv $", _LOAD),
    Job("MERGE ; File = keys.csv ; By = key ; Replace $", _LOAD),
]
