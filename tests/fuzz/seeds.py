"""Good inputs for each target. The C files beside this one say how an input is laid out."""

import datetime
import gzip
import io
import json
import re
import struct
import sys
import tempfile
import zipfile
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import xlsxwriter

sys.path.insert(0, str(Path(__file__).parents[1]))

from conftest import ROOT, run, save_arrays
from hubs import VERSION
from safetensors.numpy import save_file
from sas import write_catalogue, write_sas
from servers import Network, workers
from wire import Message, encode, field, onnx_model, write_sqlite

RANDOM = np.random.default_rng(0)
CLINIC = "site,x,z,y\n" + "".join(
    f"{'ns'[i % 2]},{i * 0.5},{'abc'[i % 3]},{['ill', 'well'][i // 6]}\n" for i in range(12)
)
SCHEMA = '{"columns": {"x": {"min": 0, "max": 9}, "y": {"levels": ["well", "ill"]}}}'
TRAIN = ["train", "clinic.csv", "--client-column=site", "--label=y", "--rounds=2"]


def parts(*items):
    return b"\n--part--\n".join(item.encode() if isinstance(item, str) else item for item in items)


def vectors(name):
    return list(map(json.loads, (ROOT / f"tests/conformance/{name}.jsonl").open()))


def source():
    yield from (path.read_bytes() for path in (ROOT / "examples").glob("*.hansa"))
    for path in (ROOT / "tests/unit/lang/programs").glob("*.hansa"):
        text = path.read_text()
        hidden = re.sub(r"(?m)^#.*\n|^pub ", "", text)
        entries = re.findall(r"(?m)^pub fn .*\}$|^pub fn .*\{$(?s:.*?)^\}$", text)
        calls = [f"pub fn main() {{ {call} }}" for call in re.findall(r"(?m)^# (.*) => ", text)]
        yield from (each.encode() for each in entries + [hidden + call for call in calls[::3]])
    for line in (ROOT / "tests/fixtures/ops/calls.txt").read_text().splitlines()[1::8]:
        name, *operands, _ = line.split("; ")
        names = "abcdef"[: len(operands)]
        typed = (f"{n}: {o.split()[0]}" for n, o in zip(names, operands, strict=True))
        yield f"pub fn main({', '.join(typed)}) {{ {name}({', '.join(names)}) }}".encode()


def types():
    return (row["type"].encode() for row in vectors("types") if "type" in row)


def protobuf():
    yield from (bytes.fromhex(row["hex"]) for row in vectors("computations")[::2])
    for text in list(source())[::3]:
        Path("seed.hansa").write_bytes(text)
        if run("compile", "seed.hansa", "-o", "seed.pb", status=None).returncode == 0:
            yield Path("seed.pb").read_bytes()


def write_frozen_program():
    tensors = {"w": RANDOM.random((2, 3), "f"), "mask": np.array([True, False, True])}
    save_file(tensors, "base.safetensors")
    Path("frozen.hansa").write_text(
        'let base = parameters("base.safetensors")\n'
        "pub fn main(x: {float32}@CLIENTS) {\n"
        "  federated_sum(federated_map(fn(x) { select(base.mask, x * base.w, 0) }, x))\n}"
    )


def parameters():
    write_frozen_program()
    run("compile", "frozen.hansa", "-o", "frozen.pb")
    sources = ["base.safetensors", "frozen.hansa"], ["frozen.parameters.safetensors", "frozen.pb"]
    for choice, names in enumerate(sources):
        yield bytes([choice]) + parts(*(Path(name).read_bytes() for name in names))


def json_values():
    yield parts("<a=str[?],b=complex64,c=float16[2,?]>*", '[[["\\u00e9"], [1, 2], [["nan"], [1]]]]')
    for row in vectors("computations"):
        if "result" in row:
            yield parts(row["type"].rsplit(" -> ")[-1][:-1], json.dumps(row["result"]))


def formula():
    yield b"\0" + parts("x ~ .", "z=b")
    yield b"\0" + parts("log(x + 1) ~ (z + y)^2 - z:y + offset(sqrt(x) / 2) - 1", "")
    yield b"\0" + parts("x ~ z / I(x^2) + (1 | site)", "")
    yield b"\1" + parts("y ~ `x` * factor(x > 2) + I(z == 'a' | !(x <= .5e1))", "y=well")
    yield b"\1" + parts("cbind(x, 9 - x) ~ 0 + pmax(-x, -3):z", "")
    yield b"\2" + parts('Surv(x, x + 1, y != "well") ~ as.numeric(x) + strata(z, site)', "")
    yield b"\3" + parts("~ abs(x) + exp(floor(x))", "")


def table():
    untidy = "\ufeffExport\r\n\r\n" + CLINIC.replace(",", ";").replace(".", ",").replace(
        "\n", "\r\n"
    )
    quoted = CLINIC.replace("well", '"so, ""well"""').replace("1.5", "NA")
    cells = (
        "site,x,y,dx,w,visit_id\nn,01/02/2024,Yes,038.9,70 kg,1\n"
        's,"Feb 13, 2024 1:05 PM",yes,V58.6,"$1,200",1\n'
        "n,2024-01-31T10:00:00.5+01:00,Na,250.10,1700000000.5,2\n"
    )
    for command in range(16):
        for text in CLINIC.encode(), untidy, quoted, cells, gzip.compress(CLINIC.encode()):
            yield bytes([command]) + parts(text, SCHEMA, "n,s\n")
    yield b"\0" + CLINIC.replace(",", "\t").encode("utf-16")


def workbook():
    for options in {}, {"constant_memory": True, "date_1904": True}:
        with xlsxwriter.Workbook("seed.xlsx", options) as book:
            first, second = book.add_worksheet("Visits"), book.add_worksheet("2024")
            codes = ["dd/mm/yyyy hh:mm", "[h]:mm", "00000", '0.0" kg";[Red]-0']
            formats = [book.add_format({"num_format": code}) for code in codes]
            first.merge_range("B1:D1", "A title_x000D_\r")
            first.write_row("B3", ["site", "x", "y", "when"])
            for row in range(3, 7):
                first.write_row(row, 1, ["ns"[row % 2], row / 4, row > 4])
                first.write(row, 4, 45000.5 + row, formats[row - 3])
            first.merge_range("B8:B9", "w")
            first.write_formula("C9", "=1/0", None, "#DIV/0!")
            first.write_formula("C10", "=SUM(C4:C9)", None, 4.5)
            second.write_rich_string("A1", "a ", book.add_format({"bold": True}), "note")
        yield Path("seed.xlsx").read_bytes()


def sheet():
    names = "worksheets/sheet1.xml worksheets/sheet2.xml sharedStrings.xml styles.xml workbook.xml"
    names = [*(f"xl/{name}" for name in names.split()), "xl/_rels/workbook.xml.rels", "_rels/.rels"]
    for seed in workbook():
        archive = zipfile.ZipFile(io.BytesIO(seed))
        found = [archive.read(name) if name in archive.namelist() else b"" for name in names]
        # Most of what is left out here is never looked at.
        found = [re.sub(rb'<(fonts|fills|borders).*</\1>| xmlns\S*="\S*"', b"", x) for x in found]
        yield from (bytes([choice]) + parts(*found) for choice in range(4))


def clinic():
    frame = pd.read_csv(io.StringIO(CLINIC))
    days = [datetime.date(2024, 2, day) for day in range(1, 13)]
    return frame.assign(age=[99, 40, np.nan] * 4, sex=[1, 2] * 6, day=days, town=["K\u00f6ln"] * 12)


LABELS = {"age": {99: "refused"}, "sex": {1: "female", 2: "male"}}


def records():
    frame = clinic()
    yield (text := frame.to_json(orient="records", lines=True, date_format="iso").encode())
    yield gzip.compress(text)
    yield frame[:3].to_json(orient="records", indent=1, date_format="iso").encode()
    yield b'{"a": {"b": [1e3, null, true]}, "c": "\\ud83d\\n"}\n{"c": -Infinity, "a": NaN}\n'


def stata():
    for version in 8, 12, 13, 15:
        pyreadstat.write_dta(clinic(), "seed", version=version, variable_value_labels=LABELS)
        yield Path("seed").read_bytes()
    clinic().drop(columns="day").to_stata("seed", version=118, convert_strl=["town"], byteorder=">")
    yield Path("seed").read_bytes()


def spss():
    missing = {"age": [{"lo": 90, "hi": 99}], "z": ["c"]}
    for options in {}, {"compress": True}, {"row_compress": True}:
        frame = clinic().assign(long="a" * 300)
        pyreadstat.write_sav(
            frame, "seed", variable_value_labels=LABELS, missing_ranges=missing, **options
        )
        yield Path("seed").read_bytes()
    pyreadstat.write_por(clinic().drop(columns="town"), "seed")
    yield Path("seed").read_bytes()


def sas():
    columns = clinic().assign(day=range(12)).to_dict("list")
    table = write_sas(Path("seed"), columns, {"sex": "SEX", "day": "DATE9", "z": "$Z"}).read_bytes()
    catalogue = write_catalogue(Path("seed"), "SEX", LABELS["sex"])
    yield from (table, parts(table, catalogue.read_bytes()))
    for version in 5, 8:
        pyreadstat.write_xport(clinic(), "seed", file_format_version=version)
        yield Path("seed").read_bytes()


def idx():
    images = struct.pack(">4I", 0x803, 6, 2, 2) + bytes(range(24))
    labels = struct.pack(">2I", 0x801, 6) + bytes([0, 1, 2] * 2)
    yield parts(images, labels)
    yield parts(images, labels, gzip.compress(images), labels)


def saved(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npy():
    x, y = RANDOM.normal(size=(6, 2)), np.arange(6) % 2
    yield parts(*map(saved, [x.astype("f"), y, np.arange(6) // 3]))
    yield parts(*map(saved, [np.asfortranarray(x), y.astype("U"), y.astype("S"), x, y.astype("U")]))
    yield parts(*map(saved, [x.astype(">f2"), x[:, 0], y.astype("?")]))


def leaf():
    for x, y in ([[1, 2.5], [3, 4]], [0, 1]), (["to be", "or no"], [" ", "t"]):
        rows = {user: {"x": x, "y": y} for user in "ab"}
        yield json.dumps({"users": [*rows], "num_samples": [2, 2], "user_data": rows}).encode()


def sqlite():
    numbers = [{"x": (2, struct.pack("<2f", i, 1)), "label": (3, bytes([i % 2]))} for i in range(4)]
    for number, rows in enumerate([numbers, [{"snippets": (1, b"to be")}] * 4]):
        path = Path(f"{number}.sqlite")
        path.unlink(missing_ok=True)
        splits = ["train", "train", "train", "test"]
        write_sqlite(path, zip(splits, "abab", rows, strict=True))
        yield path.read_bytes()


def run_files(*flags):
    names = "run.json checkpoints/round-000002.safetensors checkpoints/memory.bin metrics.csv"
    names += " model.safetensors model.pb ledger.csv task.hansa"
    names += " task/predict.pb task/export.pb task/measure.pb task/score.pb"
    with tempfile.TemporaryDirectory() as folder:
        run(*TRAIN, "--out", folder, *flags)
        paths = [Path(folder, name) for name in names.split()]
        return [path.read_bytes() if path.exists() else b"" for path in paths]


def safetensors():
    yield run_files()[4]


def checkpoint():
    for flags in (
        [],
        ["--algorithm=scaffold"],
        ["--noise-multiplier=2", "--noise-seed=1", "--accountant=rdp"],
    ):
        files = run_files(*flags)
        yield from (bytes([command]) + parts(*files) for command in range(5))
    # With a checksum, no changed tensor would reach the reader of trees.
    files = run_files("--model=trees", "--set=depth=2", "--set=min_weight=0")
    files[4] = files[4].replace(b"hansa_checksum", b"other_checksum")
    yield from (bytes([command]) + parts(*files) for command in range(6))


def onnx():
    dense = ("Gemm", [(2, 4), (2,)], {"transB": 1})
    middles = [
        (name, [], {}) for name in ["Relu", "Gelu", "Dropout", "Softmax", "Squeeze", "Identity"]
    ]
    middles += [("MatMul", [(4, 4)], {}), ("Mul", [(4,)], {}), ("Concat", [], {"axis": 1})]
    middles += [("LayerNormalization", [(4,)] * 2, {}), ("BatchNormalization", [(4,)] * 4, {})]
    middles += [("Reshape", [np.array([-1, 4])], {}), ("Transpose", [], {"perm": [0, 1]})]
    middles += [("Gather", [np.arange(4)], {"axis": 1}), ("Expand", [np.array([1, 4])], {})]
    yield from (b"\0" + onnx_model([4], middle, dense) for middle in middles)
    wide = ("MatMul", [(4, 1024)], {}), ("MatMul", [(1024, 4)], {})
    yield b"\0" + onnx_model([4], *wide, dense)
    first = ("Conv", [(4, 1, 3, 3), (4,)], {"pads": [1] * 4, "strides": [1, 1], "group": 1})
    window = {"kernel_shape": [4, 4], "strides": [2, 2]}
    pools = [("MaxPool", [], window), ("AveragePool", [], window), ("GlobalMaxPool", [], {})]
    for pool in [*pools, ("ReduceMean", [np.array([2, 3])], {})]:
        yield b"\1" + onnx_model([1, 4, 4], first, pool, ("Flatten", [], {}), dense)


METHODS = [
    "GetExecutor",
    "CreateValue",
    "CreateCall",
    "CreateStruct",
    "CreateSelection",
    "Compute",
    "Dispose",
    "DisposeExecutor",
    "Identify",
    "Outline",
    "Keep",
    "Mask",
    "Propose",
    "Provide",
]


def recorded(serve, command):
    """What a coordinator asks of one server, with its executors' ids as the target makes them."""
    with tempfile.TemporaryDirectory() as folder:
        network = Network(Path(folder))
        try:
            proxies = [network.proxy(network.serve(*words)) for words in serve]
            run(*command, *workers(*proxies))
        finally:
            network.close()
    requests = parts(*(bytes([METHODS.index(m)]) + request for m, request, _ in proxies[0].calls))
    for method, _, reply in proxies[0].calls:
        if method == "GetExecutor":
            requests = requests.replace(Message(reply)[1].get(1), b"0" * 32)
    return requests


def worker():
    yield b"\0" + recorded([[]], ["run", ROOT / "examples/spread.hansa", "--arg=[[2, 4], [5]]"])
    write_frozen_program()
    yield b"\0" + recorded([[]], ["run", "frozen.hansa", "--arg=[2, 5]"])
    lease = field(1, "0" * 32)
    for row in vectors("computations")[::2]:
        computation = Message(bytes.fromhex(row["hex"]))
        dtypes = set(re.findall(r"[a-z]+\d+|bool|str", row["type"])) if "result" in row else {"?"}
        if row.get("arg") is not None and dtypes <= {
            "float32",
            "float64",
            "int32",
            "int64",
            "uint8",
        }:
            clients = field(1, field(1, field(1, "clients")) + field(2, row.get("num_clients", 0)))
            values = field(2, computation.data), encode(row["arg"], computation[1][1][1])
            call = field(1, field(1, "1")) + field(2, field(1, "2")) + field(3, lease)
            yield b"\0" + parts(
                b"\0" + clients,
                *(b"\1" + field(1, value) + field(2, lease) for value in values),
                b"\2" + call,
                b"\5" + field(1, field(1, "3")) + field(2, lease),
            )
    commands = (
        ["train", "--rounds=1"],
        ["analyze", "mean", "--column=x", "--group-by=z", "--range=1,4"],
        ["analyze", "histogram", "--column=x", "--range=0,6"],
        ["fit", "glm", "--formula=x ~ z"],
        ["analyze", "histogram", "--column=z", "--group-by=y"],
    )
    for choice, limit in (b"\1", "--min-rows=2"), (b"\2", "--trust-coordinator"):
        sites = [
            ["--data", "clinic.csv", "--label=y", f"--name={name}", limit]
            for name in ("clinic", "other")
        ]
        for command in commands:
            features = ["--features=x"] * (command[0] == "train")
            yield choice + recorded(sites, [*command, *features])
        yield choice + recorded(sites, ["analyze", "mean", "--column=x", "--secure-aggregation"])


def hub_call(number, method, body=b""):
    caller = VERSION + field(2, "north") + field(3, "caller") + field(4, number)
    seconds = b"\x49" + np.float64(9).tobytes()
    return caller + field(6, "ann") + field(7, method) + field(8, body) + seconds


def poll(process, epoch=0):
    return VERSION + b"\x11" + process.to_bytes(8, "little") + field(3, epoch)


def hub():
    """Each part starts with a choice of method, and of caller."""
    enrol = b"\0\0" + VERSION + field(2, "request:north")
    relay = b"\3\2" + hub_call(1, "/hansa.v1.Site/Identify")
    answer = b"\2\1" + VERSION + field(2, "caller") + field(3, 1) + field(6, field(1, "north"))
    yield enrol
    yield parts(enrol, enrol, b"\4\2" + VERSION)
    yield parts(enrol, b"\1\1" + poll(1), relay, b"\1\1" + poll(1, 1), answer, b"\1\1" + poll(2))


def members():
    keys = {name: blake2b(name.encode(), digest_size=32).hexdigest() for name in ("north", "south")}
    sites = (field(1, field(1, name) + field(2, key) + field(3, 1)) for name, key in keys.items())
    return b"".join(sites) + field(2, 1) + field(3, "tag")


def dialling():
    """An invitation, and the hub's replies. Each of those starts with its code."""
    terms = {"format_version": 1, "site": "north", "hub": "127.0.0.1:1", "token": "0" * 64}
    start = json.dumps({**terms, "authority": "authority:hub"}), b"\0" + field(1, "issued:north")
    outline = field(1, 2) + field(3, field(1, "where") + field(2, "x>1"))
    identify = hub_call(1, "/hansa.v1.Site/Identify")
    calls = identify, identify, hub_call(2, "/hansa.v1.Site/Outline", outline) + field(5, 1)
    yield parts(*start, b"\0" + field(2, members()))
    yield parts(*start, b"\0" + field(2, members()) + b"".join(field(1, call) for call in calls))
    yield parts(*start, b"\0" + field(3, "renewed:north"), b"\0")


def relayed():
    """What the hub tells a coordinator: who is connected, and then each answer."""
    identity = field(6, field(1, "north"))
    columns = json.dumps(
        {"readings": [], "format": "table", "columns": [{"name": "x", "kind": "number"}]}
    )
    waits = field(4, 10) + field(5, "it waits") + field(7, "a" * 64)
    yield parts(members(), identity, field(4, 7) + field(5, "no"))
    yield parts(members(), identity, waits, field(6, field(1, columns)))
    yield parts(members(), identity, field(6, field(1, columns)))


TARGETS = {
    each.__name__.removesuffix("_values"): each
    for each in (
        source,
        types,
        protobuf,
        parameters,
        json_values,
        formula,
        table,
        workbook,
        sheet,
        records,
        stata,
        spss,
        sas,
        idx,
        npy,
        leaf,
        sqlite,
        safetensors,
        checkpoint,
        onnx,
        worker,
        hub,
        dialling,
        relayed,
    )
}


def write_data():
    """What targets train on, into the current folder."""
    Path("clinic.csv").write_text(CLINIC)
    for name, shape in ("vectors", (8, 4)), ("images", (8, 4, 4, 1)):
        save_arrays(
            Path(name), x=RANDOM.random(shape, "f"), y=np.arange(8) % 2, client=np.arange(8) // 4
        )


def write_seeds(target):
    write_data()
    folder = Path("seeds", target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        (folder / str(number)).write_bytes(seed)
    return folder
