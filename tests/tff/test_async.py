"""hansa.tff.create_async_context, beside TFF's own asynchronous context."""

import asyncio
import collections
import gc
import threading

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from leaves import total
from runtimes import Dataset, assert_same, at_clients, inside

import hansa

add = tff.tensorflow.computation(lambda x, y: x + y, np.int32, np.int32)
add_one = tff.tensorflow.computation(lambda x: x + 1, np.int32)


@tff.federated_computation(at_clients(np.int32))
def summary(numbers):
    more = tff.federated_map(add_one, numbers)
    return collections.OrderedDict(sum=tff.federated_sum(more), each=more)


@pytest.fixture(scope="module")
def theirs():
    return tff.backends.native.create_async_local_cpp_execution_context()


def test_calls_give_and_take_coroutines(theirs):
    async def main():
        call = add_one(1)
        assert asyncio.iscoroutine(call)
        return await asyncio.gather(add_one(call), summary([1]), summary([1, 2, 3]))

    with inside(theirs):
        expected = asyncio.run(main())
    with inside(hansa.tff.create_async_context(max_concurrent_computation_calls=-1)):
        assert_same(asyncio.run(main()), expected)
        assert asyncio.run(add(add_one(1), y=add_one(2))) == 5


def test_calls_overlap():
    barrier, graphs = threading.Barrier(4, timeout=60), []

    @tff.tensorflow.computation
    def meet():
        # TensorFlow keeps a Python function only as long as the graph that it was traced in.
        graphs.append(tf.compat.v1.get_default_graph())
        return tf.numpy_function(lambda: np.int64(barrier.wait()), [], tf.int64)

    gc.collect()

    async def main():
        return await asyncio.gather(*(meet() for _ in range(4)))

    with inside(hansa.tff.create_async_context()):
        assert sorted(asyncio.run(main())) == [0, 1, 2, 3]


def test_a_call_is_cancelled_alone():
    add_up = tff.tensorflow.computation(total, tff.SequenceType(np.int64))

    async def main():
        endless = asyncio.ensure_future(add_up(Dataset.range(3).repeat()))
        assert await add_up(Dataset.range(4)) == 6
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(endless, 0.2)
        return await add_up(Dataset.range(5))

    with inside(hansa.tff.create_async_context()):
        assert asyncio.run(main()) == 10


def test_a_federated_program_runs_on_it(theirs):
    total_of = tff.federated_computation(lambda x: summary(x).sum, at_clients(np.int32))
    more = tff.federated_computation(
        lambda x: tff.federated_map(add_one, x), tff.FederatedType(np.int32, tff.SERVER)
    )

    async def main():
        return await tff.program.materialize_value(more(total_of([1, 2])))

    for context in theirs, hansa.tff.create_async_context():
        with inside(tff.program.NativeFederatedContext(context)):
            assert asyncio.run(main()) == 6


def test_subrounds_run_on_several(theirs):
    total_of = tff.federated_computation(lambda x: summary(x).sum, at_clients(np.int32))
    for contexts in [theirs], [hansa.tff.create_async_context() for _ in range(2)]:
        with inside(tff.backends.native.create_mergeable_comp_execution_context(contexts, 3)):
            assert total_of(list(range(7))) == 28
