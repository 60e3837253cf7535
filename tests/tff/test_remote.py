"""TFF's remote client calls a Hansa worker, and Hansa's calls TFF's worker."""

import collections
import contextlib
import json
import signal
import subprocess
from pathlib import Path

import grpc
import numpy as np
import portpicker
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from conftest import HANSA, last, refused, start_python
from leaves import LEAVES, total
from random_programs import Generator
from runtimes import Dataset, assert_same, at_clients, inside, on_tff, raised_by
from tensorflow_federated.proto.v0 import computation_pb2, executor_pb2, executor_pb2_grpc
from tensorflow_federated.python.core.backends.native.compiler import (
    desugar_and_transform_to_native,
)
from test_tff import CLIENTS, PROCESSES

NUMBERS = tff.SequenceType(np.int64)
Code = grpc.StatusCode


@contextlib.contextmanager
def stopping(process):
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)


@pytest.fixture(scope="module")
def ours():
    code = "import hansa; hansa.tff.serve(listen='127.0.0.1:0')"
    with stopping(start_python("-c", code, stderr=subprocess.DEVNULL)) as process:
        yield process.stdout.readline().split()[-1].rstrip(".")
    assert process.returncode == 0


@pytest.fixture(scope="module")
def plain():
    command = [HANSA, "serve", "--json", "--listen", "127.0.0.1:0"]
    with stopping(subprocess.Popen(command, stdout=subprocess.PIPE)) as process:
        yield json.loads(process.stdout.readline())["listening"]


@pytest.fixture(scope="module")
def theirs():
    """It listens on every address, so these tests run with only a loopback network."""
    port = portpicker.pick_unused_port()
    program = Path(tff.__file__).parent / "data/worker_binary"
    with stopping(subprocess.Popen([program, f"--port={port}"])):
        grpc.channel_ready_future(grpc.insecure_channel(f"127.0.0.1:{port}")).result(60)
        yield f"127.0.0.1:{port}"


def client(address, compiler=desugar_and_transform_to_native, **options):
    stub = tff.framework.RemoteExecutorGrpcStub(grpc.insecure_channel(address))

    def connect(cardinalities):
        executor = tff.framework.RemoteExecutor(stub, **options)
        executor.set_cardinalities({tff.CLIENTS: 0, **cardinalities})
        return executor

    factory = tff.framework.ResourceManagingExecutorFactory(connect)
    return inside(tff.framework.SyncExecutionContext(factory, compiler))


def assert_served(address, action, tolerance=1e-6):
    with on_tff():
        expected = action()
    with client(address):
        assert_same(action(), expected, tolerance)


@pytest.mark.parametrize("name", LEAVES)
def test_leaves(ours, name):
    leaf = tff.tensorflow.computation(LEAVES[name], NUMBERS)
    assert_served(ours, lambda: leaf(Dataset.range(7)))


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_random_programs(ours, seed):
    program, arguments = Generator(seed, for_tff=True).program()
    with on_tff():
        expected = program(*arguments)
    program, arguments = Generator(seed).program()
    options = [{}, {"compiler": None}, {"stream_structs": True}][seed % 3]
    with client(ours, **options):
        assert_same(program(*arguments), expected)


def test_training(ours):
    process = PROCESSES["momentum, adam and robust"]()
    assert_served(ours, lambda: process.next(process.initialize(), CLIENTS).metrics, 1e-5)


def test_sequences_that_the_worker_makes(ours):
    row = collections.namedtuple("Row", "weight age")
    gather = tff.tensorflow.computation(
        lambda table, key: collections.OrderedDict(weight=table[key], age=key),
        tff.TensorType(np.int32, [3]),
        np.int32,
    )
    endless = tff.tensorflow.computation(lambda: Dataset.counter().map(lambda x: row(x, -x)))

    @tff.federated_computation(at_clients(tff.TensorType(np.int32, [2])))
    def select(keys):
        most, table = (tff.federated_value(x, tff.SERVER) for x in (2, np.int32([70, 80, 90])))
        return tff.federated_select(keys, most, table, gather)

    assert_served(ours, endless)
    with client(ours):
        (chosen,) = select([[2, 0]])
    assert [dict(x) for x in chosen] == [{"weight": 90, "age": 2}, {"weight": 70, "age": 0}]


def test_a_mapped_sequence_leaves_only_if_it_ends(ours):
    double = tff.tensorflow.computation(lambda x: 2 * x, np.int64)
    doubled = tff.federated_computation(lambda x: tff.sequence_map(double, x), NUMBERS)
    with client(ours):
        assert list(doubled(Dataset.range(5).filter(lambda x: x > 2))) == [6, 8]
        assert "cannot leave" in raised_by(lambda: doubled(Dataset.counter())).details()


def test_a_graphs_error_comes_back(ours, theirs):
    check = tff.tensorflow.computation(lambda x: tf.debugging.check_numerics(x, "odd"), np.float32)
    for address in theirs, ours:
        with client(address):
            error = raised_by(lambda: check(np.nan))
            assert error.code() == Code.INTERNAL and "odd" in error.details()
            assert check(1.0) == 1


def test_a_worker_without_tensorflow_says_what_to_start(plain):
    add_up = tff.tensorflow.computation(total, NUMBERS)
    mean = tff.federated_computation(lambda x: tff.federated_sum(x), at_clients(np.int32))
    with client(plain, compiler=None):
        assert mean([1, 2]) == 3
        for action in lambda: add_up(Dataset.range(2)), tff.tensorflow.computation(lambda: 1):
            error = raised_by(action)
            assert error.code() == Code.UNIMPLEMENTED and "hansa.tff.serve" in error.details()


class Calls:
    """The service's methods, on one executor with two clients."""

    def __init__(self, address):
        self.stub = executor_pb2_grpc.ExecutorGroupStub(grpc.insecure_channel(address))
        self.id = self.open(clients=2)

    def open(self, **counts):
        cardinalities = [{"placement": {"uri": k}, "cardinality": v} for k, v in counts.items()]
        request = executor_pb2.GetExecutorRequest(cardinalities=cardinalities)
        return self.stub.GetExecutor(request).executor

    def __call__(self, method, **fields):
        request = getattr(executor_pb2, f"{method}Request")(**{"executor": self.id, **fields})
        reply = getattr(self.stub, method)(request, timeout=60)
        return getattr(reply, "value_ref", reply)

    def send(self, thing, type=None):
        return self("CreateValue", value=tff.framework.serialize_value(thing, type)[0])

    def compute(self, method, **fields):
        return self("Compute", value_ref=self(method, **fields))


def intrinsic(uri):
    type = tff.types.serialize_type(tff.FunctionType(np.int32, np.int32))
    return {"computation": computation_pb2.Computation(type=type, intrinsic={"uri": uri})}


INTEGER, GONE = tff.TensorType(np.int32), {"id": "gone"}
add_one = tff.tensorflow.computation(lambda x: x + 1, np.int32)
REQUESTS = {
    "an executor that is gone": lambda x: x("CreateStruct", executor=GONE),
    "disposing of one that is gone": lambda x: x("DisposeExecutor", executor=GONE),
    "disposing of its values": lambda x: x("Dispose", executor=GONE, value_ref=[{"id": "1"}]),
    "a malformed reference": lambda x: x("Compute", value_ref=GONE),
    "a reference to nothing": lambda x: x("Compute", value_ref={"id": "999999"}),
    "a value of no kind": lambda x: x.compute("CreateValue", value={}),
    "an unknown intrinsic": lambda x: x.compute(
        "CreateCall",
        function_ref=x("CreateValue", value=intrinsic("unknown")),
        argument_ref=x.send(1, INTEGER),
    ),
    "too few members": lambda x: x("Compute", value_ref=x.send([1], at_clients(np.int32))),
    "a call of data": lambda x: x.compute("CreateCall", function_ref=x.send(1, INTEGER)),
    "a missing argument": lambda x: x.compute("CreateCall", function_ref=x.send(add_one)),
    "a field of a tensor": lambda x: x.compute("CreateSelection", source_ref=x.send(1, INTEGER)),
    "a field past the last": lambda x: x.compute(
        "CreateSelection", source_ref=x("CreateStruct"), index=1
    ),
    "a field before the first": lambda x: x.compute(
        "CreateSelection", source_ref=x("CreateStruct"), index=-1
    ),
    "a field past the last of a value": lambda x: x.compute(
        "CreateSelection", source_ref=x.send([1], tff.StructType([np.int32])), index=1
    ),
}


def code_of(request, address):
    try:
        request(Calls(address))
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


@pytest.mark.parametrize("name", REQUESTS)
def test_status_codes(ours, theirs, name):
    assert code_of(REQUESTS[name], ours) == code_of(REQUESTS[name], theirs)


def test_hansas_client_calls_either_worker(ours, theirs, tmp_path):
    square = tff.tensorflow.computation(lambda x: x * x, np.float32)

    @tff.federated_computation(at_clients(np.float32))
    def program(numbers):
        squares = tff.federated_map(square, numbers)
        return collections.OrderedDict(mean=tff.federated_mean(squares), each=squares)

    path = tmp_path / "program.pb"
    native = desugar_and_transform_to_native(program)
    path.write_bytes(tff.framework.serialize_computation(native).SerializeToString())
    for address in theirs, ours:
        found = last("run", path, "--arg", "[1, 3]", "--workers", address)["result"]
        assert found == {"mean": 5, "each": [1, 9]}
    assert "hansa.tff.serve" in refused("run", path, "--arg", "[1, 3]")


def test_hansas_client_sends_and_gets_elements(ours, tmp_path):
    path = tmp_path / "program.pb"
    program = tff.tensorflow.computation(lambda x: x.batch(2), NUMBERS)
    path.write_bytes(tff.framework.serialize_computation(program).SerializeToString())
    assert last("run", path, "--arg", "[1, 2, 3]", "--workers", ours)["result"] == [[1, 2], [3]]
