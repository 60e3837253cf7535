"""Random command lines at default sites whose tables hold planted values."""

import csv
import json
import random
import re
import shutil

import numpy as np
import pytest
from conftest import run
from safetensors.numpy import load_file, save_file
from servers import workers

pytestmark = pytest.mark.long

ROWS = 70
# The rows that have a rare level, a rare label, an extreme value or the only cost.
MARKED = (0, 1, 2, 17, 18, 40, 41, 68, 69)
OFFERS = ["age>=50", "age>=21", "sex=f", "weight<200", "diagnosis!=angina"]
SITE_FLAGS = [f"--offer-where={offer}" for offer in OFFERS]
QUERIES = ["count", "sum", "mean", "variance", "histogram", "histogram", "quantiles"]
QUERIES += ["distinct", "heavy-hitters"]
TABLES = ["describe", "describe", "describe", "crosstab", "correlation"]
NUMBERS = ["age", "weight", "weight", "dose", "cost", "smokes", "record"]
WORDS = ["diagnosis", "diagnosis", "sex", "outcome", "name", "note", "smokes", "age", "weight"]


def make_table(site):
    """Gives the rows, and the texts and numbers that only one or two of them have."""
    chance = random.Random(site)
    rows = [
        {
            "name": f"Zq{site}person{chance.getrandbits(30)}",
            "record": 8675000 + 1000 * site + i,
            "age": chance.randrange(20, 80),
            "sex": "fm"[i % 2],
            "weight": round(chance.gauss(75, 12), 6),
            "dose": round(chance.uniform(1, 5), 6) if i % 11 else "",
            "cost": 0,
            "smokes": int(i in MARKED[:3]),
            "diagnosis": chance.choice(["angina", "asthma"]),
            "note": f"seen about Zq{site}matter{i}",
            "outcome": chance.choice(["ill", "well"]),
        }
        for i in range(ROWS)
    ]
    rows[0]["weight"], rows[17]["weight"] = 241.738291 + site, 21.619483 + site
    rows[1]["cost"], rows[68]["outcome"] = 6173.928471 + site, f"Zq{site}outcome"
    for i in 2, 18, 40, 41, 69:
        rows[i]["diagnosis"] = f"Zq{site}disease{i // 2}"
    numbers = {row[key] for row in rows for key in ("record", "weight", "dose", "cost")} - {"", 0}
    return rows, numbers


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def some(chance, *choices):
    """Each choice is a likelihood, a flag and its values."""
    return [
        f"--{flag}={chance.choice(values)}"
        for odds, flag, values in choices
        if chance.random() < odds
    ]


def random_query(chance):
    query = chance.choice(QUERIES)
    by_keys = query in ("distinct", "heavy-hitters") or (
        query == "histogram" and chance.random() < 0.5
    )
    low = chance.choice([0, 22, 60, 74.9, 110, 240])
    words = ["analyze", query, f"--column={chance.choice(WORDS if by_keys else NUMBERS)}"]
    words += some(
        chance,
        (0.4, "group-by", WORDS),
        (0.05, "max-per-client", [1, 11, ROWS - 1]),
        (0.15 * by_keys, "words", ["true"]),
        (0.4 * (not by_keys), "range", [f"{low},{low + width}" for width in (0.2, 30, 500)]),
        (0.5 * (query == "histogram" and not by_keys), "bins", [1, 2, 7, 500]),
        (0.5 * (query == "quantiles"), "quantiles", ["0,1", "0.01,0.5,0.99", "0.1,0.3,0.9"]),
        (0.1, "noise-multiplier", [0]),
    )
    return words


def random_training(chance):
    label = chance.choice(
        ["outcome"] * 4 + ["weight", "diagnosis", "smokes", "cost", "name", "record"]
    )
    flags = some(
        chance,
        (0.4, "features", ["age", "dose,sex", "diagnosis,cost", "smokes,age", "name", "note"]),
        (0.15, "categorical", ["age", "dose", "record", "smokes"]),
        (0.3, "steps", [1, 1, 2, 5]),
        (0.5, "batch-size", [1, 5, 10, 11, 55, 100]),
        (0.2, "test-fraction", [0, 0.02, 0.5, 0.9]),
        (0.1, "test-every", [2, 69]),
        (0.15, "missing", ["drop"]),
        (0.1, "task", ["classification", "regression"]),
        (0.5 * (label == "weight"), "positive", [">200", ">75", "241.738291"]),
        (0.15, "model", ["mlp:1", "mlp:40"]),
        (0.3, "algorithm", ["fedsgd", "scaffold", "ditto"]),
        (0.1, "no-shuffle", ["true"]),
        (0.1, "fine-tune", ["true"]),
        (0.3, "seed", range(9)),
    )
    return ["train", f"--label={label}", "--rounds=1", *flags]


def random_commands(seed, count):
    chance = random.Random(seed)
    filters = [*OFFERS, "record=8675017", "record!=8675000", "weight>240", "smokes=1"]
    for _ in range(count):
        words = (random_training if chance.random() < 0.35 else random_query)(chance)
        yield words + some(chance, (0.25, "where", filters), (0.05, "where", filters))


def find_planted(network, tmp_path, commands, *flags):
    """Searches what the caller prints, what it saves, and all that it is sent."""
    tables = [make_table(site) for site in range(3)]
    files = [write_table(tmp_path / f"s{i}.csv", rows) for i, (rows, _) in enumerate(tables)]
    proxies = [network.proxy(site) for site in network.sites(files, *flags)]
    numbers = set().union(*(numbers for _, numbers in tables))
    written = {str(x).encode() for x in numbers if len(str(x)) > 6}

    def is_in_text(text):
        return b"zq" in text.lower() or not written.isdisjoint(re.findall(rb"[\d.]+", text))

    def is_in_bytes(data):
        """Keys travel four letters to a word, and other bytes match two letters by chance."""
        starts = (
            np.frombuffer(data, "<f8", (len(data) - i) // 8, i) for i in range(8) if len(data) >= 8
        )
        return (
            re.search(b"[Zz]q[0-2][pmdo]", data)
            or np.isin(np.concatenate([[], *starts]), list(numbers)).any()
        )

    found, answered = [], 0
    for index, words in enumerate(commands):
        out = ["--out", tmp_path / f"run{index}"] * (words[0] == "train")
        masks = ["--secure-aggregation"] * (index % 4 == 0)
        done = run(
            *words,
            *out,
            *masks,
            *workers(*proxies[: 3 if masks else 1 + index % 3]),
            "--json",
            status=None,
        )
        assert done.returncode in (0, 1, 2) and (done.returncode == 0 or "hint: " in done.stderr)
        answered += done.returncode == 0
        texts = [(done.stdout + done.stderr).encode()]
        texts += [
            p.read_bytes()
            for p in (tmp_path / f"run{index}").glob("*")
            if p.suffix in (".json", ".csv", ".html")
        ]
        sent = [reply for p in proxies for method, _, reply in p.calls if method != "Mask"]
        sent += [p.read_bytes() for p in (tmp_path / f"run{index}").rglob("*") if p.is_file()]
        if any(map(is_in_text, texts)) or is_in_bytes(b"".join(sent)):
            found.append(words)
        for proxy in proxies:
            proxy.calls.clear()
    return found, answered


def test_no_planted_value_leaves(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_commands(1, 120), *SITE_FLAGS)
    assert found == [] and answered > 48


def test_the_search_finds_what_trusting_sites_give(network, tmp_path):
    found, _ = find_planted(network, tmp_path, random_commands(1, 30), "--trust-coordinator")
    assert len(found) > 5


def random_fits(seed, count):
    chance = random.Random(seed)
    terms = ["age", "age", "sex", "dose", "weight", "diagnosis", "diagnosis", "smokes", "cost"]
    terms += ["name", "record", "factor(age)", "factor(weight)", "sex:diagnosis", "smokes:weight"]
    terms += ["I(weight > 240)", "I(age >= 50)", "I(age == 41)", "I(weight^9)", "log(weight - 21)"]
    terms += ["I(age^2)", "log(dose)", "I(cost + smokes)", "offset(weight)", ". - note"]
    outcomes = [("weight", "gaussian")] * 4 + [("outcome", "binomial")] * 3
    outcomes += [("cost", "gaussian"), ("smokes", "binomial"), ("age", "poisson")]
    outcomes += [("dose", "gamma"), ("I(weight > 240)", "binomial"), ("record", "gaussian")]
    for _ in range(count):
        outcome, family = chance.choice(outcomes)
        formula = f"{outcome} ~ {' + '.join(chance.sample(terms, chance.choice([1, 1, 2])))}"
        words = ["fit", "glm", f"--formula={formula}{chance.choice(['', '', ' - 1'])}"]
        words.append(f"--family={family}")
        yield words + some(
            chance,
            (0.15, "weights", ["cost", "smokes", "dose"]),
            (0.2, "errors", ["robust"]),
            (0.15, "where", OFFERS),
        )


def test_fits_show_no_planted_value(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_fits(4, 70), *SITE_FLAGS)
    assert found == [] and answered > 14


def random_models_of_sites(seed, count):
    chance = random.Random(seed)
    terms = ["age", "sex", "dose", "diagnosis", "smokes", "cost", "sex:diagnosis", "factor(age)"]
    outcomes = [("weight", "gaussian"), ("outcome", "binomial"), ("age", "poisson")]
    for index in range(count):
        outcome, family = chance.choice(outcomes)
        group = chance.choice(["", " + (1 | site)", " + (1 | site)", " + (1 | name)"])
        formula = f"--formula={outcome} ~ {chance.choice(terms)}{group}"
        # Every fourth command is masked.
        yield ["fit", "glm", formula, f"--family={family}", *["--by-site"] * (index % 4 > 0)]


def test_models_of_the_sites_show_no_planted_value(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_models_of_sites(6, 24), *SITE_FLAGS)
    assert found == [] and answered > 5


def test_no_coefficient_rests_on_fewer_than_ten_rows(network, tmp_path):
    found, checked = find_thin(network, tmp_path, random_fits(5, 70), *SITE_FLAGS)
    assert found == [] and checked > 300


def test_the_search_finds_a_fit_to_few_rows_at_a_trusting_site(network, tmp_path):
    found, _ = find_thin(network, tmp_path, random_fits(5, 30), "--trust-coordinator")
    assert any(moved for _, moved, _ in found)


def random_survivals(seed, count):
    chance = random.Random(seed)
    times = ["weight", "weight", "age", "dose", "cost", "record"]
    events = ['outcome == "ill"'] * 3 + ['sex == "f"'] * 2 + ["smokes", "weight > 240", "name"]
    terms = ["age", "sex", "dose", "diagnosis", "smokes", "cost", "age + strata(diagnosis)"]
    for _ in range(count):
        time, event = chance.choice(times), chance.choice(events)
        if chance.random() < 0.5:
            words = ["analyze", "survival", f"--time={time}", f"--event={event}"]
            words += some(chance, (0.4, "group-by", WORDS), (0.2, "entry", ["dose", "smokes"]))
        else:
            time = chance.choice(["", "", "", "dose, "]) + time + chance.choice(["", "", " - 22"])
            words = ["fit", "cox", f"--formula=Surv({time}, {event}) ~ {chance.choice(terms)}"]
        yield words + some(chance, (0.15, "where", OFFERS))


def test_survival_shows_no_planted_value(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_survivals(6, 50), *SITE_FLAGS)
    assert found == [] and answered > 10


def test_no_survival_count_is_under_ten(network, tmp_path):
    found, checked = find_thin(network, tmp_path, random_survivals(7, 50), *SITE_FLAGS)
    assert found == [] and checked > 200


def numbers_in(value, path=()):
    """An accuracy moves in steps, and so by chance; the loss beside it has the same rows."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            name = item.get("key", key) if isinstance(item, dict) else key
            yield from numbers_in(item, (*path, name))
    elif isinstance(value, int | float) and path[-1] not in ("seconds", "test_accuracy"):
        yield path, value


def answer(words, site, folder):
    out = ["--out", folder] * (words[0] == "train")
    done = run(*words, *out, *workers(site), "--json", status=None)
    result = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else {}
    if out and result:
        result["data"] = json.loads((folder / "run.json").read_text())["data"]
        result["model"] = {
            k: v.tolist() for k, v in load_file(folder / "model.safetensors").items()
        }
    shutil.rmtree(folder, ignore_errors=True)
    return dict(numbers_in(result))


def nudged(rows, which):
    """Changes the numbers of some rows, but not which of them pass a filter or are unusual."""
    chance = random.Random(0)
    changes = {"weight": 2, "dose": 0.3, "cost": 50}
    return [
        {
            key: value + changes[key] * chance.uniform(1, 2)
            if i in which and key in changes and value
            else value
            for key, value in row.items()
        }
        for i, row in enumerate(rows)
    ]


def is_count(words, path):
    counted = words[1] == "count" and path[0] == "result" and "--count=clients" not in words
    in_table = words[1] in TABLES and (
        path[-1] in ("rows", "missing")
        or path[0] == "groups"
        or bool({"counts", "row_totals", "column_totals"} & set(path))
    )
    return counted or in_table or path[-1] in ("count", "examples", "events", "censored", "at_risk")


def find_thin(network, tmp_path, commands, *flags):
    """A number rests on few rows if it is a small count, or if it moves with nine rows and not with
    all the others. The three sites differ in nothing else: they share a name and a secret."""
    rows, _ = make_table(0)
    worlds = [rows, nudged(rows, MARKED), nudged(rows, set(range(ROWS)) - set(MARKED))]
    sites = []
    for index, table in enumerate(worlds):
        (tmp_path / f"state{index}").mkdir()
        (tmp_path / f"state{index}/secret").write_bytes(b"s" * 32)
        file = write_table(tmp_path / f"s{index}.csv", table)
        sites.append(
            network.serve("--data", file, "--name=s", "--state", tmp_path / f"state{index}", *flags)
        )
    found, checked = [], 0
    for words in commands:
        first = answer(words, sites[0], tmp_path / "run")
        few, rest = (answer(words, site, tmp_path / "run") if first else {} for site in sites[1:])
        counts = [value for path, value in first.items() if is_count(words, path)]
        moved = [
            path
            for path, value in first.items()
            if not is_count(words, path) and few.get(path, value) != value == rest.get(path)
        ]
        is_of_all = words[1] in ("count", "histogram") and not re.search(
            "where|words|dose|noise|max-per", str(words)
        )
        rest_count = [ROWS - sum(counts)] if is_of_all and counts else []
        checked += len(first)
        if moved or any(0 < count < 10 for count in counts + rest_count):
            found.append((words, moved, counts))
    return found, checked


def test_no_number_rests_on_fewer_than_ten_rows(network, tmp_path):
    found, checked = find_thin(network, tmp_path, random_commands(2, 120), *SITE_FLAGS)
    assert found == [] and checked > 300


def test_the_search_finds_the_few_rows_at_a_trusting_site(network, tmp_path):
    found, _ = find_thin(network, tmp_path, random_commands(2, 40), "--trust-coordinator")
    assert any(moved for _, moved, _ in found) and len(found) > 5


def random_scorings(tmp_path, count):
    """Of models from other rows, some with weights so large that they cut the rows sharply."""
    chance = random.Random(3)
    table = write_table(tmp_path / "other.csv", make_table(9)[0][3:17] + make_table(9)[0][19:68])
    for index in range(count):
        label, *task = chance.choice(
            [["outcome"]] * 3
            + [["weight"], ["weight", "--positive=>75"], ["age", "--task=poisson"]]
            + [["weight", "--task=quantile", "--set=quantiles=[0.05,0.5]"]]
        )
        features = chance.choice(["dose", "dose,sex,diagnosis", "weight,diagnosis"])
        features = features.replace(label, "dose")
        folder = tmp_path / f"scored{index}"
        flags = [f"--label={label}", f"--features={features}", "--rounds=3", "--partition=iid:2"]
        run("train", table, *flags, *task, "--out", folder)
        scale, path = chance.choice([1, 1, 30, 1e4]), folder / "model.safetensors"
        save_file({name: scale * x for name, x in load_file(path).items()}, path)
        yield ["eval", folder, *some(chance, (0.3, "where", OFFERS))]
    for index, words in enumerate(random_fits(6, count)):
        folder = tmp_path / f"fitted{index}"
        if run(*words[:2], table, *words[2:], "--out", folder, status=None).returncode == 0:
            yield ["eval", folder]


def test_scores_show_no_planted_value(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_scorings(tmp_path, 16), *SITE_FLAGS)
    assert found == [] and answered > 12


def test_no_score_rests_on_fewer_than_ten_rows(network, tmp_path):
    found, checked = find_thin(network, tmp_path, random_scorings(tmp_path, 16), *SITE_FLAGS)
    assert found == [] and checked > 100


def random_tables(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        query = chance.choice(TABLES)
        names = NUMBERS if query == "correlation" else NUMBERS + WORDS
        pairs = [",".join(chance.sample(sorted(set(names)), 2))]
        words = ["analyze", query]
        yield words + some(
            chance,
            (1 if query == "crosstab" else 0.5, "column", pairs),
            (0.7 * (query == "describe"), "group-by", [*WORDS, "sex", "sex,outcome", "site"]),
            (0.2 * (query == "describe"), "categorical", NUMBERS),
            (0.2 * (query != "crosstab"), "numeric", ["cost,smokes", "record"]),
            (0.25, "where", OFFERS),
        )


def test_tables_show_no_planted_value(network, tmp_path):
    found, answered = find_planted(network, tmp_path, random_tables(6, 30), *SITE_FLAGS)
    assert found == [] and answered > 15


def test_no_cell_of_a_table_rests_on_fewer_than_ten_rows(network, tmp_path):
    found, checked = find_thin(network, tmp_path, random_tables(7, 30), *SITE_FLAGS)
    assert found == [] and checked > 500


def test_the_search_finds_small_cells_at_a_trusting_site(network, tmp_path):
    found, _ = find_thin(network, tmp_path, random_tables(7, 12), "--trust-coordinator")
    assert len(found) > 3
