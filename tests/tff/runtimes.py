"""Runs the same thing on TFF's own runtime and on Hansa, and compares what comes back."""

import collections
import functools

import attrs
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
        assert _with_dicts(ours.element_spec) == _with_dicts(theirs.element_spec)
        ours, theirs = (_with_dicts(list(x.take(100).as_numpy_iterator())) for x in (ours, theirs))
    if tf.nest.is_nested(theirs):
        assert type(ours) is type(theirs)
        if isinstance(theirs, dict):
            assert list(ours) == list(theirs)
        for our_part, their_part in zip(_parts(ours), _parts(theirs), strict=True):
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


def _with_dicts(value):
    """In a data set that no graph has touched, TFF turns named tuples into dicts."""
    if hasattr(value, "_fields") or isinstance(value, dict):
        items = getattr(value, "_asdict", lambda: value)().items()
        return collections.OrderedDict((name, _with_dicts(item)) for name, item in items)
    return type(value)(map(_with_dicts, value)) if isinstance(value, list | tuple) else value


def _parts(container):
    if attrs.has(type(container)):
        return attrs.astuple(container, recurse=False)
    return container.values() if isinstance(container, dict) else container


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
