"""The native engine's products in bfloat16."""

from pathlib import Path

import numpy as np
import pytest

import hansa

HAS_PRODUCTS = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
OPTIONS = {"rounds": 1, "test_fraction": 0, "no_shuffle": True, "progress": False}


def rounded(x):
    bits = np.asarray(x, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(np.float64)


@pytest.mark.skipif(not HAS_PRODUCTS, reason="this processor has no bfloat16 products")
@pytest.mark.parametrize(("rows", "features", "classes"), [(64, 96, 32), (45, 333, 71)])
def test_a_step_rounds_its_factors_and_nothing_else(rows, features, classes):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2 * classes, features)).astype("f"), np.arange(2 * classes) % classes

    def weights(**more):
        options = {"algorithm": "fedavg", "batch_size": rows, "steps": 1, **OPTIONS, **more}
        run = hansa.train(x, y, np.zeros_like(y), engine="native", **options)
        return run.model.weights["kernel"].astype(np.float64)

    start = weights(client_lr=0)
    logits = rounded(x[:rows]) @ rounded(start).T
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    slopes = (chances - np.eye(classes)[y[:rows]]) / rows
    expected = rounded(slopes).T @ rounded(x[:rows])
    narrow, wide = (
        start - weights(client_lr=1, precision=each) for each in ("bfloat16", "float32")
    )
    assert np.median(np.abs(narrow - expected)) < 1e-7 < 1e-5 < np.median(np.abs(wide - expected))
    np.testing.assert_allclose(narrow, expected, atol=1e-3)


@pytest.mark.skipif(HAS_PRODUCTS, reason="this processor has bfloat16 products")
def test_a_processor_without_them_is_refused():
    with pytest.raises(hansa.UsageError, match="native engine runs on the CPU"):
        hansa.train(np.eye(4), [0, 1, 0, 1], engine="native", precision="bfloat16", **OPTIONS)
