"""TFF's executor service and data sets, and ONNX, written from their field numbers alone."""

import sqlite3

import grpc
import numpy as np

DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 9: "<i8"}
EXECUTOR = "/tensorflow_federated.v0.ExecutorGroup/"


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def read_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return number - (number >> 63 << 64), at


def varints(data):
    at = 0
    while at < len(data):
        number, at = read_varint(data, at)
        yield number


class Message:
    def __init__(self, data):
        self.data, self.fields, at = data, {}, 0
        while at < len(data):
            key, at = read_varint(data, at)
            value, at = (8, at) if key & 7 == 1 else read_varint(data, at)
            if key & 7 in (1, 2):
                value, at = data[at : at + value], at + value
            self.fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, number):
        return number in self.fields

    def get(self, number, default=b""):
        return self.fields.get(number, [default])[0]

    def __getitem__(self, number):
        return Message(self.get(number))

    def each(self, number):
        return [Message(data) for data in self.fields.get(number, [])]


def array(values):
    dtype = next(n for n, name in DTYPES.items() if np.dtype(name) == values.dtype)
    shape = field(1, b"".join(map(varint, values.shape))) if values.shape else b""
    return field(1, dtype) + field(2, shape) + field(18, values.tobytes())


def tensor_of(json, kind):
    return np.array(json, object).astype(DTYPES[kind[4].get(1)])


def flatten(json, kind):
    if 4 in kind:
        return [array(tensor_of(json, kind))]
    return [a for x, f in zip(json, kind[2].each(1), strict=True) for a in flatten(x, f[2])]


def placed(members, uri="clients", all_equal=False):
    """Like TFF's runtime, it sends no type for the members."""
    kind = field(1, field(2, field(1, uri))) + field(2, int(all_equal))
    return field(5, field(1, kind) + b"".join(field(2, member) for member in members))


def encode(json, kind):
    """A Value, from the conformance vectors' JSON and a Type."""
    if 4 in kind:
        return field(6, array(tensor_of(json, kind)))
    if 2 in kind:
        parts = zip(json, kind[2].each(1), strict=True)
        return field(3, b"".join(field(1, field(2, encode(x, f[2]))) for x, f in parts))
    if 3 in kind:
        element = kind[3][1]
        flat = (b"".join(field(1, a) for a in flatten(x, element)) for x in json)
        return field(4, field(2, element.data) + b"".join(field(4, each) for each in flat))
    all_equal = kind[7].get(2, 0)
    members = [encode(x, kind[7][3]) for x in ([json] if all_equal else json)]
    return placed(members, kind[7][1][2].get(1), all_equal)


def read_array(message):
    dtype, shape = DTYPES[message.get(1)], list(varints(message[2].get(1)))
    if 18 in message:
        return np.frombuffer(message.get(18), dtype).reshape(shape)
    listed = message[{"<f4": 13, "<f8": 14, "<i4": 6, "<i8": 7, "u1": 8}[dtype]].get(1)
    items = np.frombuffer(listed, dtype) if "f" in dtype else np.array(list(varints(listed)), dtype)
    return items.reshape(shape)


def unflatten(arrays, kind):
    return (
        read_array(next(arrays))
        if 4 in kind
        else [unflatten(arrays, f[2]) for f in kind[2].each(1)]
    )


def decode(value, kind):
    if 4 in kind:
        return read_array(value[6])
    if 2 in kind:
        return [decode(v[2], f[2]) for v, f in zip(value[3].each(1), kind[2].each(1), strict=True)]
    if 3 in kind:
        return [unflatten(iter(e.each(1)), kind[3][1]) for e in value[4].each(4)]
    members = [decode(member, kind[7][3]) for member in value[5].each(2)]
    return members[0] if kind[7].get(2, 0) else members


def channel_to(address, credentials=None):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if credentials is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(
        address, credentials, [*options, ("grpc.ssl_target_name_override", "hansa")]
    )


class Executor:
    def __init__(self, channel, clients):
        self.channel = channel
        self.id = self.ask(
            "GetExecutor", field(1, field(1, field(1, "clients")) + field(2, clients))
        )

    def ask(self, method, request):
        """The reply's first field: an id, or a value."""
        return Message(self.channel.unary_unary(EXECUTOR + method)(request, timeout=60)).get(1)

    def value(self, value):
        return self.ask("CreateValue", field(1, value) + field(2, self.id))

    def function(self, computation):
        return self.value(field(2, computation))

    def call(self, function, argument=None):
        given = field(2, argument) if argument is not None else b""
        return self.ask("CreateCall", field(1, function) + given + field(3, self.id))

    def struct(self, *values):
        return self.ask(
            "CreateStruct", b"".join(field(1, field(2, v)) for v in values) + field(3, self.id)
        )

    def select(self, source, index):
        return self.ask("CreateSelection", field(1, source) + field(3, index) + field(4, self.id))

    def compute(self, value):
        return Message(self.ask("Compute", field(1, value) + field(2, self.id)))

    def dispose(self, *values):
        self.ask("Dispose", b"".join(field(1, v) for v in values) + field(2, self.id))

    def close(self):
        self.ask("DisposeExecutor", field(1, self.id))


def write_sqlite(path, rows):
    """As TFF keeps its data sets. A row is (split, client, {name: (field number, bytes)})."""
    with sqlite3.connect(path) as database:
        database.execute("pragma page_size = 512")
        database.execute("create table examples (split_name, client_id, serialized_example_proto)")
        database.execute("create table client_metadata (client_id, split_name, num_examples)")
        for split, client, features in rows:
            entries = [
                field(1, field(1, key.encode()) + field(2, field(kind, field(1, data))))
                for key, (kind, data) in features.items()
            ]
            database.execute(
                "insert into examples values (?,?,?)", (split, client, field(1, b"".join(entries)))
            )
            database.execute("insert into client_metadata values (?,?,1)", (client, split))


def onnx_model(shape, *steps):
    """A chain of (operator, further inputs, attributes)."""
    graph, last = b"", "x"
    for index, (operator, inputs, attributes) in enumerate(steps):
        node = field(1, last) + field(2, last := f"h{index}") + field(4, operator)
        for place, given in enumerate(inputs):
            array = given if isinstance(given, np.ndarray) else np.full(given, 0.1, "f")
            name = f"{index}.{place}"
            tensor = b"".join(field(1, size) for size in array.shape) + field(8, name)
            graph += field(
                5, tensor + field(2, 1 if array.dtype == "f" else 7) + field(9, array.tobytes())
            )
            node += field(1, name)
        for name, value in attributes.items():
            many = isinstance(value, list)
            body = b"".join(field(8, each) for each in value) if many else field(3, value)
            node += field(5, field(1, name) + body + field(20, 7 if many else 2))
        graph += field(1, node)
    sizes = b"".join(field(1, field(1, size)) for size in [1, *shape])
    graph += field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, sizes))))
    return field(7, graph + field(12, field(1, last)))
