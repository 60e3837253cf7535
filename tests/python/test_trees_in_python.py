"""model="trees" on frames and arrays, against XGBoost on the pooled rows."""

import pickle

import numpy as np
from forests import boost, make_rows, matrix_of

import hansa

X, SIGNAL = make_rows(600)
NEW = make_rows(100, seed=1)[0]
TREES = {"model": "trees", "rounds": 5, "test_fraction": 0, "progress": False}


def test_a_frame_with_gaps_and_categories_gets_xgboost_s_predictions():
    frame = X.assign(ill=SIGNAL > 0.8, site=np.arange(600) % 3)
    run = hansa.train(frame, client_column="site", label="ill", set={"depth": 3}, **TREES)
    peer = boost(X, frame.ill, 5, objective="binary:logistic", max_depth=3)
    expected = peer.predict(matrix_of(NEW))
    for model in run.model, pickle.loads(pickle.dumps(run.model)):
        np.testing.assert_allclose(model.predict_proba(NEW)[:, 1], expected, atol=1e-4)
    assert run.history[-1]["exchanges"] == 4


def test_arrays_may_have_gaps():
    x, new = (rows[["age", "dose"]] for rows in (X, NEW))
    run = hansa.train(x.to_numpy(), SIGNAL, np.arange(600) % 3, set={"depth": 3}, **TREES)
    expected = boost(x, SIGNAL, 5, max_depth=3).predict(matrix_of(new))
    np.testing.assert_allclose(run.model.predict(new.to_numpy()), expected, atol=1e-4)
