"""Types, the decorators, the intrinsics and containers."""

import collections
import dataclasses
import pickle
import sys

import numpy as np
import pytest
from conftest import ROOT, last

import hansa

sys.path.insert(0, str(ROOT / "examples/python"))
from fedavg import fedavg

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float

    def squared(self):
        return self.x**2 + self.y**2


def at_clients(member):
    return hansa.FederatedType(member, hansa.CLIENTS)


def at_server(member):
    return hansa.FederatedType(member, hansa.SERVER)


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (np.int64, "int64"),
        (float, "float32"),
        (str, "str"),
        ((np.float32, [None, 3]), "float32[?,3]"),
        ((np.float32, np.int8), "<float32,int8>"),
        (hansa.TensorType(bool, None), "'bool'(shape=None)"),
        ({"a": int, "b": [bool]}, "<a=int32,b=<bool>>"),
        (hansa.StructType([("a", int), (None, bool)]), "<a=int32,bool>"),
        (at_clients(hansa.SequenceType(Point(float, float))), "{<x=float32,y=float32>*}@CLIENTS"),
        (hansa.FederatedType(int, hansa.CLIENTS, all_equal=True), "int32@CLIENTS"),
        (hansa.FunctionType(None, at_server(int)), "( -> int32@SERVER)"),
    ],
)
def test_types_print_as_tffs_do(spec, text):
    assert str(hansa.to_type(spec)) == text
    assert (
        hansa.to_type(text)
        == hansa.to_type(spec)
        == pickle.loads(pickle.dumps(hansa.to_type(spec)))
    )


def test_types_show_their_parts():
    type = hansa.to_type("({<x=float32[?,2]>*}@CLIENTS -> int32@SERVER)")
    assert type.parameter.member.element["x"].shape == (None, 2)
    assert (type.result.placement, type.result.all_equal) == (hansa.SERVER, True)
    assert hansa.to_type("int32[?]").is_assignable_from("int32[3]")
    assert not hansa.to_type("int32[3]").is_assignable_from("int32[?]")


CONTAINERS = {
    "dict": lambda a, b: {"z": a, "a": b},
    "ordered": lambda a, b: collections.OrderedDict(z=a, a=b),
    "tuple": lambda a, b: (a, b),
    "list": lambda a, b: [a, b],
    "namedtuple": Pair,
    "dataclass": Point,
    "nested": lambda a, b: (Point(a, b), {"x": a, "y": b}, [Pair(a, ()), b]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_come_back_as_they_went_in(name):
    make = CONTAINERS[name]
    spec = make(np.float32, np.float32)

    @hansa.federated_computation(at_clients(spec))
    def total(values):
        doubled = hansa.federated_map(lambda x: x + x, values)
        return doubled, hansa.federated_sum(doubled)

    single = np.float32
    expected = [make(single(2), single(4)), make(single(6), single(8))], make(single(8), single(12))
    for computation in total, pickle.loads(pickle.dumps(total)):
        assert repr(computation([make(1, 2), make(3, 4)])) == repr(expected)


def test_a_dataclass_is_itself_while_it_is_traced():
    @hansa.local_computation(Point(float, float))
    def stretch(point):
        assert isinstance(point, Point)
        return dataclasses.replace(point, x=point.squared())

    assert stretch(Point(3, 4)) == Point(25, 4)
    assert stretch({"y": 4, "x": 3}) == Point(25, 4)


def test_arguments_go_by_position_or_by_name():
    subtract = hansa.local_computation(lambda a, b: a - b, int, int)
    assert str(subtract.type_signature) == "(<a=int32,b=int32> -> int32)"
    assert subtract(5, 3) == subtract(5, b=3) == subtract(b=3, a=5) == subtract((5, 3)) == 2
    assert hansa.deserialize(subtract.serialize())(b=3, a=5) == 2
    with pytest.raises(TypeError, match=r"cannot take \(_, c=_\)"):
        subtract(5, c=3)
    with pytest.raises(TypeError, match=r"has 2 parameter\(s\), but is given 1 type"):
        hansa.local_computation(lambda a, b: a, int)


def test_a_function_without_types_is_traced_for_each():
    traced = []

    @hansa.local_computation
    def double(x):
        traced.append(str(x.type_signature))
        return x + x

    assert (double(2), double(3), double(1.5)) == (4, 6, 3)
    assert double(np.ones(2)).tolist() == [2, 2]
    assert traced == ["int32", "float32", "float64[2]"]
    mapped = hansa.federated_computation(lambda x: hansa.federated_map(double, x), at_clients(int))
    assert mapped([1, 2]) == [2, 4]


def test_a_local_computation_refuses_placements():
    with pytest.raises(TypeError, match=r"parameter cannot have a placement.*\{int32\}@CLIENTS"):
        hansa.local_computation(lambda x: x, {"deep": at_clients(int)})
    with pytest.raises(TypeError, match="result cannot have a placement"):
        hansa.local_computation(lambda x: hansa.federated_value(x, hansa.SERVER), int)
    generic = hansa.local_computation(lambda x: x)
    with pytest.raises(TypeError, match="parameter cannot have a placement"):
        hansa.federated_computation(lambda x: generic(x), at_clients(int))


@pytest.mark.parametrize("use", [hansa.exp, lambda state: state.rate])
def test_a_local_function_cannot_reach_a_value_at_the_server(use):
    with pytest.raises(hansa.ProgramError, match="broadcast it first"):

        @hansa.federated_computation("<rate=float32>@SERVER", "{float32}@CLIENTS")
        def reach(state, values):
            return hansa.federated_map(lambda _: use(state), values)


def test_an_inner_computation_may_use_outer_values_and_may_outlive_the_trace():
    kept = []

    @hansa.federated_computation(int, at_clients(int))
    def shift(amount, values):
        kept.append(hansa.local_computation(lambda x: 10 * x, int))
        add = hansa.local_computation(lambda x: kept[0](x) + amount, int)
        kept.append(amount)
        return hansa.federated_map(add, values)

    assert shift(1, [1, 2]) == [11, 21]
    assert kept[0](4) == 40
    with pytest.raises(TypeError, match="belongs to another computation"):
        hansa.local_computation(lambda x: x + kept[1], int)


def test_every_intrinsic():
    @hansa.federated_computation(at_clients(int), at_server((np.int32, [4])))
    def all_of(values, table):
        keys = hansa.federated_map(lambda x: hansa.stack([x % 4, 0]), values)
        limit = hansa.federated_value(4, hansa.SERVER)
        floats = hansa.federated_map(lambda x: x.astype(float), values)
        return [
            hansa.federated_sum(values),
            hansa.federated_min(values),
            hansa.federated_max(values),
            hansa.federated_mean(floats),
            hansa.federated_mean(floats, weight=floats),
            hansa.federated_aggregate(values, 1, np.multiply, np.multiply, np.negative),
            hansa.federated_secure_sum(values, 9),
            hansa.federated_secure_sum_bitwidth(values, 4),
            hansa.federated_secure_modular_sum(values, 5),
            hansa.federated_select(keys, limit, table, lambda table, key: table[key]),
            hansa.federated_secure_select(keys, limit, table, lambda table, key: -table[key]),
            hansa.federated_map(hansa.sequence_sum, hansa.federated_collect(values)),
            hansa.federated_reduce(values, 0, lambda digits, x: 10 * digits + x),
            hansa.federated_eval(lambda: 7, hansa.CLIENTS),
            hansa.federated_zip({"a": values, "b": hansa.federated_broadcast(limit)}),
        ]

    assert all_of([2, 6], [10, 11, 12, 13]) == [
        *(8, 2, 6, 4, 5, -12, 8, 8, 3),
        [[12, 10], [12, 10]],
        [[-12, -10], [-12, -10]],
        *(8, 26, [7, 7], [{"a": 2, "b": 4}, {"a": 6, "b": 4}]),
    ]


def test_sequences_and_control():
    @hansa.local_computation(hansa.SequenceType(int))
    def flow(numbers):
        squares = hansa.sequence_map(np.square, numbers)
        total, running = hansa.sequence_scan(squares, 0, lambda sum, x: (sum + x, sum + x))
        power = hansa.while_loop(1, lambda x: x < total, lambda x: 2 * x)
        return running, power, hansa.if_else(total > 10, lambda: "big", lambda: "small")

    assert flow(range(4)) == ([0, 1, 5, 14], 16, "big")
    assert flow([]) == ([], 1, "small")


def test_gradients():
    def loss(point, scale=1.0):
        return scale * point.x**2 * hansa.sin(point.y)

    gradient = hansa.grad(loss)(Point(3.0, 0.5), scale=2.0)
    np.testing.assert_allclose([gradient.x, gradient.y], [12 * np.sin(0.5), 18 * np.cos(0.5)], 1e-6)
    assert hansa.grad(hansa.grad(lambda x: x**3))(2.0) == 12
    assert hansa.value_and_grad(lambda x: (x * x, {"x": x}))(3.0) == ((9, {"x": 3}), 6)


def test_mistakes_point_at_the_python_line():
    with pytest.raises(hansa.ProgramError, match=r"test_tracing.py:\d+(?s:.*)federated_sum\(x\)"):
        hansa.federated_computation(lambda x: hansa.federated_sum(x), at_server(int))
    with pytest.raises(hansa.ProgramError, match=r"hansa\.where"):
        hansa.local_computation(lambda x: 1 if x > 0 else 2, int)
    with pytest.raises(AttributeError, match="no field 'z'; it has x, y"):
        hansa.federated_computation(lambda p: p.z, at_server(Point(int, int)))
    pick = hansa.local_computation(lambda x, at: x[at], "int32[?]", int)
    with pytest.raises(hansa.RunError, match=r"x\[at\]"):
        pick([1, 2], 2)


def test_an_exception_in_a_callback_keeps_its_traceback():
    def broken(x):
        return {}["missing"]

    with pytest.raises(KeyError) as caught:
        hansa.federated_computation(lambda x: hansa.federated_map(broken, x), at_clients(int))
    assert caught.traceback[-1].name == "broken"


@pytest.mark.parametrize(
    ("type", "value", "words"),
    [
        ("int32", 1.5, "expected int32, but found 1.5"),
        ("int8", 300, "300 does not fit into int8"),
        ("uint8[?]", [-1], "-1 does not fit"),
        ("float32", "1", "expected float32"),
        ("float32", None, "found None"),
        ("str", 3, "expected text"),
        ("float32[2]", [1, 2, 3], r"float32\[3\]"),
        ("float32[?,?]", [[1], [2, 3]], "different lengths"),
        ("{int32}@CLIENTS", 3, "a list with each client's value"),
        ("<a=int32,b=int32>", {"a": 1, "c": 2}, "the fields a, c"),
        ("<a=int32,b=int32>", (1,), "expected 2 fields"),
    ],
)
def test_a_wrong_argument_is_named(type, value, words):
    with pytest.raises(hansa.DataError, match=words):
        hansa.federated_computation(lambda x: x, type)(value)


def test_every_kind_of_tensor_crosses():
    for array in [
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.array([1 + 2j], np.complex64),
        np.array([0.5], np.float16),
        np.zeros((0, 3), bool),
        np.array([["é\0x", ""]], object),
        np.array([2**64 - 1], np.uint64),
    ]:
        found = hansa.local_computation(lambda x: x)(array)
        assert found.shape == array.shape and found.tolist() == array.tolist()


def test_library_functions_take_traced_values_and_python_parts():
    class Doubling:
        def apply(self, weights, statistics, batch, key, training=True):
            assert training is False
            return {"output": batch["x"] * weights, "statistics": statistics}

        def init(self, key):
            raise AssertionError("evaluation makes no weights")

    @hansa.federated_computation(at_server(float), "{<x=float32[?,2],y=int32[?]>*}@CLIENTS")
    def evaluate(weight, data):
        model = hansa.federated_map(lambda w: {"weights": w, "statistics": ()}, weight)
        task = hansa.library.losses.classification(2)
        return hansa.library.evaluation.evaluate(Doubling(), task, model, data)

    scores = evaluate(2, [[{"x": [[1, 0]], "y": [0]}], [{"x": [[1, 0]], "y": [1]}]])
    expected = (np.log1p(np.exp(-2)) + np.log1p(np.exp(2))) / 2
    assert scores == pytest.approx({"loss": expected, "accuracy": 0.5})


def test_settings_and_modules_of_ones_own(tmp_path):
    optimizer = hansa.library.sgd.client

    @hansa.local_computation(float, float, settings={"client_lr": 0.5})
    def step(weight, gradient):
        return optimizer.next(optimizer.init(weight), weight, gradient, 0).weights

    assert step(3, 2) == 2
    own = hansa.library.load("own", source="pub fn twice(f, x) { f(f(x)) }")
    assert hansa.local_computation(lambda x: own.twice(np.square, x), int)(3) == 81
    step.save(tmp_path / "step.pb")
    assert last("run", tmp_path / "step.pb", "--arg", "[3, 2]") == {"result": 2}
    spread = hansa.load(ROOT / "examples/spread.hansa")
    assert spread([[2, 4, 4], [4, 5], [5, 7, 9]])["mean"] == 5


def test_the_short_fedavg_is_the_librarys(toy):
    assert len((ROOT / "examples/python/fedavg.py").read_text().splitlines()) < 40
    options = {"batch_size": 4, "no_shuffle": True, "test_fraction": 0, "progress": False}
    first = hansa.train(toy.folder, rounds=1, **options)
    third = hansa.train(toy.folder, rounds=3, **options)
    weights, one_round = first.model.weights, fedavg(4, 3, 0.1)
    clients = [hansa.Batches({"x": x, "y": y}, 4) for x, y in toy.clients]
    for _ in range(2):
        weights = one_round(weights, clients)
    for name, expected in third.model.weights.items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-6)


def test_a_local_computation_takes_no_function():
    function, increase = "(int32 -> int32)", hansa.local_computation(lambda x: x + 1, int)
    generic = hansa.local_computation(lambda f, x: x)
    for mistake in [
        lambda: hansa.local_computation(lambda f: 1, function),
        lambda: hansa.local_computation(lambda f, x: f(x), function, int),
        lambda: hansa.local_computation(lambda x: 1, {"a": (int, [function])}),
        lambda: hansa.external_function(function, int, result=int)(lambda f, x: x),
        lambda: generic(increase, 1),
        lambda: hansa.federated_computation(lambda x: generic(increase, x), int),
        lambda: hansa.federated_computation(lambda x: generic({"f": np.negative}, x), int),
        lambda: hansa.federated_computation(lambda f: generic(f=f, x=1), function),
    ]:
        with pytest.raises(hansa.ProgramError, match="cannot take a function"):
            mistake()
    assert hansa.federated_computation(lambda f, x: f(x), function, int)(increase, 1) == 2
