"""Interrupts reductions that never end, under caps on memory and time.

Each element has 1 MB. It prints how much the memory grew in each, in MB.
"""

import itertools
import json
import os
import resource
import signal
import threading

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

import hansa

LENGTH, ELEMENTS = 250_000, 1000
ROW = tff.TensorType(np.float32, [LENGTH])
hansa.tff.set_default_context()
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(280)
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def note(index):
    if index == 100:
        peaks.append(peak_mb())
    if index == ELEMENTS:
        threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()
    return np.ones(LENGTH, "f")


def endless():
    rows = tf.data.Dataset.counter().map(lambda i: tf.numpy_function(note, [i], tf.float32))
    return rows.map(lambda row: tf.ensure_shape(row, [LENGTH]))


in_graph = tff.tensorflow.computation(
    lambda rows: rows.reduce(0.0, lambda total, row: total + row[0]), tff.SequenceType(ROW)
)
add = tff.tensorflow.computation(lambda total, row: total + row[0], np.float32, ROW)
double = tff.tensorflow.computation(lambda row: 2 * row, ROW)
by_intrinsics = tff.federated_computation(
    lambda rows: tff.sequence_reduce(tff.sequence_map(double, rows), np.float32(0), add),
    tff.SequenceType(ROW),
)
at_clients = tff.federated_computation(
    lambda data: tff.federated_map(in_graph, data),
    tff.FederatedType(tff.SequenceType(ROW), tff.CLIENTS),
)
quiet = tf.data.Dataset.from_tensors(np.ones(LENGTH, "f")).repeat()
CASES = {
    "a data set in a graph": lambda: in_graph(endless()),
    "a data set by intrinsics": lambda: by_intrinsics(endless()),
    "a generator in a graph": lambda: in_graph(map(note, itertools.count())),
    "a generator by intrinsics": lambda: by_intrinsics(map(note, itertools.count())),
    "at clients": lambda: at_clients([endless(), quiet, quiet]),
}

grown = {}
for name, case in CASES.items():
    peaks = []
    try:
        case()
    except KeyboardInterrupt:
        grown[name] = peak_mb() - peaks[0]
    assert in_graph(quiet.take(3)) == 3
print(json.dumps(grown))
