"""Operations whose meaning and whose compiled form are separate code, against NumPy."""

import json

import numpy as np
import pytest
from conftest import last


@pytest.fixture(params=["compiled", "reference"])
def result(request, tmp_path):
    def run_main(source, argument):
        (path := tmp_path / "main.hansa").write_text(source)
        words = [f"--arg={json.dumps(argument)}", f"--executor={request.param}"]
        return last("run", path, *words)["result"]

    return run_main


def test_federated_reduce_folds_in_order(result):
    source = """pub fn main(digits: {int32}@CLIENTS) {
      federated_reduce(digits, 9, fn(number, digit) { 10 * number + digit }) }"""
    assert result(source, [1, 2, 3]) == 9123


def test_a_custom_gradient_keeps_its_value(result):
    source = """fn rounded(x) { custom_gradient(round(x), x, fn(slope) { 3.0 * slope }) }
      pub fn main(x: float32) { (rounded(x), grad(fn(x) { rounded(x) * rounded(x) })(x)) }"""
    assert result(source, 1.75) == [2, 3 * 2 * 2]


def test_a_gradient_reaches_what_a_mapped_function_captures(result):
    source = """pub fn main(w: float32, xs: float32*) {
      grad(fn(w) { sequence_sum(sequence_map(fn(x) { w * w * x }, xs)) })(w) }"""
    assert result(source, [3, [1, 2, 4]]) == 2 * 3 * 7


def test_a_convolution_of_single_pixels_is_a_product(result):
    source = """pub fn main(x: float32[2,3,3,4], w: float32[1,1,4,5], b: float32[5]) {
      let layer = fn(x, w) { relu(conv2d(x, w) + b) }
      (layer(x, w), x - 0.5 * grad(fn(x) { reduce_sum(layer(x, w)) })(x),
       w - 0.5 * grad(fn(w) { reduce_sum(layer(x, w)) })(w)) }"""
    random = np.random.default_rng(0)
    x, w, b = (random.normal(size=size) for size in ((2, 3, 3, 4), (1, 1, 4, 5), 5))
    out = np.maximum(x @ w[0, 0] + b, 0)
    slopes = (out > 0) @ w[0, 0].T, np.einsum("nhwi,nhwo->io", x, out > 0)
    found = result(source, [x.tolist(), w.tolist(), b.tolist()])
    for each, expected in zip(found, (out, x - slopes[0] / 2, w - slopes[1] / 2), strict=True):
        np.testing.assert_allclose(each, expected, atol=1e-4)


def test_fields_are_zipped_inside_a_struct_that_is_passed_on(result):
    source = """fn added(given: <pair=<int32,int32>@SERVER,more=int32@SERVER>) {
        federated_map(fn(p, more) { 100 * p[0] + 10 * p[1] + more }, (given.pair, given.more)) }
      pub fn main(a: int32@SERVER, b: int32@SERVER) { added((pair = (a, b), more = a)) }"""
    assert result(source, [1, 2]) == 121
