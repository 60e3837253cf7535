"""Other tests hold this machine's kernels to their oracles. The narrower ones must agree."""

import os

import numpy as np
import pytest
from conftest import run, save_arrays
from safetensors.numpy import load_file

PRIVATE = "--privacy-unit=example --noise-multiplier=1 --noise-seed=1 --steps=2"


@pytest.mark.parametrize(
    "flags",
    [
        "--model=trees --set=depth=2",
        "--model=linear",
        f"--model=mlp:37 {PRIVATE}",
        "--model=mlp:37 --aggregator=clip,mean --batch-size=1",
        "--model=mlp:37 --noise-multiplier=1 --noise-seed=1",
    ],
)
def test_a_model_is_the_same_but_for_rounding(flags, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 19)).astype("f")
    y = (x[:, 0] + x[:, 1] + random.normal(size=150) > 0).astype(int)
    data = save_arrays(tmp_path / "data", x=x, y=y, client=np.arange(150) % 3)

    def trained(**limit):
        out = tmp_path / str(limit.get("HANSA_INSTRUCTIONS"))
        run("train", data, *flags.split(), "--rounds=2", "--out", out, env=os.environ | limit)
        return load_file(out / "model.safetensors")

    expected = trained()
    for limit in "avx2", "portable":
        for name, found in trained(HANSA_INSTRUCTIONS=limit).items():
            np.testing.assert_allclose(found, expected[name], 1e-4, 1e-5, err_msg=f"{limit} {name}")
