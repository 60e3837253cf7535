"""Tensors and arrays of the less usual dtypes and shapes."""

import json

import numpy as np
import pytest
from conftest import last, save_arrays, write_schema
from wire import field

WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REAL = ["float16", "bfloat16", "float32", "float64"]
ALL = ["bool", *WHOLE, *REAL, "complex64", "complex128"]


def results(tmp_path, parameter, given, expressions):
    (path := tmp_path / "main.hansa").write_text(
        f"pub fn main(x: {parameter}[{len(given)}]) {{ ({', '.join(expressions)}) }}"
    )
    return last("run", path, f"--arg={json.dumps(given)}")["result"]


def real_parts(numbers):
    assert all(x["imag"] == 0 for x in numbers if isinstance(x, dict))
    return [x["real"] if isinstance(x, dict) else x for x in numbers]


def test_each_dtype_casts_to_each(tmp_path):
    pairs, given = [(a, b) for a in ALL for b in ALL], [0, 1, 7, 100]
    found = results(tmp_path, "int32", given, [f"cast(cast(x, {a}), {b})" for a, b in pairs])
    for pair, numbers in zip(pairs, found, strict=True):
        assert real_parts(numbers) == ([0, 1, 1, 1] if "bool" in pair else given), pair


@pytest.mark.parametrize("dtype", REAL)
def test_floats_are_truncated_and_saturate(dtype, tmp_path):
    given = [-2.5, 2.5, -512, 512, "-inf", "inf"]
    found = results(tmp_path, dtype, given, [f"cast(x, {to})" for to in WHOLE])
    for to, numbers in zip(WHOLE, found, strict=True):
        low, high = np.iinfo(to).min, np.iinfo(to).max
        assert numbers == [min(max(x, low), high) for x in (-2, 2, -512, 512, low, high)], to


def test_whole_numbers_wrap_when_they_are_cast_or_summed(tmp_path):
    given = [100, 100, -3, 70000, 2**40 + 5]
    found = results(tmp_path, "int64", given, [f"cumulative_sum(cast(x, {to}))" for to in WHOLE])
    assert found == [np.array(given).astype(to).cumsum(dtype=to).tolist() for to in WHOLE]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint64"])
def test_clients_are_named_by_whole_numbers_of_any_width(dtype, toy, tmp_path):
    """Those of 64 bits are too close together for a float64."""
    ids = np.iinfo(dtype).max - toy.owner.astype(dtype)
    (cohorts := tmp_path / "cohorts.txt").write_text(f"{np.iinfo(dtype).max - 3}\n")
    flags = ["--algorithm=fedavg", "--rounds=1", "--test-fraction=0", "--cohorts", cohorts]
    assert last("train", save_arrays(toy.folder, client=ids), *flags)["examples"] == toy.sizes[3]


def test_tffs_generic_zero_has_its_declared_type(tmp_path):
    three_ints = field(4, field(1, 3) + field(2, bytes([3])))
    (path := tmp_path / "zero.pb").write_bytes(
        field(1, three_ints) + field(3, field(1, "generic_zero"))
    )
    assert last("run", path)["result"] == [0, 0, 0]


def test_an_array_of_several_labels_takes_one_pair_of_bounds(toy, tmp_path):
    """A schema centres a number between its bounds, and divides by a quarter of their distance."""
    data = save_arrays(toy.folder, y=toy.x[:, :2])
    schema = write_schema(tmp_path / "schema.json", label=(-4, 8))
    flags = ["--task=multi-regression", "--noise-multiplier=1", "--rounds=1"]
    last("train", data, *schema, *flags, "--out", tmp_path / "run")
    labels = json.loads((tmp_path / "run/run.json").read_text())["data"]["labels"]
    assert [(label["mean"], label["scale"]) for label in labels] == [(2, 3)] * 2
