"""Made-up tables for trees, and XGBoost's trees on their pooled rows."""

import numpy as np
import pandas as pd
import xgboost
from conftest import run
from safetensors.numpy import load_file


def make_rows(count, seed=0):
    """Numbers of several kinds, categories and gaps. `signal` is what labels are made from."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "age": random.integers(18, 90, count),
            "dose": np.float32(random.lognormal(size=count)),
            "debt": np.float32(
                -1e6 * random.exponential(size=count) * (random.random(count) < 0.6)
            ),
            "tiny": np.float32(10.0 ** random.uniform(-30, -20, count)),
            "ward": random.choice(list("abcdefg"), count),
            "sex": random.choice(["f", "m"], count),
        }
    )
    signal = np.sin(x.age / 9) + np.log(x.dose) * (x.sex == "f") + x.ward.isin(["b", "e"]) - 0.3
    signal += 0.5 * (x.tiny > 1e-25) + 0.5 * (x.debt < -1e6) + random.normal(0, 0.4, count)
    x.loc[random.random(count) < 0.1 + 0.2 * (signal > 1), "dose"] = np.nan
    return x, signal.to_numpy(copy=True)


def grow(folder, table, *flags, name="run", rounds=8):
    """Trains on every row of the table, whose label is `y`."""
    table.to_csv(folder / "rows.csv", index=False)
    words = ["train", folder / "rows.csv", "--model=trees", "--test-fraction=0"]
    label = [] if any(str(flag).startswith("--label") for flag in flags) else ["--label=y"]
    run(*words, *label, *flags, "--rounds", rounds, "--out", folder / name)
    return folder / name


def predict(folder, table):
    """The columns of numbers that `hansa predict` gives."""
    table.to_csv(folder.parent / "new.csv", index=False)
    run("predict", folder, folder.parent / "new.csv", "-o", folder.parent / "predictions.csv")
    return pd.read_csv(folder.parent / "predictions.csv").iloc[:, 1:].select_dtypes("float").values


def weights_of(folder):
    return load_file(folder / "model.safetensors")


def assert_same_trees(first, second):
    first, second = weights_of(first), weights_of(second)
    assert (first["columns"] >= 0).any()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def matrix_of(x, y=None, **more):
    words = x.columns.difference(x.select_dtypes("number").columns)
    return xgboost.DMatrix(
        x.astype(dict.fromkeys(words, "category")), y, enable_categorical=True, **more
    )


def boost(x, y, rounds=8, weight=None, obj=None, **settings):
    settings = {"tree_method": "hist", "nthread": 1, **settings}
    return xgboost.train(settings, matrix_of(x, y, weight=weight), rounds, obj=obj)
