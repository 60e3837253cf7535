"""The PyTorch engine's tensor operations: plainly, under vmap, and on a device with no values."""

import re
from collections import defaultdict
from functools import cache

import pytest
import torch
from conftest import ROOT
from tensor_cases import fixture_cases, native_cases

from hansa._engine.operations import OPERATIONS
from hansa._engine.table import Call, Shape, holder_of

LISTED = re.findall(r"&op_(\w+)", (ROOT / "src/ops/tensor/list.c").read_text())
NAMES = sorted({*LISTED, "secure_input"} - {"grad"})
TOLERANCES = {"float32": 1e-5, "complex64": 1e-5, "float64": 1e-11, "complex128": 1e-11}
OWN_TOLERANCES = {
    ("random_uniform_like", "float32"): 0,
    ("random_uniform_like", "float64"): 0,
    # PyTorch's has nine digits where x is near a large a.
    ("incomplete_gamma", "float64"): 1e-9,
}


@cache
def cases_by_name():
    cases = defaultdict(list)
    for case in *fixture_cases(), *native_cases():
        cases[case.name].append(case)
    return cases


@pytest.fixture(autouse=True)
def no_slow_fallback():
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


def assert_close(found, wanted, case):
    dtype = case.result.dtype
    tolerance = OWN_TOLERANCES.get((case.name, dtype), TOLERANCES.get(dtype, 0))
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), case
    if tolerance == 0:
        is_close = (found == wanted) | (found.isnan() & wanted.isnan())
    else:
        is_close = torch.isclose(found, wanted, tolerance, tolerance, equal_nan=True)
    assert is_close.all(), (case, found)


def in_reverse(tensor):
    """Another client's tensor, with the same elements, so that they stay in range."""
    return tensor.flatten().flip(0).reshape(tensor.shape)


def assert_maps(kernel, case):
    tensors = case.tensors()
    everything = tuple(range(len(tensors)))
    for batched in {everything, *((index,) for index in everything)} - {()}:
        others = [in_reverse(x) if i in batched else x for i, x in enumerate(tensors)]
        # Stacked along their last axis, no client's elements lie together.
        given = [
            torch.stack(pair, -1) if i in batched else pair[0]
            for i, pair in enumerate(zip(tensors, others, strict=True))
        ]
        found = torch.vmap(kernel, tuple(-1 if i in batched else None for i in everything))(*given)
        assert_close(found, torch.stack([kernel(*tensors), kernel(*others)]), case)


def assert_needs_no_values(prepare, case, holder, sizes):
    found = prepare(case.call("meta"))(*(x.to("meta") for x in case.tensors()))
    assert (found.device.type, found.dtype, found.shape) == ("meta", holder, sizes), case


@pytest.mark.parametrize("name", NAMES)
def test_an_operation_gives_hansas_results(name):
    entry = OPERATIONS[name]
    assert cases_by_name()[name]
    for case in cases_by_name()[name]:
        tensors, kernel = case.tensors(), entry.prepare(case.call())
        copies = [x.clone() for x in tensors]
        found = kernel(*tensors)
        if not case.fails:
            assert_close(found, case.result.held, case)
        for tensor, copy in zip(tensors, copies, strict=True):
            assert_close(tensor, copy, case)
        assert_maps(kernel, case)
        sizes = case.result.shape.sizes
        assert_needs_no_values(entry.prepare, case, holder_of(case.result.dtype), sizes)
        if entry.check is None:
            assert not case.fails, case
            continue
        check = entry.check(case.call())
        assert_close(check(*tensors), torch.tensor(not case.fails), case)
        assert_maps(check, case)
        assert_needs_no_values(entry.check, case, torch.bool, ())


@pytest.mark.parametrize("name", [name for name in NAMES if re.match("matmul|conv", name)])
def test_narrow_products_round_float32_to_bfloat16(name):
    prepare = OPERATIONS[name].prepare
    for case in cases_by_name()[name]:
        plain, narrow = prepare(case.call()), prepare(case.call(is_narrow=True))
        found, wanted = narrow(*case.tensors()), plain(*case.tensors())
        if case.result.dtype == "float32":
            assert torch.equal(found, found.bfloat16().float())
            torch.testing.assert_close(found, wanted, rtol=0.02, atol=0.1)
        else:
            assert torch.equal(found, wanted)


def test_arithmetic_on_floats_is_pytorchs_own():
    for name, function in ("add", torch.add), ("subtract", torch.sub), ("multiply", torch.mul):
        for case in cases_by_name()[name]:
            if case.result.held.is_floating_point():
                assert OPERATIONS[name].prepare(case.call()) is function


def test_the_incomplete_beta_function_gives_up_where_it_would_not_settle():
    number, pair = Shape("float64", ()), Shape("float64", (2,))
    kernel = OPERATIONS["incomplete_beta"].prepare(Call((number, number, pair), pair, "cpu"))
    large, x = torch.tensor(1e8).double(), torch.tensor([0.5, 0.6]).double()
    near, far = kernel(large, large, x)
    assert near.isnan() and far == 1
