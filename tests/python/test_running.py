"""Contexts, external functions, memory, the GIL and signals."""

import asyncio
import gc
import signal
import threading
import weakref

import numpy as np
import pytest
from conftest import run_python, start_python

import hansa

total = hansa.federated_computation(lambda x: hansa.federated_sum(x), "{int32}@CLIENTS")
endless = hansa.local_computation(lambda x: hansa.while_loop(x, lambda x: x == x, np.negative), int)


def mapping(function, member=int):
    clients = hansa.FederatedType(member, hansa.CLIENTS)
    return hansa.federated_computation(lambda x: hansa.federated_map(function, x), clients)


def test_contexts_nest_and_take_their_options():
    count = hansa.federated_computation(lambda: total(hansa.federated_value(1, hansa.CLIENTS)))
    with hansa.SyncContext(default_num_clients=3, stack="layered", max_fanout=2):
        with hansa.SyncContext(num_clients=5, sizing=True) as sized:
            assert count() == 5
            with pytest.raises(hansa.DataError, match="num_clients is 5"):
                total([1])
        assert count() == 3
    assert count() == 0
    assert sized.sizes()["aggregate_bits"] == 5 * 32
    with pytest.raises(hansa.UsageError, match="not 'quick'"):
        hansa.SyncContext(stack="quick")


def test_async_calls_overlap_chain_and_cancel():
    meeting = threading.Barrier(2, timeout=60)

    @hansa.external_function(int, result=int, concurrent=True)
    def meet(x):
        meeting.wait()
        return x + 1

    async def main():
        with hansa.AsyncContext():
            assert await asyncio.gather(meet(1), meet(total([2, 3]))) == [2, 6]
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(endless(1), 0.05)

    asyncio.run(main())


def test_an_external_function_takes_and_gives_containers():
    @hansa.external_function({"rows": "float64[?,2]"}, str, result=(np.float64, str))
    def describe(data, name):
        return np.linalg.svd(data["rows"])[1][0], name.upper()

    clients = mapping(describe, describe.type_signature.parameter)
    assert clients([({"rows": [[3, 0], [0, 1]]}, "é"), ({"rows": [[0, 2]]}, "")]) == [
        (3, "É"),
        (2, ""),
    ]
    assert hansa.deserialize(clients.serialize())([([[[0, 5]]], "a")]) == [(5, "A")]


def test_an_externals_exception_comes_back_with_its_traceback():
    @hansa.external_function(int, result=float)
    def invert(x):
        return 1 / int(x)

    with pytest.raises(ZeroDivisionError) as caught:
        mapping(invert)([1, 0, 2, 0])
    assert caught.traceback[-1].name == "invert"
    assert mapping(invert)([4]) == [0.25]
    with pytest.raises(hansa.DataError, match="expected int32, but found 'x'"):
        hansa.external_function(result=int)(lambda: "x")()
    with pytest.raises(hansa.ProgramError, match="external"):
        hansa.grad(hansa.external_function(float, result=float)(np.sin))(1.0)


def test_a_passing_failure_is_tried_again():
    attempts = []

    @hansa.external_function(result=int)
    def flaky():
        attempts.append(1)
        if len(attempts) < 3:
            raise hansa.UnavailableError("not yet")
        return len(attempts)

    assert flaky() == 3


def test_an_external_runs_for_one_client_at_a_time_and_may_reuse_its_buffer():
    buffer = np.zeros(10000, np.int32)

    @hansa.external_function(int, result="int32[10000]")
    def fill(x):
        buffer[:] = x
        threading.Event().wait(0.001)
        return buffer

    assert [set(each) for each in mapping(fill)(range(20))] == [{i} for i in range(20)]


def test_large_arrays_cross_in_place_and_never_change():
    array = np.ones(100000, np.float32)
    address = array.ctypes.data

    @hansa.external_function("float32[?]", result=(bool, bool))
    def look(x):
        return x.ctypes.data == address, x.flags.writeable

    assert look(array) == (True, False)
    same, stepped = hansa.local_computation(
        lambda x: (x, hansa.while_loop(x, lambda x: x[0] < 3, lambda x: x + 1))
    )(array)
    assert (array == 1).all() and (stepped == 3).all() and not stepped.flags.owndata
    array[:] = 7
    assert (same == 1).all()
    remains = weakref.ref(array)
    del array
    gc.collect()
    assert remains() is None


def test_a_constant_is_copied_when_it_is_traced():
    array = np.ones(100000, np.float32)
    constant = hansa.local_computation(lambda: hansa.sum(array))
    array[:] = 0
    assert constant() == 100000


def test_lazy_clients_and_batches():
    assert total(hansa.LazyClients(1000, lambda index: index)) == 499500
    with pytest.raises(KeyError):
        total(hansa.LazyClients(3, {0: 1, 1: 1}.__getitem__))
    sums = hansa.local_computation(
        lambda batches: hansa.sequence_map(lambda b: b[0] @ b[1], batches)
    )
    assert sums(hansa.Batches((np.arange(5.0), np.ones(5)), 2)) == [1, 5, 4]
    with pytest.raises(hansa.DataError, match=r"\[2, 3\]"):
        hansa.Batches((np.ones(2), np.ones(3)), 2)


RUNS = {
    "a call": "hansa.local_computation(lambda x: hansa.while_loop(x, lambda x: x == x, abs))(1)",
    "training": "hansa.train('synthetic', rounds=10**9, eval_every=0, progress=False)",
    "a long round": "hansa.train('synthetic', epochs=10**6, progress=False)",
}


@pytest.mark.parametrize("name", RUNS)
def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(name):
    script = f"""
import signal, threading, hansa
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, lambda: print("running", flush=True)).start()
try:
    {RUNS[name]}
except KeyboardInterrupt:
    print(hansa.add(1, 2))
"""
    process = start_python("-c", script)
    try:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("3\n", "")
    finally:
        process.kill()


def test_forked_processes_go_on_working_and_exit_quietly():
    script = """
import multiprocessing, time, numpy as np, hansa
double = hansa.external_function("float32[?]", result="float32[?]")(lambda x: 2 * x)
total = hansa.federated_computation(
    lambda x: hansa.federated_sum(hansa.federated_map(lambda x: double(x).sum(), x)),
    "{float32[?]}@CLIENTS")
def work(count):
    return [float(total([np.ones(10000, "f")] * count)) for _ in range(5)][-1]
def train(seed):
    return hansa.train("synthetic", algorithm="fedavg", rounds=1, seed=seed, progress=False)
work(9)
time.sleep(0.2)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [3, 4]), pool.map(train, [1])[0].model.weights["bias"].shape)
kept = hansa.Batches(np.ones((2, 10000), "f"), 1)
hansa.local_computation(lambda x: x)(kept)
"""
    done = run_python("-W", "ignore::DeprecationWarning", "-c", script)
    assert (done.stdout, done.stderr) == ("[60000.0, 80000.0] (10,)\n", "")


def test_a_program_grows_in_proportion_to_a_struct_that_it_takes_apart():
    def saved(count):
        types = tuple((hansa.TensorType(np.float32, [2]),) * count for _ in range(2))
        product = hansa.local_computation(lambda a, b: sum(map(np.multiply, a, b)), *types)
        return product.serialize()

    assert len(saved(400)) < 4.5 * len(saved(100))
    a, b = np.random.default_rng(0).normal(size=(2, 100, 2)).astype(np.float32)
    found = hansa.deserialize(saved(100))(tuple(a), tuple(b))
    np.testing.assert_allclose(found, (a * b).sum(0), rtol=1e-4)
