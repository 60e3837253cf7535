"""The PyTorch engine gives a random program the reference executor's answers."""

import json
import random
import subprocess

import numpy as np
import pytest
from conftest import BUILD

import hansa
from hansa._engine.operations import OPERATIONS
from hansa._native import decode, lib

ARGUMENTS = ["[4, []]", "[-3, [8]]", "[5, [3, -1, 4, 1, -5, 9, 2, 6, 5, 35, 8]]"]


def test_every_operation_has_one_entry():
    names = []
    while name := lib.hansa_stage_operation(len(names)):
        names.append(decode(name))
    assert len(names) > 100
    assert sorted(OPERATIONS) == sorted(names)


def outcome(path, argument, **options):
    try:
        return hansa.command("run", path, arg=argument, progress=False, **options)[0]["result"]
    except hansa.RunError as error:
        return str(error).splitlines()[0]


@pytest.mark.parametrize("part", range(3))
def test_rounds_over_integers(part, device, tmp_path):
    """They are the programs that hold the native engine's stacks to the reference."""
    count = 150 if device == "cpu" else 30
    printed = subprocess.check_output([BUILD / "hansa_random_programs", str(count)], text=True)
    for source in printed.split("\f")[part:count:3]:
        (path := tmp_path / "random.hansa").write_text(source)
        for argument in ARGUMENTS:
            wanted = outcome(path, argument, executor="reference")
            assert outcome(path, argument, engine="torch", device=device) == wanted, source


# W is a vector of three, M a matrix with any number of such rows, and S a sequence of matrices.
STEPS = {
    "W": [
        "tanh(W - 0.5 * W)",
        "W + reduce_sum(M, 0) / 9",
        "grad(fn(w) { reduce_sum(square(tanh(matmul(M, reshape(w, [3, 1]))))) })(W)",
        "for m in S with w = W { tanh(w - 0.1 * grad(fn(w) { reduce_sum(sin(m * w)) })(w)) }",
        "grad(fn(w) { reduce_sum(for m in S with h = w { tanh(h + reduce_sum(m * w, 0)) }) })(W)",
        "if reduce_sum(W) > 0.1 { W * 0.5 } else { softmax(W) }",
        "if size(m0, 0) > 2 { m0[2] } else { W }",
        "while reduce_sum(abs(w)) < 5 with w = W { 2 * abs(w) + 0.3 }",
        "sequence_sum(for m in S { reduce_sum(m * W, 0) })",
        "for r in unstack(M) with w = W { 0.5 * w + r }",
        "W * random_uniform(random_fold(random_key(7), size(M, 0)), [3], float64)",
        "private_sum(unstack(M), 0.0, random_key(1))",
    ],
    "M": [
        "tanh(M * W)",
        "concatenate_all(S)",
        "concatenate(M, M, 0)",
        "stack(for m in S { reduce_sum(m, 0) + W })",
        "stack(sequence_reverse(unstack(M)))",
        "if reduce_sum(W) > 0 { M } else { -M }",
        "for m in S with all: float64[?,3] = M { concatenate(m, all, 0) }",
        "stack(sequence_scan(unstack(M), W, fn(w, r) { (0.5 * w + r, w) })[1])",
    ],
    "S": [
        "for m in S { m * W }",
        "sequence_reverse(S)",
        "sequence_scan(S, W, fn(w, m) { (tanh(w + reduce_sum(m, 0)), m - w) })[1]",
        "for pair in sequence_zip(data, sequence_reverse(data)) { concatenate(..pair, 0) }",
        "if reduce_sum(W) > 0 { S } else { S }",
    ],
}
ROUND = """
fn work(w0, s0) {
  let data = s0
  let m0 = concatenate_all(s0)
  %s
}

pub fn main(start: float64[3]@SERVER, data: {float64[?,3]*}@CLIENTS) {
  let found = federated_map(work, (federated_broadcast(start), data))
  (federated_sum(found[0]), federated_max(found[0]), found[1], found[2])
}
"""


def draw_program(draws):
    counts, lines = dict.fromkeys(STEPS, 1), []
    for kind in draws.choices(list(STEPS), (3, 2, 1), k=draws.randint(2, 7)):
        step = "".join(
            f"{x.lower()}{max(draws.choices(range(counts[x]), k=2))}" if x in STEPS else x
            for x in draws.choice(STEPS[kind])
        )
        lines.append(f"let {kind.lower()}{counts[kind]} = {step}")
        counts[kind] += 1
    last = ", ".join(f"{kind.lower()}{count - 1}" for kind, count in counts.items())
    return ROUND % "\n  ".join([*lines, f"({last})"])


def assert_close(found, wanted, source):
    if isinstance(wanted, list):
        assert isinstance(found, list) and len(found) == len(wanted), (found, source)
        for pair in zip(found, wanted, strict=True):
            assert_close(*pair, source)
    else:
        assert found == pytest.approx(wanted, rel=1e-5, abs=1e-6), source


@pytest.mark.parametrize("part", range(4))
def test_rounds_over_uneven_sequences(part, device, tmp_path):
    for seed in range(part, 120 if device == "cpu" else 24, 4):
        draws, numbers = random.Random(seed), np.random.default_rng(seed)
        (path := tmp_path / "random.hansa").write_text(source := draw_program(draws))
        # A client may have no batches, and a batch no rows.
        sizes = draws.choice([(2,), (2, 2, 2, 1), (0, 1, 2, 3)])
        lengths = draws.choices(draws.choice([(2,), (1, 2, 3), (0, 1, 4)]), k=draws.randint(1, 7))
        clients = [
            [numbers.normal(size=(draws.choice(sizes), 3)).tolist() for _ in range(length)]
            for length in lengths
        ]
        argument = json.dumps([numbers.normal(size=3).tolist(), clients])
        wanted = outcome(path, argument, executor="reference")
        assert isinstance(wanted, list), (wanted, source)
        assert_close(outcome(path, argument, engine="torch", device=device), wanted, source)


def test_a_fault_is_told_in_the_native_engines_words(device, tmp_path):
    (path := tmp_path / "pick.hansa").write_text(
        "pub fn main(at: {int32[8]}@CLIENTS) {\n"
        "  federated_sum(federated_map(fn(at) { gather(iota(6), at) }, at))\n}"
    )
    messages = []
    for options in {}, {"engine": "torch", "device": device}:
        with pytest.raises(hansa.RunError, match="at client 2") as caught:
            hansa.command("run", path, arg=json.dumps([[0] * 8, [5] * 8, [6] * 8]), **options)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_strings_and_prints(device, tmp_path, capsys):
    (path := tmp_path / "words.hansa").write_text(
        "pub fn main(words: {str[?]}@CLIENTS) {\n"
        '  federated_map(fn(x) { print(size(x, 0), "n")\n'
        "(concatenate(x, x, 0), x == x[0]) }, words)\n}"
    )
    argument = '[["a", "é", "a"], ["", "b"]]'
    (found,) = hansa.command("run", path, arg=argument, engine="torch", device=device)
    assert found["result"] == [
        [["a", "é", "a"] * 2, [True, False, True]],
        [["", "b"] * 2, [True, False]],
    ]
    assert sorted(capsys.readouterr().err.splitlines()) == [
        "client 0: n = int32 3",
        "client 1: n = int32 2",
    ]
