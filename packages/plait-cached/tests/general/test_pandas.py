"""Series and DataFrames that hold values that need a gradient."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy.interpolate import CubicSpline

from plait import ad
from plait.cached import Cached
from plait.rules import GradientError, stop_gradient

from .pandas_cases import CASES, DATA, DAYS, POINT, SHOPS, loss_of, sales, series

GENERAL = Cached(native=False)
DIRECTION = np.cos(1.7 * np.arange(10) + 0.3)
COUNTS = pd.Series(np.arange(11, 41, 3), DAYS)


def slope(f, x):
    return (f(x + 1e-6 * DIRECTION) - f(x - 1e-6 * DIRECTION)) / 2e-6


def check(loss, x=POINT):
    value, gradient = ad.value_and_grad(loss, backend=GENERAL)(x)
    assert value == pytest.approx(loss(x.copy()), rel=1e-13)
    assert gradient @ DIRECTION == pytest.approx(slope(loss, x), rel=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_value_is_pandas_and_the_gradient_matches_differences(name):
    check(loss_of(*CASES[name]))


@pytest.mark.parametrize(
    "name", ["Series: rolling spread", "Series: ewm in the rate", "sales: transform"]
)
def test_second_derivatives(name):
    loss = loss_of(*CASES[name])
    expected = slope(ad.grad(loss, backend=GENERAL), POINT)
    np.testing.assert_allclose(ad.hvp(loss, POINT, DIRECTION), expected, rtol=1e-4, atol=1e-5)


WHOLE = {
    "where": lambda s: COUNTS.where(COUNTS > 20, s.iloc[0]) + COUNTS.mask(COUNTS > 20, s),
    "clip": lambda s: COUNTS.clip(upper=2 * s.iloc[8]),
    "fill values": lambda s: COUNTS[:3].reindex(DAYS, fill_value=s.iloc[0]),
    "agg": lambda s: COUNTS.groupby(SHOPS).agg(lambda units: units.sum() * s.iloc[0]),
    "best dtypes": lambda s: s.convert_dtypes().sum(),
    "downcast": lambda s: pd.to_numeric(s, downcast="integer"),
}


@pytest.mark.filterwarnings("ignore:.*fill.value")
@pytest.mark.parametrize("name", WHOLE)
def test_a_float_that_is_whole_is_not_stored_as_an_integer(name):
    check(loss_of(series, WHOLE[name]), np.arange(1.0, 11))


def test_a_huge_value_spoils_no_window_that_lacks_it():
    def loss(x):
        return (pd.Series(x).rolling(2).sum() * [0, 1e20, 1, 1, 1]).sum()

    np.testing.assert_array_equal(ad.grad(loss)(np.arange(5.0))[2:], [2, 2, 1])


def test_the_spread_of_equal_values_has_a_slope_of_zero():
    def loss(scale):
        s = scale * pd.Series([1.0, 1.0, 1.0, 3.0])
        spreads = [s.rolling(2).std(), s.ewm(1).std(), s.groupby([0, 0, 1, 1]).std()]
        return sum(spread.sum() for spread in spreads) + s[:3].std()

    assert ad.grad(loss)(2.0) == pytest.approx(loss(1.0))


def test_long_windows():
    check(loss_of(series, lambda s: pd.Series(np.outer(DATA + 2, s).ravel()).expanding().std()))


def test_scipy_takes_a_series():
    check(loss_of(series, lambda s: scipy.stats.norm.logpdf(DATA, s, s.iloc[1])))


def test_printing_a_table_keeps_its_gradient():
    def shown(df):
        print(df, df.price, file=io.StringIO())
        return df.price * df.cost

    check(loss_of(sales, shown))


def test_a_series_gets_a_gradient_with_its_labels():
    p = pd.Series({"k": 2.0, "c": 3.0}, name="fit")

    def loss(p):
        p["c"] += 1
        return p.k * p["c"] ** 2

    pd.testing.assert_series_equal(ad.grad(loss)(p), pd.Series({"k": 16.0, "c": 16.0}, name="fit"))
    np.testing.assert_allclose(ad.hessian(loss)(p), [[0, 8], [8, 4]])
    assert p["c"] == 3


def test_a_data_frame_gets_a_gradient_for_its_float_columns():
    def loss(df):
        return (df.price * df.units + df.cost**2)[df.shop == "a"].sum()

    df = sales(POINT).fillna(0.5)
    expected = pd.DataFrame({"price": 1.0 * df.units, "cost": 2 * df.cost}).mul(df.shop == "a", 0)
    pd.testing.assert_frame_equal(ad.grad(loss)(df), expected)


def test_a_data_frame_of_one_array():
    df = pd.DataFrame(POINT.reshape(5, 2), list("vwxyz"), ["a", "a"])
    pd.testing.assert_frame_equal(ad.grad(lambda df: (df**2).sum().sum())(df), 2 * df)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_series_as_a_result(mode):
    jacobian = ad.jacobian(lambda x: pd.Series(x).cumsum(), mode=mode)(np.ones(3))
    np.testing.assert_array_equal(jacobian, np.tri(3))
    value, tangent = ad.jvp(lambda x: DATA * x, (2.0,), (1.0,))
    pd.testing.assert_series_equal(value, 2 * DATA)
    np.testing.assert_allclose(tangent, DATA)


def test_a_data_frame_is_refused_where_only_an_array_will_do():
    with pytest.raises(TypeError, match="to_numpy"):
        ad.jacobian(lambda x: [sales(x)])(POINT)
    with pytest.raises(TypeError, match="to_numpy"):
        ad.hvp(lambda df: df.price.sum(), sales(POINT), sales(POINT))


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_jacobian_in_a_series(mode):
    p = pd.Series({"k": 2.0, "c": 3.0})
    np.testing.assert_array_equal(ad.jacobian(lambda p: p * p.k, mode=mode)(p), [[4, 0], [3, 2]])


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize("make", [pd.Index, pd.array, lambda x: pd.Series(x, dtype="Float64")])
def test_other_arrays_of_pandas_are_refused_as_results(make, mode):
    with pytest.raises(TypeError, match="to_numpy"):
        ad.jacobian(lambda x: make(2 * x), mode=mode)(POINT)


def test_a_data_frame_among_parameters_is_refused():
    with pytest.raises(TypeError, match="inside a dict"):
        ad.grad(lambda p: p["k"] * p["tables"][0].price.sum())({"k": 2.0, "tables": [sales(POINT)]})


def test_a_tangent_or_cotangent_with_other_labels_is_refused():
    p = pd.Series({"k": 2.0, "c": 3.0})
    assert ad.jvp(lambda p: p.k, (p,), (p,))[1] == 2
    with pytest.raises(ValueError, match="reindex"):
        ad.jvp(lambda p: p.k, (p,), (p[::-1],))
    with pytest.raises(ValueError, match="reindex"):
        ad.vjp(lambda x: x * p, 1.0)[1](p[::-1])


@pytest.mark.parametrize("table", [pd.Series([1.0, 0, 0, 1]), pd.DataFrame(np.eye(2))])
def test_a_gradient_in_a_table_is_right_at_a_repeated_eigenvalue(table):
    def exponential(table):
        matrix = table.to_numpy().reshape(2, 2)
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        return ((vectors * np.exp(values)) @ vectors.T)[0, 1]

    gradient = ad.grad(exponential)(table)
    assert type(gradient) is type(table)
    np.testing.assert_allclose(np.ravel(gradient), [0, np.e / 2, np.e / 2, 0], atol=1e-7)


def test_a_checkpoint_may_take_and_return_a_table():
    scaled = ad.checkpoint(lambda table, k: table * k)
    check(lambda x: scaled(ad.checkpoint(sales)(x).price, x[0]).sum())

    def closing_over(x):
        prices = series(x)
        return ad.checkpoint(lambda k: (prices * k).sum())(x[0])

    check(closing_over)


def test_an_empty_table():
    def loss(x):
        empty = pd.Series(x[:0])
        groups = empty.groupby(np.arange(0))
        return x[0] + groups.sum().sum() + groups.cumsum().sum() + empty.rolling(2).max().sum()

    np.testing.assert_array_equal(ad.grad(loss)(np.ones(2)), [1, 0])


@pytest.mark.parametrize("make", [series, sales, lambda x: sales(x).astype(object)])
def test_stop_gradient_stops_a_whole_table(make):
    def loss(x):
        table = stop_gradient(make(x))
        return np.asarray(getattr(table, "price", table), float) @ x

    np.testing.assert_allclose(ad.grad(loss)(POINT), POINT)


@pytest.mark.parametrize(
    "make", [lambda x: series(x).groupby(SHOPS), lambda x: CubicSpline(np.arange(10), x)]
)
def test_stop_gradient_refuses_an_object_that_would_keep_its_gradient(make):
    with pytest.raises(GradientError, match="cannot rebuild"):
        ad.grad(lambda x: stop_gradient(make(x)))(POINT)
    assert ad.grad(lambda k: k * len([stop_gradient(make(POINT))]))(2.0) == 1


REFUSED = {
    "groups of objects": (lambda s: s.astype(object).groupby(SHOPS).sum(), "astype.float"),
    "read back": (lambda s: pd.read_csv(io.StringIO(s.to_csv())), "reads back a number"),
    "as categories": (lambda s: s.astype("category"), "astype is given"),
    "as times": (lambda s: pd.to_timedelta(s, unit="D"), "Keep the times as floats"),
    "as JSON": (lambda s: s.to_json(date_format="iso"), "to_json is given"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_followed_is_refused_by_name(name):
    use, message = REFUSED[name]
    with pytest.raises(GradientError, match=message) as caught:
        ad.grad(loss_of(series, use))(np.arange(10.0))
    assert "test_pandas.py" in str(caught.value)


def test_a_table_may_be_saved_but_not_read_back(tmp_path):
    def saved(df):
        df.to_csv(tmp_path / "sales.csv")
        return df.price

    check(loss_of(sales, saved))
    with pytest.raises(GradientError, match="reads back a number"):
        ad.grad(lambda x: saved(sales(x))[0] * pd.read_csv(tmp_path / "sales.csv").price[0])(POINT)
