"""Holds Hansa's boosted trees against XGBoost's `hist` on the pooled rows, on real tables."""

import importlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import log_loss, mean_squared_error

from real_tables import TABLES, RealTable

xgboost = importlib.import_module("xgboost")

ROUNDS = 50


def uneven_clients(labels: pd.Series, count: int) -> NDArray[np.int64]:
    """The largest has nearly a third of the rows, and each its own part of the labels' range."""
    places = labels.rank(method="first", pct=True).to_numpy() ** 3
    return np.asarray(np.minimum(places * count, count - 1), np.int64)


def train(
    hansa: Path, table: RealTable, frame: pd.DataFrame, test: pd.DataFrame
) -> tuple[float, bytes]:
    """The test loss, and the model's file."""
    features = test.drop(columns=table.label)
    numbers = list(features.select_dtypes("number"))
    words = [name for name in features if name not in numbers]
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        command = [str(hansa.resolve()), "train", "train.csv", "--test=test.csv", "--out=run"]
        command += ["--model=trees", f"--rounds={ROUNDS}", "--client-column=client", "--json"]
        command += ["--label", table.label, "--features", ",".join(features)]
        command += ["--task", "classification" if table.has_classes else "regression"]
        command += ["--categorical", ",".join(words)] if words else []
        end = json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])
        loss = end["test_loss"] if table.has_classes else end["test_rmse"] ** 2
        return loss, Path(folder, "run/model.safetensors").read_bytes()


def peer_loss(table: RealTable, frame: pd.DataFrame, is_test: NDArray[np.bool_]) -> float:
    x, y = frame.drop(columns=table.label), frame[table.label]
    x = x.astype({name: "category" for name in x if name not in x.select_dtypes("number")})
    settings = {"n_estimators": ROUNDS, "tree_method": "hist", "enable_categorical": True}
    if not table.has_classes:
        model = xgboost.XGBRegressor(**settings).fit(x[~is_test], y[~is_test])
        return float(mean_squared_error(y[is_test], model.predict(x[is_test])))
    y = y.astype("category").cat.codes
    model = xgboost.XGBClassifier(**settings).fit(x[~is_test], y[~is_test])
    return float(log_loss(y[is_test], model.predict_proba(x[is_test])))


def rows_of_page(hansa: Path) -> Iterator[list[str]]:
    yield ["Table", "Classes", "Categories", "Gaps", "Hansa", "XGBoost", "Difference", "Same trees"]
    for table in TABLES:
        frame = table.load().reset_index(drop=True)
        is_test = np.arange(len(frame)) % 5 == 4
        rows, test, features = frame[~is_test], frame[is_test], frame.drop(columns=table.label)
        ours, even = train(hansa, table, rows.copy().assign(client=np.arange(len(rows)) % 3), test)
        uneven = rows.copy().assign(client=uneven_clients(rows[table.label], 40))
        theirs = peer_loss(table, frame, is_test)
        yield [
            f"`{table.source}`",
            str(frame[table.label].nunique()) if table.has_classes else "",
            str(features.shape[1] - features.select_dtypes("number").shape[1]),
            f"{features.isna().to_numpy().sum():,}",
            *(f"{loss:,.0f}" if loss >= 1e4 else f"{loss:.4g}" for loss in (ours, theirs)),
            f"{100 * (ours / theirs - 1):+.1f}%".replace("-0.0", "+0.0"),
            "yes" if train(hansa, table, uneven, test)[1] == even else "no",
        ]
