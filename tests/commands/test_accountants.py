import json
import math

import pytest
from conftest import ROOT, last, lines, refused

CASES = [json.loads(line) for line in (ROOT / "tests/conformance/dp_accounting.jsonl").open()]


def flags_of(case):
    multiplier = case["noise_multiplier"]
    if case["mechanism"] == "tree_aggregation":
        sampling = ["--sampling", "tree", "--tree-steps", case["rounds"] // case["trees"]]
    else:
        sampling = ["--sampling-rate", case["sampling_rate"]]
    if case["mechanism"] == "fixed_size_gaussian":
        # The flag is noise over the clip, and replacing a client moves a sum by twice that.
        sampling, multiplier = [*sampling, "--sampling", "fixed"], 2 * multiplier
    return [
        "privacy",
        *sampling,
        "--noise-multiplier",
        multiplier,
        "--rounds",
        case["rounds"],
        "--delta",
        case["delta"],
    ]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
@pytest.mark.long
def test_reference_case(case):
    by_rdp = last(*flags_of(case), "--accountant", "rdp")
    rdp, pld = float(by_rdp["epsilon"]), float(last(*flags_of(case))["epsilon"])
    on_integers = by_rdp["epsilon_rdp_integer_orders"]
    on_integers = math.inf if on_integers is None else on_integers
    assert on_integers == pytest.approx(float(case["epsilon_rdp_int"]), rel=1e-6)
    assert pld <= rdp <= on_integers
    if case["epsilon_pld"] is not None:
        reference = float(case["epsilon_pld"])
        assert (0.001 if case["id"] == "dp-036" else 0.97 * reference) <= pld <= 1.02 * reference
    if case["epsilon_exact"] is not None:
        assert pld >= float(case["epsilon_exact"])


@pytest.mark.parametrize("accountant", ["rdp", "pld"])
@pytest.mark.long
def test_each_round_reports_a_close_upper_bound_and_the_last_is_exact(accountant):
    (case,) = (case for case in CASES if case["id"] == "dp-008")
    flags = [*flags_of(case)[1:], "--accountant", accountant]
    reported = [
        line["epsilon"] for line in lines("train", "synthetic:100", "--eval-every=0", *flags)
    ]
    assert reported == sorted(reported)
    assert reported[-1] == pytest.approx(case[f"epsilon_{accountant}"], rel=2e-3)
    for rounds, slack in (63, 1), (65, 1.02), (1025, 1.02), (1899, 1.001), (1900, 1):
        exact = last(*flags_of({**case, "rounds": rounds}), "--accountant", accountant)["epsilon"]
        assert exact - 1e-9 <= reported[rounds - 1] <= slack * exact + 1e-9


@pytest.mark.parametrize("accountant", ["rdp", "pld"])
def test_calibration_finds_the_least_noise(accountant):
    flags = ["privacy", "--sampling-rate", 0.02, "--rounds", 500, "--accountant", accountant]
    found = last(*flags, "--epsilon", 2)
    assert (
        found["epsilon"]
        <= 2
        < last(*flags, "--noise-multiplier", found["noise_multiplier"] * 0.998)["epsilon"]
    )
    assert "no amount of noise" in refused(*flags, "--epsilon", 1, "--delta", 0, status=2)
