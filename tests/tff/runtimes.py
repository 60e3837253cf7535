"""Runs the same thing on TFF's own runtime and on Hansa, and compares what comes back."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

import hansa

Dataset = tf.data.Dataset


def inside(context):
    return tff.framework.get_context_stack().install(context)


def on_hansa(**options):
    return inside(hansa.tff.create_context(**options))


@functools.cache
def _their_context():
    return tff.backends.native.create_sync_local_cpp_execution_context()


def on_tff():
    return inside(_their_context())


def at_clients(member):
    return tff.FederatedType(member, tff.CLIENTS)


def assert_same(ours, theirs, tolerance=1e-6):
    """Containers, their order, dtypes and shapes all count. So do a data set's first elements."""
    if isinstance(theirs, Dataset):
        assert isinstance(ours, Dataset)
        assert str(ours.element_spec) == str(theirs.element_spec)
        ours, theirs = (list(each.take(100).as_numpy_iterator()) for each in (ours, theirs))
    if tf.nest.is_nested(theirs):
        assert type(ours) is type(theirs)
        if isinstance(theirs, dict):
            assert list(ours) == list(theirs)
        parts = (tf.__internal__.nest.flatten_up_to(_top(x), x) for x in (ours, theirs))
        for our_part, their_part in zip(*parts, strict=True):
            assert_same(our_part, their_part, tolerance)
        return
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    if theirs.dtype.kind in "SUO":
        assert ours.tolist() == theirs.tolist()
        return
    assert ours.dtype == theirs.dtype
    is_exact = theirs.dtype.kind != "f"
    np.testing.assert_allclose(ours, theirs, *[0 if is_exact else tolerance] * 2)


def _top(value):
    """The container alone, with a leaf in place of each part."""
    return tf.__internal__.nest.get_traverse_shallow_structure(lambda x: x is value, value)


def assert_agree(action, tolerance=1e-6):
    with on_tff():
        expected = action()
    with on_hansa():
        found = action()
    assert_same(found, expected, tolerance)
    return found


def raised_by(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.value
