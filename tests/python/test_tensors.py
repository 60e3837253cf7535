"""Each expression is given NumPy's arrays and then traced ones, and must give the same."""

import numpy as np
import pytest

import hansa

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3, 4, 5)).astype(np.float32)
W = RANDOM.normal(size=(5, 2)).astype(np.float32)

EXPRESSIONS = """
-x + 1; 2 - x; x * x / 3; 1 / x; x // 0.3; x % 0.3; 2**x; abs(x) ** 0.5; x @ w; W.T @ x[0].T
x[0].T @ x[1]; w @ w.T; w.T @ w[:, 0]; x[0, 0] @ x[0].T; x @ x[0].T; np.transpose(w, (0, 1)).T @ w
x[0] @ np.transpose(w, (-2, -1)); x[0] @ np.transpose(w.T, (-1, 0))
X + x; np.float32(2) * x; X < x + 1; (x > 0) & (x <= 1); ~(x >= 0) | (x == x) ^ (x != 1)
np.exp(x); np.log(np.abs(x)); np.sqrt(x * x); np.tanh(x); np.sin(x); np.cos(x); np.square(x)
np.sign(x); np.floor(x); np.ceil(x); np.round(x); np.isfinite(x); np.isnan(x); np.negative(x)
np.minimum(x, 0); np.maximum(x, x[0]); np.where(x > 0, x, 0); np.clip(x, -1, 1); x.clip(None, 0)
x.sum(); x.sum(1); np.sum(x, axis=(0, -1), keepdims=True); (x > 0).sum(0); x.sum(())
x.mean(); np.mean(x, -1); (x > 0).mean(); x.var(0); np.std(x); x.min(1); np.max(x, axis=(0, 1))
(x > 1).any(2); np.all(x > -1, 0); x.argmax(); x.argmax(1); np.argmin(x, -1); x.argmin()
np.sort(x); np.sort(x, 0); np.linalg.norm(x); np.size(x, 1); np.dot(x[0], w); np.dot(w[0], w[1])
x.reshape(-1); x.reshape(6, 10); np.reshape(x, (2, -1)); x.T; np.transpose(x, (1, 0, 2))
np.expand_dims(x, 1); x[:1].squeeze(); np.squeeze(x[:1, :1], -2); np.broadcast_to(w, (2, 5, 2))
np.concatenate([x, x, X], 1); np.stack([w, w + 1], -1); np.take(x, [1, -1], 2); np.take(x, 7)
np.zeros_like(x); np.ones_like(w); x.astype(np.int32) ** 5; x.astype("float64")
x.size * x; x.flatten(); x.ravel(); x[0].dot(w); x.transpose(); x.transpose(1, 0, 2); x.std(ddof=1)
np.linalg.norm(x, axis=1); np.round(x, 1); x.clip(min=0); np.sort(x, axis=None); x.var(1, ddof=1)
np.concatenate([x, w], axis=None); np.logical_and(x.argmax(0), x.argmin(0))
np.logical_not(w.argmax(1))
np.bitwise_and(x.argmax(0), x.argmin(0)); (abs(x) * 50).astype(np.uint8).sum()
x[1]; x[-1, -2]; x[1:]; x[:, 1:-1]; x[..., 2]; x[None, 0, ..., None]; x[::2]; x[:, ::-1]; x[5:]
x[[2, 0]]; x[:, [[0, -1]], 1]; x[x[0, 0].argmax() % 3]; x[np.int64(1)]; sum(row for row in x)
"""


@pytest.mark.parametrize(
    "text", [x.strip() for x in EXPRESSIONS.replace("\n", ";").split(";") if x]
)
def test_numpys_names_and_operators(text):
    function = eval(f"lambda x, w: {text}")
    expected, found = function(X, W), hansa.local_computation(function)(X, W)
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6)


def test_sizes_that_are_known_only_at_run_time():
    @hansa.local_computation("float32[?,4,5]")
    def rows(x):
        return x.reshape(x.shape[0], 20)[-1], x[1:].mean(0), hansa.size(x, 0)

    flat, mean, count = rows(X)
    np.testing.assert_allclose(flat, X[-1].ravel())
    np.testing.assert_allclose(mean, X[1:].mean(0), rtol=1e-6)
    assert count == 3
    trace = hansa.local_computation("float32[?,4,5]")
    assert trace(lambda x: x.reshape(x.shape[0], -1))(X).shape == (3, 20)
    for mistake in lambda x: x.sum() / x.shape[0], lambda x: np.maximum(None, x):
        with pytest.raises(hansa.ProgramError, match=r"hansa\.size"):
            trace(mistake)
    with pytest.raises(hansa.DataError, match="masked"):
        rows(np.ma.masked_less(X, 0))


def test_operations_outside_a_trace_run_at_once():
    logits = X[0]
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(hansa.softmax(logits), expected, rtol=1e-5)
    losses = hansa.softmax_cross_entropy(logits, np.arange(4))
    np.testing.assert_allclose(losses, -np.log(np.diag(expected)), rtol=1e-5)
    assert hansa.one_hot([2, 0], 3).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert (hansa.relu(-1.0), hansa.sigmoid(0.0), hansa.arange(2).tolist()) == (0, 0.5, [0, 1])
    image = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
    assert hansa.max_pool2d(image).ravel().tolist() == [5, 7, 13, 15]
    assert hansa.average_pool2d(image, window=(4, 2)).ravel().tolist() == [6.5, 8.5]
    summed = hansa.conv2d(image, hansa.ones((2, 2, 1, 1)), strides=2)
    assert summed.ravel().tolist() == [10, 18, 42, 50]
    key = hansa.random_fold(hansa.random_key(1), 2)
    assert hansa.random_normal(key, [10000]).std() == pytest.approx(1, abs=0.03)
    assert hansa.random_uniform(key, [10000]).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("np.fft.fft(x)", "np.fft cannot be traced"),
        ("x[[0], [1]]", "one array"),
        ("x[0, :, [1]]", "one array"),
        ("x[x > 0]", "hansa.where"),
        ("x + X.astype(float)", "float64"),
        ("x.squeeze(0)", "size 1"),
        ("float(x[0, 0, 0])", "no value until"),
    ],
)
def test_what_would_differ_from_numpy_is_refused(text, words):
    with pytest.raises(hansa.ProgramError, match=words):
        hansa.local_computation(eval(f"lambda x: {text}"))(X)


@pytest.mark.parametrize("source", "?bhilBHILefdFD")
def test_every_cast_agrees_with_numpy(source):
    x = np.array([0, 1, 100]).astype(source)
    targets = "FD" if x.dtype.kind == "c" else "?bhilBHILefdFD"
    found = hansa.local_computation(lambda x: [x.astype(np.dtype(t)) for t in targets])(x)
    for target, result in zip(targets, found, strict=True):
        np.testing.assert_array_equal(result, x.astype(target), strict=True)
