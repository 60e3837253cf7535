"""Custom placements, against plain Python on nested lists."""

import copy
import pickle

import numpy as np
import pytest

import hansa
from hansa import forms

REGIONS = hansa.Placement("REGIONS")
HOSPITALS = hansa.Placement("HOSPITALS", inside=REGIONS)
DEVICES = hansa.Placement("DEVICES", inside=HOSPITALS)
STACKS = [
    {},
    {"stack": "reference"},
    {"stack": "layered"},
    {"stack": "layered", "max_fanout": 2, "caching": True},
    {"max_fanout": 2, "subrounds": 2, "clients_per_thread": 1},
]


def each(function, depth, *lists):
    """Calls the function on what lies that many levels down in lists of one nesting."""
    if depth == 0:
        return function(*lists)
    return [each(function, depth - 1, *items) for items in zip(*lists, strict=True)]


def draw_nesting(random, depth):
    if depth == 0:
        return None
    return [draw_nesting(random, depth - 1) for _ in range(random.choice(5, p=[0.1, *[0.225] * 4]))]


def mean(xs, weights):
    total = sum((x * weight for x, weight in zip(xs, weights, strict=True)), np.zeros(2))
    return total / sum(weights) if xs else np.full(2, np.nan)


def every_operation(x, n, offset, base):
    at = x.type_signature.placement
    sent = hansa.federated_broadcast(offset, at), hansa.federated_broadcast(base, at)
    squares = (0, lambda a, b: a + b * b, np.add, np.negative)
    return {
        "sum": hansa.federated_sum(x),
        "mean": hansa.federated_mean(x),
        "weighted": hansa.federated_mean(x, n),
        "min": hansa.federated_min(n),
        "max": hansa.federated_max(n),
        "aggregate": hansa.federated_aggregate(n, *squares),
        "secure": hansa.federated_secure_sum(n, 9),
        "bitwidth": hansa.federated_secure_sum_bitwidth(n, 4),
        "modular": hansa.federated_secure_modular_sum(n, 7),
        "collect": hansa.federated_collect(n),
        "value": hansa.federated_sum(hansa.federated_value(3, at)),
        "eval": hansa.federated_eval(lambda: 5, at),
        "map": hansa.federated_map(lambda n, offset, base: n + offset * base, (n, *sent)),
    }


def by_hand(depth, x, n, offset, base):
    def groups(function, *lists):
        return each(function, depth - 1, *lists)

    def shifted(group, own):
        return each(lambda one: one + own * base, depth - (depth > 1), group)

    return {
        "sum": groups(lambda xs: sum(xs, np.zeros(2)), x),
        "mean": groups(lambda xs: mean(xs, [1] * len(xs)), x),
        "weighted": groups(mean, x, n),
        "min": groups(lambda ns: min(ns, default=2**31 - 1), n),
        "max": groups(lambda ns: max(ns, default=-(2**31)), n),
        "aggregate": groups(lambda ns: -sum(one**2 for one in ns), n),
        "secure": groups(sum, n),
        "bitwidth": groups(sum, n),
        "modular": groups(lambda ns: sum(ns) % 7, n),
        "collect": n,
        "value": groups(lambda ns: 3 * len(ns), n),
        "eval": each(lambda _: 5, depth, n),
        "map": each(shifted, min(depth - 1, 1), n, offset),
    }


def assert_same(found, expected, name):
    if isinstance(expected, list):
        assert isinstance(found, list), name
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, name)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", ["DEVICES", "HOSPITALS.DEVICES", "CLIENTS.DEVICES", DEVICES.name])
def test_every_operation_on_every_stack(name):
    random, depth = np.random.default_rng(23), name.count(".") + 1
    outermost = f"{{int32}}@{name.split('.')[0]}" if depth > 1 else "int32@SERVER"
    types = f"{{float64[2]}}@{name}", f"{{int32}}@{name}", outermost, "int32@SERVER"
    traced = hansa.federated_computation(every_operation, *types)
    computations = traced, pickle.loads(pickle.dumps(traced))
    contexts = [hansa.SyncContext(**options) for options in STACKS]
    for case in range(20):
        nesting = draw_nesting(random, depth)
        x = each(lambda _: random.normal(size=2), depth, nesting)
        n = each(lambda _: int(random.integers(1, 10)), depth, nesting)
        offset = each(lambda _: int(random.integers(100)), min(depth - 1, 1), nesting)
        with contexts[case % len(contexts)]:
            found = computations[case % 2](x, n, offset, case)
        for key, expected in by_hand(depth, x, n, offset, case).items():
            assert_same(found[key], expected, key)


@pytest.mark.parametrize("options", STACKS)
def test_placements_side_by_side_have_sizes_of_their_own(options):
    @hansa.federated_computation("{int32}@DEVICES", "{int32}@HOSPITALS", "{int32}@CLIENTS")
    def counts(_devices, _hospitals, _clients):
        places = hansa.Placement("DEVICES"), hansa.Placement("HOSPITALS"), hansa.CLIENTS
        return [hansa.federated_sum(hansa.federated_value(1, at)) for at in places]

    with hansa.SyncContext(**options):
        for sizes in ([3, 1, 5], [0, 4, 5]):
            assert list(counts(*([0] * size for size in sizes))) == sizes


@pytest.mark.parametrize("options", STACKS)
def test_a_context_gives_the_sizes_that_no_argument_shows(options):
    ones = hansa.federated_computation(lambda: hansa.federated_eval(lambda: 1, DEVICES))
    for given, expected in [
        ({REGIONS: 1, HOSPITALS: 2, DEVICES: 3}, [[[1, 1, 1], [1, 1, 1]]]),
        ({DEVICES: 1, HOSPITALS: [2, 0, 1]}, [[[1], [1]], [], [[1]]]),
        ({DEVICES: np.array([2, 0, 1]), HOSPITALS: (1, 2)}, [[[1, 1]], [[], [1]]]),
        ({HOSPITALS: [], DEVICES: 7}, []),
    ]:
        with hansa.SyncContext(cardinalities=given, **options):
            assert ones() == expected


def test_sizes_that_are_missing_or_disagree():
    total = hansa.federated_computation(hansa.federated_sum, hansa.FederatedType(int, HOSPITALS))
    ones = hansa.federated_computation(lambda: total(hansa.federated_value(1, HOSPITALS)))
    for given, call, message in [
        ({}, ones, "how many participants REGIONS has"),
        ({HOSPITALS: 2}, ones, "how many participants REGIONS has"),
        ({REGIONS: 2}, ones, "how many participants REGIONS.HOSPITALS has"),
        ({REGIONS: 3, HOSPITALS: [1, 2]}, ones, "REGIONS has 3 members, but .* 2"),
        ({REGIONS: 3}, lambda: total([[1], [2]]), "REGIONS has 2 members, but .* 3"),
        ({HOSPITALS: 1}, lambda: total([[1], [2, 3]]), "2 members in REGIONS 1, but .* 1"),
        ({}, lambda: total([1, 2]), "expected a list"),
    ]:
        with hansa.SyncContext(cardinalities=given), pytest.raises(hansa.DataError, match=message):
            call()
    for given in ({REGIONS: -1}, {REGIONS: 1.5}, {REGIONS: [1]}, {hansa.CLIENTS: 2}, {"a": 1}):
        with pytest.raises(hansa.UsageError):
            hansa.SyncContext(cardinalities=given)


def test_a_computation_that_is_passed_in_sees_its_callers_sizes():
    count = hansa.federated_computation(
        lambda: hansa.federated_sum(hansa.federated_value(1, REGIONS))
    )
    call = hansa.federated_computation(lambda f, _: f(), count.type_signature, "{int32}@REGIONS")
    for options in STACKS:
        with hansa.SyncContext(**options):
            assert call(count, [0, 0, 0]) == 3


def test_what_knows_only_the_clients_refuses():
    @hansa.federated_computation("int32@SERVER", "{int32}@CLIENTS")
    def one_round(state, data):
        sent = hansa.federated_broadcast(data, hansa.Placement("CLIENTS.DEVICES"))
        return hansa.federated_sum(hansa.federated_sum(sent)), state

    for form in (forms.MapReduceForm, forms.DistributeAggregateForm, forms.MergeableCompForm):
        with pytest.raises(hansa.ProgramError, match="only CLIENTS and SERVER"):
            form.from_computation(one_round)
    with hansa.SyncContext(sizing=True), pytest.raises(hansa.UsageError, match="custom placement"):
        one_round(0, [1])
    with pytest.raises(hansa.ProgramError, match="in capitals"):
        hansa.federated_computation(hansa.federated_sum, "{int32}@Devices")


def test_a_placement_is_known_by_its_name():
    assert hansa.to_type("{int32}@REGIONS.HOSPITALS").placement is HOSPITALS
    assert str(hansa.FederatedType(int, DEVICES).member) == "int32"
    assert hansa.Placement("CLIENTS") is hansa.Placement.CLIENTS is hansa.CLIENTS
    assert pickle.loads(pickle.dumps(DEVICES)) is copy.deepcopy(DEVICES) is DEVICES
