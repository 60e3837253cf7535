import json
import os
import re
import subprocess

import numpy as np
import pytest
from conftest import BUILD, HANSA, ROOT, SANITIZED, last, lines, refused, run
from safetensors.numpy import load_file

SPREAD, READINGS = ROOT / "examples/spread.hansa", "[[2, 4, 4], [4, 5], [5, 7, 9]]"


def output(*words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options).stdout


def test_a_compiled_program_gives_the_same(tmp_path):
    run("compile", SPREAD, "-o", tmp_path / "spread.pb")
    for program in (SPREAD, tmp_path / "spread.pb"):
        assert list(last("run", program, "--arg", READINGS)["result"].values()) == [5, 2]
    assert last("check", SPREAD)["digest"] == last("check", tmp_path / "spread.pb")["digest"]
    assert last("run", SPREAD, "--arg", READINGS, "--sizes")["sizes"]["aggregate_bits"] > 0


def test_batches_of_any_sizes_are_joined(tmp_path):
    source = tmp_path / "join.hansa"
    source.write_text("pub fn main(all: <x=int32[?,?],y=str[?]>*) { concatenate_all(all) }")
    first, second = '{"x": [[1, 2]], "y": ["a"]}', '{"x": [[3, 4], [5, 6]], "y": ["b", "c"]}'
    joined = last("run", source, "--arg", f"[{first}, {second}]")["result"]
    assert joined == {"x": [[1, 2], [3, 4], [5, 6]], "y": ["a", "b", "c"]}
    assert last("run", source, "--arg=[]")["result"] == {"x": [], "y": []}
    narrow = '{"x": [[7]], "y": []}'
    assert "rows of one shape" in refused("run", source, "--arg", f"[{first}, {narrow}]")


def test_deep_or_cut_input_is_refused(tmp_path):
    source = tmp_path / "deep.hansa"
    source.write_text("pub fn main() { " + "(" * 100000 + "1" + ")" * 100000 + " }")
    assert "error[limit]" in refused("run", source)
    nested = b""
    for _ in range(5000):
        size = len(nested)
        nested = b"\x2a" + bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + nested
        nested = (
            b"\x0a"
            + bytes([size + 4 & 127 | 128, size + 4 >> 7 & 127 | 128, size + 4 >> 14])
            + nested
        )
    for contents in (nested, nested[:999], b""):
        (tmp_path / "deep.pb").write_bytes(contents)
        assert "deep.pb" in refused("run", tmp_path / "deep.pb")


def test_the_audit_flags_what_leaves_whole(tmp_path):
    source = tmp_path / "leaky.hansa"
    source.write_text(
        "pub fn main(x: {int32[3]}@CLIENTS) {\n federated_secure_sum(x, 9)\n}\n"
        "pub fn leak(x: {int32[3]}@CLIENTS) { (federated_collect(x), x) }"
    )
    safe, leaky = [
        [(f["bytes_per_client"], f["secure"], f["individual"]) for f in entry["flows"]]
        for entry in lines("check", source)
    ]
    assert (safe, leaky) == ([(12, True, False)], [(12, False, True)] * 2)
    assert "proves nothing" in run("check", source).stdout
    assert run("check", source, "main", "--dot").stdout.startswith("digraph")


def client_json(index, client):
    x, y = client
    data = [{"x": x[i : i + 4].tolist(), "y": y[i : i + 4].tolist()} for i in range(0, len(y), 4)]
    return {"id": str(index), "key": [0, 0], "data": data, "memory": []}


def test_fedavg_runs_in_each_form_and_on_the_example_backend(toy, tmp_path):
    flags = ["train", toy.folder, "--no-shuffle", "--batch-size", 4, "--test-fraction", 0]
    run(*flags, "--rounds", 6, "--out", tmp_path / "run")
    run(*flags, "--dry-run", "--out", tmp_path / "process")
    clients = [client_json(*each) for each in enumerate(toy.clients)]
    state = last("run", tmp_path / "process", "initialize")["result"]
    argument = json.dumps([state, clients])
    expected = last("run", tmp_path / "process", "--arg", argument)["result"]["state"]["model"]
    for form in ("distribute-aggregate", "mergeable", "mapreduce"):
        run("compile", tmp_path / "process", "--form", form, "-o", tmp_path / form)
        found = last("run", tmp_path / form, "--arg", argument)["result"]["state"]["model"]
        np.testing.assert_allclose(
            found["weights"]["kernel"], expected["weights"]["kernel"], atol=1e-6
        )
    printed = output(
        BUILD / "examples_mapreduce_backend",
        tmp_path / "mapreduce",
        "6",
        input="".join(json.dumps(c) + "\n" for c in clients),
    )
    kernel = json.loads(printed.splitlines()[-1])["model"]["weights"]["kernel"]
    np.testing.assert_allclose(
        kernel, load_file(tmp_path / "run/model.safetensors")["kernel"], atol=1e-6
    )


def test_c_examples():
    assert output(BUILD / "examples_build_program") == "70.0\n"
    expected = last("train", "synthetic", "--rounds", 30)["test_accuracy"]
    assert output(BUILD / "examples_train").splitlines()[-1] == f"30 {expected:.3f}"
    logged, result = output(BUILD / "examples_logging_executor", SPREAD, READINGS).splitlines()
    assert logged.startswith("call ({float32[?]}@CLIENTS") and list(
        json.loads(result).values()
    ) == [5, 2]


def test_the_exported_names_are_the_listed_ones():
    listed = (ROOT / "src/api/symbols.txt").read_text().split()
    exported = output(
        "nm", "-D", "--defined-only", "--format=just-symbols", BUILD / "libhansa.so"
    ).split()
    declared, private = (
        re.findall(r"HANSA_API [^;(]*?(hansa_\w+)\(", (ROOT / "include" / name).read_text())
        for name in ("hansa.h", "hansa_engine.h")
    )
    # The others are the linker's, and gcov's.
    assert (
        sorted(n for n in exported if not n.startswith(("_", "mangle_path")) and n not in private)
        == sorted(declared)
        == listed
    )


def test_no_file_of_the_working_folder_is_run(tmp_path):
    for built in HANSA, BUILD / "hansa-convert", *BUILD.glob("libhansa*.so"):
        for path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", output("readelf", "-d", built)):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in path.split(":")), built
    for name in "libc.so.6", "libm.so.6", "libjson-c.so.5":
        (tmp_path / name).write_text("The loader would stop at this.")
    (tmp_path / "t.jsonl").write_text('{"a": 1}')
    assert '"rows":1' in run("data", "t.jsonl", "--json", cwd=tmp_path).stdout


def test_an_installed_copy_builds_programs(tmp_path):
    if SANITIZED:
        pytest.skip("a sanitized library needs a sanitized program")
    prefix, source = tmp_path / "prefix", ROOT / "examples/build_program.c"
    output("cmake", "--install", BUILD, "--prefix", prefix)
    (tmp_path / "t.jsonl").write_text('{"a": 1}')
    assert '"rows":1' in output(prefix / "bin/hansa", "data", tmp_path / "t.jsonl", "--json")
    (description,) = prefix.rglob("hansa.pc")
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": str(description.parent),
        "LD_LIBRARY_PATH": str(description.parents[1]),
    }
    flags = output("pkg-config", "--cflags", "--libs", "hansa", env=environment).split()
    output("cc", source, "-o", tmp_path / "plain", *flags)
    assert output(tmp_path / "plain", env=environment) == "70.0\n"
    project = (
        "cmake_minimum_required(VERSION 3.18)\nproject(user C)\nfind_package(hansa REQUIRED)\n"
    )
    for kind in ("hansa", "static"):
        project += f"add_executable({kind} {source})\ntarget_link_libraries({kind} hansa::{kind})\n"
    (tmp_path / "CMakeLists.txt").write_text(project)
    output("cmake", "-S", tmp_path, "-B", tmp_path / "user", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "user")
    assert output(tmp_path / "user/hansa") == output(tmp_path / "user/static") == "70.0\n"


UNKNOWN_SIZES = (
    "x: {float32[?]}@CLIENTS) { (federated_max(x), federated_min(x), federated_mean(x)) }"
)
# The slope of 3 * w * w.
SLOPE_THROUGH_A_CLOSURE = """w: float32) {
  let twice = fn(f: (float32 -> float32), x: float32) { f(f(x)) }
  grad(fn(w) { twice(fn(x: float32) { w * x }, 3.0) })(w)
}"""
DIGITS = "x: {int32}@CLIENTS) { federated_reduce(x, 0, fn(all, digit) { 10 * all + digit }) }"


@pytest.mark.parametrize("how", ["--executor=compiled", "--executor=reference", "--subrounds=2"])
@pytest.mark.parametrize(
    ("function", "argument", "expected"),
    [
        (UNKNOWN_SIZES, [[1, 8], [3, 4], [5, 0]], [[5, 8], [1, 0], [3, 4]]),
        (DIGITS, [1, 2, 3], 123),
        (SLOPE_THROUGH_A_CLOSURE, 2, 12),
        ("x: str) { x }", {"base64": "/wA="}, {"base64": "/wA="}),
    ],
)
def test_rarely_taken_paths(function, argument, expected, how, tmp_path):
    (file := tmp_path / "p.hansa").write_text(f"pub fn main({function}")
    assert last("run", file, "--arg", json.dumps(argument), how)["result"] == expected


def test_a_form_aggregates_tensors_of_unknown_size(tmp_path):
    (file := tmp_path / "p.hansa").write_text(f"pub fn main({UNKNOWN_SIZES}")
    run("compile", file, "--form=mergeable", "-o", tmp_path / "form")
    found = last("run", tmp_path / "form", "--arg=[[1, 8], [3, 4]]")["result"]
    assert found == [[3, 8], [1, 4], [2, 6]]


def test_compile_prints_the_program_in_tffs_notation(tmp_path):
    (file := tmp_path / "p.hansa").write_text('pub fn main() { federated_value("a\\n", SERVER) }')
    assert "federated_value_at_server(b'a\\x0a')" in run("compile", file).stdout


def test_a_mistyped_module_gets_a_suggestion():
    assert "did you mean 'fedprox'?" in refused(
        "train", "synthetic", "--algorithm=fedprx", status=2
    )
    assert "krum, " in refused("train", "synthetic", "--aggregator=unheard-of", status=2)


MAIN = "pub fn main(x: float32[2]) {\n%s\nx }\n"
WRONG = "(u: float32[3], y: int32) { u + y }"


@pytest.mark.parametrize(
    "source",
    [
        f"fn unused{WRONG}\n" + MAIN % "",
        f"let unused = fn{WRONG}\n" + MAIN % "",
        MAIN % f"let unused = fn{WRONG}",
        f"fn generic(a) {{ (a, fn{WRONG}) }}",
        MAIN % "let unused = fn(u: float32[3]) { u + x }",
        "fn unused() { zeros([3]) + zeros([4]) }",
    ],
)
def test_check_finds_a_fault_in_a_function_that_nothing_calls(source, tmp_path):
    (tmp_path / "p.hansa").write_text(source)
    assert "add " in refused("check", tmp_path / "p.hansa")


@pytest.mark.parametrize(
    "source",
    [
        'fn make() { (twice = fn(x) { 2 * x }, name = "a", dtype = float32) }',
        "fn sized(n: int32) { zeros([n]) + zeros([3]) }",
        "fn either(n: int32) { if n > 2 { zeros([3]) } else { 0 } }",
        'fn refuse() { fail("not yet") }',
        "fn generic(a) { fn(u: float32[3]) { u + a } }",
        MAIN % "let unused = fn(u: float32) { u + x }",
    ],
)
def test_check_passes_a_function_that_some_call_could_run(source, tmp_path):
    (tmp_path / "p.hansa").write_text(source)
    assert "error" not in run("check", tmp_path / "p.hansa").stderr
