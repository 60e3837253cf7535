"""Other tests hold this machine's kernels to their oracles. The narrower ones must agree."""

import json
import os

import numpy as np
import pytest
from conftest import run, save_arrays, write_table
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


@pytest.mark.parametrize("limit", ["avx2", "portable"])
def test_a_fit_is_least_squares(limit, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 12)).round(4)
    table = write_table(tmp_path / "table.csv", **{f"x{i}": x[:, i] for i in range(12)})
    narrow = os.environ | {"HANSA_INSTRUCTIONS": limit}
    fit = json.loads(run("fit", "glm", table, "--formula=x0 ~ .", "--json", env=narrow).stdout)
    expected = np.linalg.lstsq(np.c_[np.ones(300), x[:, 1:]], x[:, 0])[0]
    np.testing.assert_allclose([x["estimate"] for x in fit["coefficients"]], expected, atol=1e-9)
