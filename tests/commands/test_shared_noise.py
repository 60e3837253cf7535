"""What masked sites send: how few bytes, and the shares of noise in them."""

import json
import math
import struct

import numpy as np
import pytest
from conftest import last, lines, refused, run, write_schema, write_table
from safetensors.numpy import load_file
from scipy import optimize, stats
from servers import distance, status_of, workers
from test_secure_aggregation import MASK, killing
from wire import EXECUTOR, Message, field

MASKED = "--secure-aggregation"
WIDE = ["--model=mlp:100,100", "--rounds=1"]


@pytest.fixture
def schema(tmp_path):
    return write_schema(
        tmp_path / "schema.json", age=(20, 90), arm=["a", "b", "c"], outcome=["well", "ill"]
    )


@pytest.fixture
def sites(network, clinics, schema):
    return network.trusting_sites(clinics, *schema, "--label=outcome")


def weights(folder):
    saved = load_file(folder / "model.safetensors")
    return np.concatenate([saved[name].ravel() for name in sorted(saved)]).astype(float)


def masked_uploads(proxy):
    return [
        len(reply)
        for method, request, reply in proxy.calls
        if method == "Mask" and Message(request).get(3, 0) == MASK
    ]


@pytest.mark.parametrize(
    ("flags", "bytes_each"),
    [
        ([], 4),
        (["--algorithm=fedprox", "--aggregator=clip,uniform-mean", "--steps=3"], 4),
        (["--set=secure_bits=10"], 2),
        (["--epsilon=8"], 4),
        (["--epsilon=8", "--aggregator=adaptive-clip"], 4),
        (["--epsilon=8", "--privacy-unit=example"], 4),
    ],
)
@pytest.mark.long
def test_an_upload_is_packed(network, sites, tmp_path, flags, bytes_each):
    proxy = network.proxy(sites[0])
    words = [*WIDE, MASKED, *flags, "--test-fraction=0", "--out", tmp_path / "run"]
    run("train", *workers(proxy, *sites[1:]), *words)
    count, uploads = weights(tmp_path / "run").size, masked_uploads(proxy)
    assert count > 10000
    assert bytes_each * count < max(uploads) < bytes_each * count + 128
    assert sum(uploads) - max(uploads) < 256


@pytest.mark.parametrize("flags", [[], ["--aggregator=uniform-mean"], ["--steps=2"]])
@pytest.mark.long
def test_packing_keeps_small_updates_of_unequal_sites(network, tmp_path, flags):
    random = np.random.default_rng(1)
    files = [
        write_table(tmp_path / f"{rows}.csv", x=random.normal(size=rows), y=np.arange(rows) % 2)
        for rows in (12, 40, 30000)
    ]
    words = ["--label=y", "--model=mlp:20", "--client-lr=1e-5", "--rounds=1", *flags]
    run("train", *files, *words, "--out", tmp_path / "plain")
    run("train", *files, *words, "--server-lr=0", "--out", tmp_path / "start")
    run("train", *workers(*network.trusting_sites(files)), *words, MASKED, "--out", tmp_path / "a")
    # A level of the secure sum is 8 / 2^25, and a weight near 1 is rounded to 2^-23.
    error = distance(tmp_path / "plain", tmp_path / "a")
    assert error < 2.5e-7 and 5 * error < distance(tmp_path / "plain", tmp_path / "start")


def test_a_run_resumes_as_it_was_packed(network, sites, tmp_path):
    """A run from an earlier release has no `round_rows`, and goes on with its own program."""
    proxy = network.proxy(sites[0])
    words = ["train", *workers(proxy, *sites[1:]), "--model=mlp:100,100", MASKED, "--out"]
    run(*words, tmp_path / "whole", "--rounds=2")
    for name, bytes_each in ("resumed", 4), ("earlier", 8):
        run(*words, tmp_path / name, "--rounds=1")
        record = json.loads((tmp_path / name / "run.json").read_text())
        if name == "earlier":
            del record["round_rows"]
            (tmp_path / name / "run.json").write_text(json.dumps(record))
        proxy.calls.clear()
        run(*words, tmp_path / name, "--resume", "--rounds=2")
        assert max(masked_uploads(proxy)) // weights(tmp_path / name).size == bytes_each
    assert distance(tmp_path / "whole", tmp_path / "resumed") == 0
    assert distance(tmp_path / "whole", tmp_path / "earlier") < 1e-6


def test_the_packed_mean_of_a_hundred_clients(tmp_path):
    """Each is at the end of the range, so that a total which wrapped would show."""
    source = tmp_path / "mean.hansa"
    source.write_text(
        "import secure_sum\n"
        "pub fn main(all: {<value=float32[3],weight=float32>}@CLIENTS) {\n"
        "  let clients = federated_map(fn(one) { (..one, memory = ()) }, all)\n"
        "  secure_sum.for_sites(100, 1.0 * 2 ** 20).next((), clients).result\n"
        "}\n"
    )
    random = np.random.default_rng(2)
    sizes = np.array([*random.integers(10, 1000, 99), 0])
    sizes[-1] = 2**20 - sizes.sum()
    values = np.stack([np.full(100, 8), np.full(100, -8), 1e-4 * random.normal(size=100)], 1)
    given = [{"value": list(v), "weight": int(w)} for v, w in zip(values, sizes, strict=True)]
    found = last("run", source, "--arg", json.dumps(given))["result"]
    np.testing.assert_allclose(found, sizes @ values / sizes.sum(), rtol=0, atol=2.5e-7)


def assert_deviation(noise, expected):
    """Five standard errors, of the deviation and of the mean."""
    assert noise.std() == pytest.approx(expected, 5 / math.sqrt(2 * noise.size))
    assert abs(noise.mean()) < 5 * expected / math.sqrt(noise.size)


@pytest.mark.parametrize(
    ("flags", "drops", "variance"),
    [
        ([], False, 4 / 3),
        (["--max-colluders=0"], False, 1),
        (["--min-sites=3"], False, 4 / 2),
        (["--min-sites=3"], True, 3 / 2),
        (["--central-noise"], False, 1),
    ],
)
@pytest.mark.long
def test_a_trainings_noise_has_the_stated_variance(
    network, sites, tmp_path, flags, drops, variance
):
    words = ["train", *WIDE, MASKED, "--client-lr=0", "--clip=0.5"]
    run(*words, *workers(*sites), "--out", tmp_path / "start")
    first = killing(network, sites[0], MASK) if drops else sites[0]
    run(
        *words, *workers(first, *sites[1:]), *flags, "--noise-multiplier=3", "--out", tmp_path / "a"
    )
    noise = 4 * (weights(tmp_path / "a") - weights(tmp_path / "start"))
    assert_deviation(noise, 3 * 0.5 * math.sqrt(variance))
    assert abs(stats.kurtosis(noise)) < 5 * math.sqrt(24 / noise.size)


def gaussian_epsilon(multiplier, delta):
    """The exact curve, from Balle and Wang (2018)."""

    def excess(epsilon):
        half, shift = 1 / (2 * multiplier), epsilon * multiplier
        return stats.norm.cdf(half - shift) - math.exp(epsilon) * stats.norm.cdf(-half - shift)

    return optimize.brentq(lambda epsilon: excess(epsilon) - delta, 0, 500)


def distributed_epsilon(share, honest, sensitivity, numbers, releases, delta):
    """Theorem 1 of Kairouz, Liu and Steinke (2021), for shares of that deviation on the integers,
    with the conversion of Canonne, Kamath and Steinke (2020)."""
    tau = 10 * sum(math.exp(-2 * (math.pi * share) ** 2 * k / (k + 1)) for k in range(1, honest))
    rho = releases * (sensitivity / (share * math.sqrt(honest)) + tau * math.sqrt(numbers)) ** 2 / 2
    orders = np.linspace(1.01, 200, 20000)
    return np.min(rho * orders + np.log1p(-1 / orders) - np.log(delta * orders) / (orders - 1))


def test_a_trainings_epsilon_is_that_of_the_honest_shares(sites, tmp_path):
    words = ["train", *workers(*sites), MASKED, "--min-sites=3", "--rounds=5", "--epsilon=3"]
    done = run(*words, "--out", tmp_path / "run", "--json")
    assert "up to 1 drop out and up to 1 collude" in done.stderr
    assert "trusts" not in done.stderr
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["privacy"]["shared_noise"] == {"sites": 4, "max_dropouts": 1, "max_colluders": 1}
    multiplier = record["privacy"]["noise_multiplier"]
    stated = json.loads(done.stdout.splitlines()[-1])["epsilon"]
    assert stated == pytest.approx(gaussian_epsilon(multiplier / math.sqrt(5), 1e-5), 1e-4)
    assert 2.99 < stated <= 3
    # Two honest sites remain, on the grid that docs/privacy.md gives.
    grid = 2**31 / (4 + 10 * multiplier * math.sqrt(4 / 2))
    renyi = distributed_epsilon(multiplier * grid / math.sqrt(2), 2, grid, 10, 5, 1e-5)
    by_renyi = last(*words[:-1], "--noise-multiplier", multiplier, "--accountant=rdp")["epsilon"]
    assert by_renyi == pytest.approx(renyi, 1e-3)


def test_sites_give_no_smaller_sum_than_their_shares_assumed(network, sites):
    words = ["train", *WIDE, MASKED, "--epsilon=8", "--min-sites=3", "--max-dropouts=0"]
    message = refused(*words, *workers(killing(network, sites[0], MASK), *sites[1:]))
    assert "has 3 sites left, and needs 4" in message


@pytest.mark.parametrize("command", [["train", "--rounds=1"], ["analyze", "count"]])
def test_a_share_never_leaves_unmasked(network, sites, command):
    refusals = []

    def ask_plainly(method, request):
        if method == "Mask" and not refusals:
            plain = field(1, Message(request).get(1)) + field(2, Message(request).get(2))
            compute = proxy.channel.unary_unary(EXECUTOR + "Compute")
            refusals.append(status_of(lambda: compute(plain)))

    proxy = network.proxy(sites[0], ask_plainly)
    run(*command, MASKED, "--epsilon=8", *workers(proxy, *sites[1:]))
    assert refusals[0][0] == "PERMISSION_DENIED" and "a share of noise" in refusals[0][1]


def test_a_site_refuses_less_noise_than_the_jobs_epsilon_needs(network, clinics, schema, tmp_path):
    sites = network.sites(clinics, *schema, "--label=outcome")
    words = ["train", MASKED, "--epsilon=2", "--rounds=2"]
    run(*words, *workers(*sites), "--out", tmp_path / "run")
    multiplier = json.loads((tmp_path / "run/run.json").read_text())["privacy"]["noise_multiplier"]

    def halve(method, request):
        return request.replace(struct.pack("<d", multiplier), struct.pack("<d", multiplier / 2))

    message = refused(*words, *workers(network.proxy(sites[0], halve), *sites[1:]))
    assert "and the job says 2" in message


def test_no_exact_sum_goes_with_the_noised_one(sites, tmp_path):
    """Even one that the server does not keep would reach the coordinator."""
    words = ["train", *workers(*sites), MASKED, "--epsilon=8", "--rounds=1"]
    [plan] = [line for line in lines(*words, "--dry-run") if "federated_shared_sum" in str(line)]
    assert "mean" not in json.dumps(plan) and "federated_sum" not in json.dumps(plan)
    own, finish = tmp_path / "my.hansa", "rounds.finish(parts, state, reports,"
    nothing = "federated_mean(reports.statistics, weight = reports.update.weight)"
    changed = f"federated_map(fn(s, n) {{ (..s, model = (..s.model, statistics = n)) }}, (state, {nothing}))"  # noqa: E501
    own.write_text(run("show", "fedavg").stdout.replace(finish, finish.replace("state", changed)))
    assert "with no noise" in refused(*words, "--algorithm", own)
    assert "trusts the coordinator" in run(*words, "--algorithm", own, "--central-noise").stderr


def test_flags_of_shared_noise_that_cannot_hold(sites, clinics):
    private = ["--epsilon=8", MASKED, *workers(*sites)]
    for command in ["train"], ["analyze", "count"]:
        assert "at most 1 of these 4" in refused(*command, *private, "--max-dropouts=2", status=2)
        many = ["--min-sites=3", "--max-colluders=2"]
        assert "at most 1 colluders" in refused(*command, *private, *many, status=2)
        for words in [*private, "--central-noise"], [*private[:1], *private[2:]]:
            assert "sites share" in refused(*command, *words, "--max-colluders=1", status=2)


def test_a_run_resumes_with_the_noise_that_it_began_with(sites, tmp_path):
    words = ["train", *workers(*sites), "--out", tmp_path / "run"]
    run(*words, MASKED, "--noise-multiplier=3", "--rounds=1", "--min-sites=3")
    assert "up to 1 drop out" in run(*words, "--resume", "--rounds=2").stderr
    assert "cannot change" in refused(*words, "--resume", "--max-dropouts=0")


@pytest.mark.parametrize(
    ("unit", "flags", "drops", "variance"),
    [
        ("client", [MASKED], False, 32**2 * 4 / 3),
        ("example", [MASKED], False, 4 / 3),
        ("example", [MASKED, "--min-sites=3"], True, 3 / 2),
        ("example", [], False, 4),
    ],
)
def test_a_querys_noise_has_the_stated_variance(network, sites, unit, flags, drops, variance):
    first = killing(network, sites[0], MASK) if drops else sites[0]
    words = ["histogram", "--column=age", "--range=1000,2000", "--bins=5000", "--epsilon=0.5"]
    found = last("analyze", *words, "--privacy-unit", unit, *flags, *workers(first, *sites[1:]))
    multiplier = found["noise_multiplier"]
    # The first bin has every row.
    noise = np.array([each["count"] for each in found["result"][1:]])
    assert_deviation(noise, multiplier * math.sqrt(variance))
    honest = 1 if not flags else 2 if drops else 3
    share = 1024 * multiplier / math.sqrt(honest)
    assert found["epsilon"] == pytest.approx(
        distributed_epsilon(share, honest, 1024, 5000, 1, 1e-5), 1e-3
    )
    assert ("shared_noise" in found) == bool(flags)


def test_only_listed_keys_of_clients_get_shared_noise(sites, schema):
    words = ["analyze", "histogram", "--column=arm", "--epsilon=1", MASKED, *workers(*sites)]
    assert "trusts the coordinator, which adds the noise, since" in run(*words).stdout
    assert "no --schema lists" in refused(*words, "--max-colluders=1", status=2)
    found = last(*words, *schema)
    assert [each["key"] for each in found["result"]] == ["a", "b", "c"]
    assert found["shared_noise"] == {"sites": 4, "max_dropouts": 0, "max_colluders": 1}
