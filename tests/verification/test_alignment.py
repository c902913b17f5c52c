import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

from conjugate.verification.alignment import align

VALUES = np.random.default_rng(0).normal(size=(2, 10, 3, 3))
COORDS = {"row": ["a", "b", "c"], "day": pd.date_range("2020-01-01", periods=3)}


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords=COORDS) as model:
        pm.Normal("x", dims=("row", "day"))
    return model


def labelled():
    return az.from_dict({"posterior": {"x": VALUES}}, coords=COORDS, dims={"x": ["row", "day"]})


def posterior():
    return labelled()["posterior"].to_dataset()


@pytest.mark.parametrize(
    "source",
    [
        labelled,
        posterior,
        lambda: labelled()["posterior"],
        lambda: {"x": VALUES, "other": "ignored"},
        lambda: {"x": VALUES.tolist()},
        lambda: {"posterior": {"x": VALUES}},
        lambda: az.from_dict({"posterior": {"x": VALUES}}),
        lambda: posterior().transpose("day", "draw", "row", "chain"),
        lambda: posterior().isel(row=[2, 0, 1], day=[1, 0, 2]),
        lambda: posterior().isel(row=[2, 0, 1]).rename(row="theirs"),
        lambda: posterior().assign_coords(row=[1, 2, 3]).isel(row=[2, 0, 1]),
        lambda: posterior().assign_coords(day=COORDS["day"].astype(str)).isel(day=[1, 0, 2]),
        lambda: posterior().stack(sample=("chain", "draw")),
    ],
)
def test_any_layout_gives_the_models_own(model, source):
    xr.testing.assert_equal(align(model, source())["posterior"]["x"], posterior()["x"])


def test_draws_without_chains_are_one_chain(model):
    np.testing.assert_array_equal(align(model, {"x": VALUES[0]})["posterior"]["x"], VALUES[:1])


def test_files(model, tmp_path):
    labelled().isel(row=[2, 0, 1]).to_netcdf(tmp_path / "draws.nc")
    np.savez(tmp_path / "draws.npz", x=VALUES)
    for name in ("draws.nc", "draws.npz"):
        np.testing.assert_array_equal(align(model, str(tmp_path / name))["posterior"]["x"], VALUES)


@pytest.mark.parametrize("name", ["draws.nc", "draws.npz"])
def test_missing_and_unreadable_files(model, tmp_path, name):
    with pytest.raises(ValueError, match="no file"):
        align(model, tmp_path / name)
    (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(ValueError, match="not a readable"):
        align(model, tmp_path / name)


def spoiled(value):
    values = VALUES.copy()
    values[1, 7, 2, 0] = value
    return values


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: {"z": VALUES}, "no draws of 'x'; it holds 'z'"),
        (lambda: {"x": VALUES[..., :2]}, r"shape \(2, 10, 3, 2\); expected \(chains, draws, 3, 3\)"),
        (lambda: {"x": VALUES.swapaxes(0, 1)}, "no more chains than draws"),
        (lambda: {"x": VALUES[:, :3]}, "at least 4 draws"),
        (lambda: {"x": spoiled(np.nan)}, "NaN at chain 1, draw 7"),
        (lambda: {"x": spoiled(np.inf)}, "inf at chain 1, draw 7"),
        (lambda: {"x": np.ma.masked_equal(spoiled(9), 9)}, "NaN at chain 1, draw 7"),
        (lambda: {"x": VALUES.astype(str)}, "expected real numbers"),
        (lambda: posterior().isel(row=[0, 1]), r"shape \(2, 3\); expected \(3, 3\)"),
        (lambda: posterior().assign_coords(row=["a", "b", "d"]), "labels 'a', 'b', 'd'"),
        (lambda: posterior().rename(draw="step"), "expected 'chain' and 'draw'"),
        (lambda: xr.DataTree.from_dict({"prior": posterior()}), "no posterior group"),
        (lambda: VALUES, "is a ndarray"),
    ],
)
def test_bad_draws_are_refused(model, source, message):
    with pytest.raises(ValueError, match=message):
        align(model, source())


def test_variables_must_share_their_length_and_whole_numbers_stay_whole():
    with pm.Model() as model:
        pm.Normal("x")
        pm.Poisson("k", 3)
    with pytest.raises(ValueError, match="the same for every variable"):
        align(model, {"x": np.zeros(10), "k": np.zeros(9)})
    with pytest.raises(ValueError, match="expected whole numbers"):
        align(model, {"x": np.zeros(10), "k": np.full(10, 0.5)})
