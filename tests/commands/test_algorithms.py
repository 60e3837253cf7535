import numpy as np
import papers
import pytest
from conftest import ROOT, last, lines, refused, run, save_arrays
from papers import fedavg
from safetensors.numpy import load_file, save_file

START = np.linspace(-0.5, 0.4, 15).astype("f")
ROUNDS = 4


def train(toy, flags, held_out="--test-fraction 0"):
    start, out = toy.folder / "start.safetensors", toy.folder / "run"
    save_file({"kernel": START[:12].reshape(3, 4), "bias": START[12:]}, start)
    flags = f"--rounds {ROUNDS} --batch-size 4 --no-shuffle {held_out} {flags}"
    history = lines("train", toy.folder, "--init", start, "--out", out, *flags.split())
    model = load_file(out / "model.safetensors")
    return np.concatenate([model["kernel"].ravel(), model["bias"]]), history


def norms(changes):
    return np.linalg.norm(changes, axis=1)


ADAM = {"kind": "adam", "rate": 0.01, "momentum": 0.9, "beta2": 0.999, "tau": 1e-8}
YOGI = {"kind": "yogi", "rate": 0.01, "momentum": 0.9, "beta2": 0.99, "tau": 1e-3}
FEDAVG = {
    "": {},
    "--executor reference": {},
    "--executor layered": {},
    "--max-fanout 2 --subrounds 2": {},
    "--client-momentum 0.9 --set client_weight_decay=0.1": {
        "local": {"momentum": 0.9, "decay": 0.1}
    },
    "--server-lr 0.5 --set server_momentum=0.8": {"server": {"rate": 0.5, "momentum": 0.8}},
    "--server-optimizer adam": {"server": {**ADAM, "unbias": True}},
    "--server-optimizer adam --set bias_correction=false": {"server": ADAM},
    "--server-optimizer yogi": {"server": YOGI},
    "--server-optimizer adagrad": {"server": {"kind": "adagrad", "tau": 1e-3}},
    "--client-optimizer adam": {"local": {**ADAM, "unbias": True}},
    "--client-optimizer yogi": {"local": YOGI},
    "--client-optimizer adagrad": {"local": {"kind": "adagrad", "rate": 0.05, "tau": 1e-3}},
    "--set client_schedule=exponential --set decay_rounds=2": {
        "schedule": lambda r: 0.1 ** (r / 2)
    },
    "--set client_schedule=step --set decay_rounds=2": {"schedule": lambda r: 0.1 ** (r // 2)},
    "--set client_schedule=cosine --set decay_rounds=2": {
        "schedule": lambda r: [1, 0.55, 0.1, 0.1][r]
    },
    "--set client_schedule=inverse-sqrt --set decay_rounds=1 --set client_warmup=2": {
        "schedule": lambda r: min((r + 1) / 2, 1) / (1 + r) ** 0.5
    },
    "--algorithm fedprox --set mu=0.5": {"mu": 0.5},
    "--aggregator uniform-mean": {"combine": lambda c, _: c.mean(0)},
    "--aggregator clip --set clip_norm=0.2": {
        "combine": lambda c, w: papers.mean(papers.clipped(c, 0.2), w)
    },
    "--aggregator adaptive-clip --set clip_start=0.2": {
        "combine": papers.adaptive(0.2, 0.5, 0.2, norms, papers.clipped)
    },
    "--aggregator zero --set zero_above=0.1": {
        "combine": lambda c, w: papers.mean(papers.zeroed(c, 0.1), w)
    },
    "--aggregator adaptive-zero --set zero_start=0.01 --client-lr 2": {
        "local": {"rate": 2},
        "combine": papers.adaptive(
            0.01, 0.98, 2.3, lambda c: np.abs(c).max(1), lambda c, e: papers.zeroed(c, 2 * e + 1)
        ),
    },
    "--aggregator median": {"combine": lambda c, _: np.median(c, 0)},
    "--aggregator clip,median --set clip_norm=0.2": {
        "combine": lambda c, _: np.median(papers.clipped(c, 0.2), 0)
    },
    "--aggregator trimmed-mean": {"combine": lambda c, _: np.sort(c, 0)[1:4].mean(0)},
    "--aggregator krum": {"combine": papers.krum},
    "--aggregator top-k --set top_share=0.25": {"combine": papers.top_k(3, 1)},
    "--aggregator quantize --set quantize_bits=16": {},
}


@pytest.mark.parametrize("flags", FEDAVG)
@pytest.mark.long
def test_fedavg_matches_numpy(toy, flags):
    expected = fedavg(START, toy.clients, ROUNDS, **FEDAVG[flags])
    np.testing.assert_allclose(train(toy, flags)[0], expected, atol=2e-5)


OTHERS = {
    "fedsgd": papers.fedsgd,
    "fednova": papers.fednova,
    "fednova --client-momentum 0.5": lambda *given: papers.fednova(*given, 0.5),
    "mimelite --client-momentum 0.7": lambda *given: papers.mimelite(*given, 0.7),
}


@pytest.mark.parametrize("flags", OTHERS)
def test_algorithm_matches_numpy(toy, flags):
    expected = OTHERS[flags](START, toy.clients, ROUNDS)
    np.testing.assert_allclose(train(toy, f"--algorithm {flags}")[0], expected, atol=2e-5)


def test_scaffold_remembers_clients_by_id(toy):
    cohorts = np.array([[0, 3, 1], [3, 4, 2], [1, 0, 4], [2, 3, 0]])
    np.save(toy.folder / "cohorts.npy", cohorts)
    flags = f"--algorithm scaffold --aggregator uniform-mean --cohorts {toy.folder}/cohorts.npy"
    np.testing.assert_allclose(
        train(toy, flags)[0], papers.scaffold(START, toy.clients, cohorts), atol=2e-5
    )


@pytest.mark.parametrize("flags", ["--algorithm ditto --set lambda=0.5", "--fine-tune"])
def test_personal_models_match_numpy(toy, flags):
    held = [np.arange(len(y)) % 3 == 2 for _, y in toy.clients]
    own = [(x[~h], y[~h]) for (x, y), h in zip(toy.clients, held, strict=True)]
    tests = [(x[h], y[h]) for (x, y), h in zip(toy.clients, held, strict=True)]
    shared = fedavg(START, own, ROUNDS)
    models = papers.ditto(START, own, ROUNDS, 0.5)
    if flags == "--fine-tune":
        models = [papers.descend(shared, client, papers.Optimizer()) for client in own]
    end = train(toy, flags, "--test-every 3")[1][-1]
    assert end["test_loss"] == pytest.approx(papers.loss([shared] * 5, tests), abs=1e-5)
    assert end["test_personal_loss"] == pytest.approx(papers.loss(models, tests), abs=1e-5)


def test_k_means_is_lloyds_iteration(toy):
    centres, start, out = toy.x[:3], toy.folder / "start.safetensors", toy.folder / "run"
    save_file({"centres": centres}, start)
    flags = ["--set", "clusters=3", "--rounds", 3, "--test-fraction", 0, "--init", start]
    run("train", toy.folder, "--algorithm", "k-means", "--out", out, *flags)
    for _ in range(3):
        nearest = ((toy.x[:, None] - centres) ** 2).sum(2).argmin(1)
        centres = np.array([toy.x[nearest == k].mean(0) for k in range(3)])
    np.testing.assert_allclose(load_file(out / "model.safetensors")["centres"], centres, atol=1e-5)
    found = [int(row["prediction"]) for row in lines("predict", out, toy.folder)]
    assert found == list(((toy.x[:, None] - centres) ** 2).sum(2).argmin(1))


def test_quantization_loses_something_but_is_unbiased(toy):
    flags = "--aggregator quantize --set quantize_bits=2"
    error = np.abs(train(toy, flags)[0] - fedavg(START, toy.clients, ROUNDS)).max()
    assert 1e-3 < error < 0.1


ALGORITHMS = ["fedavg", "fedsgd", "fedprox", "fednova", "scaffold", "mimelite", "ditto", "k-means"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_parts_compose(table, algorithm):
    flags = ["train", table, "--client-column", "site", "--label", "score", "--rounds", 20]
    flags += ["--algorithm", algorithm, "--eval-every", 1, "--dropout-rate", 0.3]
    if algorithm != "k-means":
        flags += ["--model", "mlp:4", "--server-optimizer", "yogi", "--straggler-rate", 0.5]
        flags += ["--aggregator", "adaptive-zero,top-k,quantize,trimmed-mean"]
    history = lines(*flags)
    assert history[-1]["test_loss"] < history[0]["test_loss"]


def test_refuses_pairings_with_a_reason():
    flags = ["train", "synthetic", "--algorithm"]
    assert "must use SGD" in refused(*flags, "scaffold", "--client-optimizer", "adam")
    assert "must come last" in refused(*flags, "fedavg", "--aggregator", "median,clip")
    assert "model of its own" in refused(*flags, "k-means", "--model", "mlp", status=2)
    assert "--text" in refused(*flags, "fedavg", "--model", "lstm")


def test_robust_aggregators_survive_an_attack():
    flags = ["train", "synthetic", "--partition", "iid:25", "--rounds", 30, "--aggregator"]
    found = {a: last(*flags, f"attack,{a}")["test_accuracy"] for a in ["mean", "median", "krum"]}
    assert found["mean"] < 0.3 and min(found["median"], found["krum"]) > 0.7
    assert "federated_collect" in run(*flags, "median", "--dry-run").stdout


@pytest.mark.parametrize("aggregator", ["mean", "median", "top-k", "adaptive-clip"])
def test_a_client_that_is_not_finite_is_left_out(toy, aggregator):
    clean = save_arrays(toy.folder / "clean", x=toy.x[7:], y=toy.y[7:], client=toy.owner[7:])
    toy.x[:7] = 3e38
    save_arrays(toy.folder, x=toy.x)
    found, history = train(toy, f"--aggregator {aggregator}")
    assert [(line["left_out"], line["examples"]) for line in history] == [(1, 46)] * ROUNDS
    toy.folder = clean
    np.testing.assert_allclose(found, train(toy, f"--aggregator {aggregator}")[0], atol=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "--dropout-rate 1 --server-optimizer adam",
        "--dropout-rate 1 --aggregator krum",
        "--client-lr 0 --aggregator clip,adaptive-clip,quantize",
    ],
)
def test_an_empty_round_or_update_keeps_the_model(toy, flags):
    assert list(train(toy, flags)[0]) == list(START)


def test_dropouts_and_stragglers_take_examples_away():
    flags = ["train", "synthetic", "--partition", "iid:100", "--batch-size", 1, "--rounds", 1]
    whole = last(*flags)["examples"]
    assert last(*flags, "--dropout-rate", 0.5)["examples"] / whole == pytest.approx(0.5, abs=0.15)
    assert last(*flags, "--straggler-rate", 1)["examples"] / whole == pytest.approx(0.5, abs=0.1)
    assert "no examples" in run(*flags, "--dropout-rate", 1).stderr


@pytest.mark.parametrize(
    "model", ["cnn:4,4,8", "lenet", "resnet:4,8", ROOT / "examples/models/normed.hansa"]
)
def test_image_models_learn(tmp_path, model):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(120, 16, 16, 1)).astype("f") / 4, np.arange(120) % 2
    x[y == 0, ::2] += 1
    x[y == 1, :, ::2] += 1
    flags = ["--partition", "iid:2", "--rounds", 12, "--batch-size", 8, "--model", model]
    assert last("train", save_arrays(tmp_path, x=x, y=y), *flags)["test_accuracy"] > 0.9


def test_the_lstm_learns_what_no_bigram_can(tmp_path):
    path = tmp_path / "text.csv"
    path.write_text("who,said\n" + "".join(f"{i % 2},{'aab' * (5 + i % 7)}\n" for i in range(60)))
    flags = ["--client-column", "who", "--text", "said", "--sequence-length", 36, "--rounds", 25]
    flags += ["--model", "lstm:4,16", "--client-optimizer", "adam", "--batch-size", 4]
    end = last("train", path, *flags, "--out", tmp_path / "run")
    assert end["test_accuracy"] > 0.95
    assert last("eval", tmp_path / "run", path, "--all-rows")["examples"] == sum(
        3 * (5 + i % 7) - 1 for i in range(60)
    )


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("(state = next.state, metrics = next.metrics)", "has no field memory"),
        ("(..next, memory = (next.memory,))", "federated_zip"),
    ],
)
def test_a_round_that_gives_the_wrong_thing_is_told_what_to_do(result, words, tmp_path):
    (file := tmp_path / "mine.hansa").write_text(
        "import ditto\npub let init = ditto.init\npub let memory = ditto.memory\n"
        "pub fn round(parts, state, clients) {\n"
        f"  let next = ditto.round(parts, state, clients)\n  {result}\n}}"
    )
    assert words in refused("train", "synthetic:3", "--algorithm", file)
