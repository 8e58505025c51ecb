"""Everyday uses of pandas. Each takes a Series or a DataFrame whose values need a gradient."""

import numpy as np
import pandas as pd

POINT = np.array([1.3, 0.4, 2.2, 0.9, 3.1, 1.7, 0.6, 2.7, 1.1, 2.0])
DAYS = pd.date_range("2024-01-01", periods=10)
GAPS = np.where(np.isin(np.arange(10), [2, 6, 7]), np.nan, 0)
SHOPS = np.array(list("abacbaabca"))
DATA = pd.Series(np.cos(np.arange(10.0)), DAYS)
TAXES = pd.DataFrame({"shop": ["c", "a", "z"], "tax": [0.2, 0.1, 0.3]})


def series(x):
    return pd.Series(x, DAYS)


def gappy(x):
    return pd.Series(x + GAPS, DAYS)


def table(x):
    return pd.DataFrame({"a": x, "b": x[::-1] ** 2 + GAPS, "n": np.arange(10)}, DAYS)


def sales(x):
    return pd.DataFrame({"shop": SHOPS, "price": x, "cost": np.sin(x) + GAPS, "units": range(10)})


def _set_columns(df):
    df["revenue"] = df.price * df["units"]
    df["price"] *= 2
    df.loc[df.units > 6, "cost"] = df.price[0]
    df.iloc[1, 1] = df.at[3, "revenue"]
    df.at[4, "cost"] = df.iat[5, 1]
    df[["u", "v"]] = df[["price", "cost"]] ** 2
    df.insert(0, "first", df.pop("u") + 1)
    del df["shop"]
    return df


def _fill_a_constant(s):
    result = pd.Series(0.0, DAYS)
    kept = result.copy()
    for day, value in s.items():
        result[day] = value * result.sum() / 10 + value
    result.loc[DAYS[-1] + pd.Timedelta(days=1)] = s.iloc[0]
    return result + kept.reindex(result.index, fill_value=1.0)


def _change_in_place(s):
    other = s.copy()
    s += other**2
    s.iloc[2:4] = other.iloc[0]
    s[s > 9] = 0.0
    s.fillna(other.mean(), inplace=True)
    return s * other


def _write_after_use(s):
    weights, values = DATA.copy(), s.to_numpy(copy=True)
    shared = pd.Series(values, DAYS, copy=False)
    before = (weights * shared**2).rolling(2, 1).sum()
    weights.iloc[:], values[0] = 0.0, 2 * values[1]
    return before + shared


OF_SERIES = {
    "arithmetic": lambda s: -s * s / (1 + s) ** 2 - abs(s) % 0.7 + 2**s,
    "alignment": lambda s: s[2:] * s[:7][::-1] + s.add(DATA[::2], fill_value=s.iloc[0]),
    "ufuncs": lambda s: np.exp(s) + np.maximum(s, DATA + 1) + np.arctan2(DATA, s),
    "arrays on the left": lambda s: s.to_numpy() * DATA + s.iloc[0] * DATA - POINT / s,
    "numpy functions": lambda s: (
        np.amax(s) * np.mean(s) + np.std(s) + np.where(s > 1, s, 0) @ POINT
    ),
    "selection": lambda s: s[s > 1].sum() * s.loc["2024-01-02":"2024-01-05"] + s.iloc[[0, 3]].sum(),
    "shifts": lambda s: s.shift(2) * s.diff() + s.diff(-2) + s.shift(1, fill_value=s.iloc[0]),
    "returns": lambda s: s.dropna().pct_change(),
    "filling": lambda s: s.fillna(s.mean()) + s.ffill(limit=1) * s.bfill() + s.fillna(DATA),
    "interpolation": lambda s: s.interpolate(),
    "choosing": lambda s: s.where(s > 1, s**2) + s.clip(0.8, s.iloc[5]) * s.mask(s > 2.1, 0),
    "running totals": lambda s: s.cumsum() + s.cumprod() * s.cummax() + s.cummin(),
    "reductions": lambda s: [s.sum(), s.mean(), s.prod(), s.min(), s.max(), s.var(), s.std(ddof=0)],
    "moments": lambda s: [s.sem(), s.skew(), s.kurt(), s.corr(DATA), s.cov(s**2), s.autocorr()],
    "quantiles": lambda s: s.quantile([0.2, 0.7]) * s.median(),
    "describe": lambda s: s.describe(),
    "sorting": lambda s: s.sort_values().to_numpy() * s.nlargest(2).sum() * s.rank().to_numpy(),
    "labels of extremes": lambda s: s[s.idxmax()] * s.sort_index(ascending=False),
    "concat": lambda s: pd.concat([s, DATA, s**2]),
    "apply": lambda s: (
        s.apply(np.sin) + s.map(lambda v: v * s.iloc[0]) + DATA.map(s.iloc[1].__mul__)
    ),
    "lists": lambda s: pd.Series([s.iloc[0], None, 2, s.sum()]) + sum(s.dropna().tolist()),
    "dicts": lambda s: pd.Series({"k": s.iloc[0], "c": s.max()}) * s.to_dict()[DAYS[1]],
    "one number": lambda s: pd.Series(s.iloc[0], DAYS) * DATA,
    "dot": lambda s: s.fillna(0) @ DATA + s.fillna(1).dot(s.fillna(2)),
    "float32": lambda s: (s.astype("float32") * 0).astype(float) + s,
    "filling a constant": lambda s: _fill_a_constant(s.fillna(1)),
    "in place": _change_in_place,
    "writes after use": _write_after_use,
    "rolling sums": lambda s: s.rolling(3, min_periods=1).sum() * s.rolling("4D").mean(),
    "rolling spread": lambda s: s.rolling(5, 2, center=True).std() + s.expanding().var(ddof=0),
    "rolling extremes": lambda s: s.rolling(3, 1).max() * s.expanding().min(),
    "rolling quantiles": lambda s: s.rolling(4, 1).median() + s.rolling(5, 2).quantile(0.3),
    "rolling moments": lambda s: s.rolling(7, 4).skew() + s.expanding().kurt(),
    "rolling pairs": lambda s: s.rolling(5, 3).corr(DATA) + s.rolling(4, 2).cov(s**2),
    "rolling apply": lambda s: s.rolling(2).apply(np.prod, raw=True) + s.rolling(2).apply(max),
    "rolling weights": lambda s: s.rolling(4, 1, win_type="exponential").mean(center=0, sym=False),
    "ewm": lambda s: s.ewm(span=4).mean() * s.ewm(alpha=0.5, adjust=False).mean(),
    "ewm in the rate": lambda s: (
        DATA.ewm(alpha=s.iloc[1]).mean() + s.ewm(halflife=s.iloc[0]).mean()
    ),
    "ewm skipping": lambda s: s.ewm(2, adjust=False, ignore_na=True).mean() + s.ewm(3).sum(),
    "ewm over times": lambda s: s.ewm(
        halflife="2D", times=DAYS.delete(3).union(DAYS[:1] + pd.Timedelta(days=15))
    ).mean(),
    "ewm spread": lambda s: s.ewm(s.iloc[0]).std() + s.ewm(2, adjust=False).cov(DATA, bias=True),
    "resample": lambda s: s.resample("3D").mean() * s.resample("3D").last(),
    "resample to bars": lambda s: s.resample("4D").ohlc(),
    "upsample": lambda s: s.resample("12h").ffill(),
}

OF_TABLES = {
    "arithmetic": lambda df: (df - df.mean()) / df.std() + df.mul(df.a, axis=0) + np.log1p(df),
    "alignment": lambda df: df[["b", "a"]][2:] * df[:8],
    "selection": lambda df: df.loc[df.a > 1, ["a", "b"]] * df.iloc[3, :2] + df.iloc[0, 0],
    "slices of columns": lambda df: df.iloc[:, :-1] * df.iloc[:, ::-1].shift(axis=1).sum().sum(),
    "rows": lambda df: df.sum(axis=1) + df.max(axis=1) * df.T.mean() + df.median(axis=1),
    "shifts": lambda df: df.diff() + df.shift(1).cumsum() + df.diff(axis=1).fillna(0),
    "filling": lambda df: df.ffill() * df.fillna(df.mean()) + df.where(df > 1, 0).clip(upper=5),
    "dropping": lambda df: df.dropna().drop(columns="n").rename(columns=str.upper),
    "pairs": lambda df: df.corr() + df.cov() + df[["a", "n"]].cov().sum().sum(),
    "moments": lambda df: df.skew() + df.kurt() + df.quantile(0.4),
    "products": lambda df: df.fillna(0).T @ df.fillna(1),
    "from a matrix": lambda df: pd.DataFrame(df.to_numpy() ** 2, columns=list("xyz")).y,
    "from rows": lambda df: pd.DataFrame([{"u": a, "v": a * a} for a in df.a]),
    "from tuples": lambda df: pd.DataFrame([(a, 1, a * a) for a in df.a]),
    "concat": lambda df: pd.concat([df, pd.concat([df.a, df.b * 2], axis=1)]),
    "apply": lambda df: df.apply(lambda c: c / c.sum()).add(
        df.apply(lambda r: r.a * r.n, axis=1), 0
    ),
    "map": lambda df: df.map(lambda v: v * v),
    "agg": lambda df: df.agg(["sum", "max"]),
    "windows": lambda df: df.rolling(3, 1).mean() + df.ewm(1.5).mean(),
    "resample": lambda df: df.resample("4D").sum(),
    "stack": lambda df: df.stack().unstack(0),
    "eval": lambda df: df.eval("a * b + n").loc[df.query("a > 1").index],
}

OF_SALES = {
    "setting columns": _set_columns,
    "assign": lambda df: df.assign(margin=lambda d: d.price - d.cost, k=df.price[0])[
        ["margin", "k"]
    ],
    "sorting": lambda df: (
        df.sort_values("price").cost.cumsum() + df.sort_values(["shop", "cost"]).price
    ),
    "merge": lambda df: df.merge(TAXES, on="shop", how="outer").eval("price * tax"),
    "join": lambda df: df.join(df.groupby("shop").price.mean().rename("m"), on="shop").m,
    "lookup": lambda df: df.shop.map({"a": df.price[0], "b": df.price[1] ** 2}),
    "mixed rows": lambda df: df.apply(lambda r: r.price * r.units * len(r.shop), axis=1),
    "iterrows": lambda df: [r.price * r["units"] for _, r in df.iterrows()],
    "itertuples": lambda df: [r.price * r.units for r in df.itertuples()],
    "one mixed row": lambda df: df.iloc[3].price * df.loc[1]["cost"],
    "group totals": lambda df: df.groupby("shop").sum() * df.groupby("shop").mean(),
    "group spread": lambda df: df.groupby("shop").cost.agg(["var", "std", "sem", "median", "skew"]),
    "group picks": lambda df: df.groupby("shop").cost.agg(["min", "max", "first", "last", "prod"]),
    "group quantiles": lambda df: df.groupby("shop").cost.quantile([0.3, 0.8]),
    "named agg": lambda df: df.groupby("shop").agg(
        p=("price", "sum"), c=("cost", lambda c: c.sum() ** 2)
    ),
    "two keys": lambda df: df.groupby(["shop", df.units % 2]).price.sum().unstack(),
    "missing keys": lambda df: df.groupby(df.shop.where(df.units != 2)).price.cumsum(),
    "transform": lambda df: df.price / df.groupby("shop").price.transform("sum"),
    "own transform": lambda df: df.groupby("shop").cost.transform(lambda c: c - c.mean()),
    "group apply": lambda df: df.groupby("shop")[["price", "units"]].apply(
        lambda g: g.price @ g.units
    ),
    "group running": lambda df: (
        df.groupby("shop").cost.cumprod() + df.groupby("shop").cost.cummax()
    ),
    "group shifts": lambda df: df.groupby("shop").price.diff() + df.groupby("shop").cost.ffill(),
    "group windows": lambda df: df.groupby("shop").price.rolling(2).mean(),
    "group ewm": lambda df: df.groupby("shop").cost.ewm(2).mean(),
    "group loop": lambda df: [rows.price.std() for _, rows in df.groupby("shop")],
    "pivot": lambda df: df.assign(odd=df.units % 2).pivot_table("price", "shop", "odd"),
    "melt": lambda df: df.melt("shop", ["price", "cost"]).value,
    "set_index": lambda df: df.set_index("shop").loc["a"].reset_index().price,
}

CASES = {
    **{f"Series: {name}": (gappy, f) for name, f in OF_SERIES.items()},
    **{f"DataFrame: {name}": (table, f) for name, f in OF_TABLES.items()},
    **{f"sales: {name}": (sales, f) for name, f in OF_SALES.items()},
}


def loss_of(make, use):
    """A loss that weighs each element of a case's result differently, and skips the gaps."""

    def loss(x):
        values = np.ravel(np.asarray(use(make(x)), float))
        weighted = np.sin(1.0 + np.arange(len(values))) * values
        return np.sum(weighted[~np.isnan(values)]) ** 2

    return loss
