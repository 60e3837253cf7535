"""`hansa data` for a study: the sites' columns, a table against a schema, and made-up rows."""

import csv
import datetime
import json
import re
import shlex

import numpy as np
import pytest
from conftest import last, refused, run, write_schema, write_table
from servers import workers

ROW = np.arange(120)
PRIVATE = ["--privacy-unit", "example", "--noise-multiplier", 1, "--rounds", 1]


def patients(seed, **changes):
    """A site's columns. A change of None takes one away."""
    random = np.random.default_rng(seed)
    columns = {
        "age": random.integers(20, 81, 120),
        "weight": random.normal(75, 10, 120).round(1),
        "sex": np.array(["female", "male"])[ROW % 2],
        "smoker": (random.random(120) < 0.3).astype(int),
        "time": np.ceil(random.exponential(300, 120)).astype(int),
        "status": random.integers(1, 3, 120),
        "ill": np.array(["yes", "no", "no"])[ROW % 3],
        **changes,
    }
    return {name: cells for name, cells in columns.items() if cells is not None}


@pytest.fixture
def site(network, tmp_path):
    def start(name, *flags, **changes):
        path = write_table(tmp_path / f"{name}.csv", **patients(len(network.started), **changes))
        return network.serve("--data", path, *flags)

    return start


@pytest.fixture
def schema(tmp_path):
    return write_schema(
        tmp_path / "study.json",
        age=(18, 90),
        weight=(30.0, 150.0),
        sex=["female", "male"],
        smoker=(0, 1),
        ill=["no", "yes"],
    )


def differences(result):
    return {
        (each.get("column"), each["about"]): {
            group["value"]: group.get("sites") for group in each["groups"]
        }
        for each in result["differences"]
    }


def read(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(np.array, zip(*rows, strict=True)), strict=True))


# ---- The sites' columns ----


def test_sites_that_agree_have_no_differences(site):
    rare = np.where(ROW < 3, "intersex", patients(0)["sex"])
    sites = workers(site("east", sex=rare), site("west"))
    result = last("data", *sites)
    assert result["differences"] == [] and "withheld" not in result
    assert [column["name"] for column in result["columns"]] == list(patients(0))
    assert result["columns"][2]["sites"]["east"] == {
        "name": "sex",
        "kind": "category",
        "levels": ["female", "male"],
    }
    shown = run("data", *sites).stdout
    assert "no differences" in shown and re.search(r"age +number +number", shown)
    assert "intersex" not in shown + json.dumps(result)


def test_each_kind_of_difference_is_shown_with_its_sites(site):
    kilos = [f"{60 + i % 30} kg" for i in ROW]
    sites = [
        site("east", "--label=ill", weight=kilos, **{"heart rate": 60 + ROW % 7}),
        site("north", "--label=ill", weight=kilos, **{"heart rate": 60 + ROW % 7}),
        site(
            "west",
            "--offer=Age,weight,sex,smokes,status,ill,heart_rate",
            age=None,
            Age=20 + ROW % 50,
            weight=[f"{130 + i % 30} lb" for i in ROW],
            sex=np.array(["F", "M"])[ROW % 2],
            smoker=None,
            smokes=ROW % 2,
            status=np.array(["dead", "alive"])[ROW % 2],
            heart_rate=60 + ROW % 7,
        ),
    ]
    result, most, west = last("data", *workers(*sites)), ["east", "north"], ["west"]
    assert differences(result) == {
        (None, "label"): {"'ill'": most, "no label": west},
        ("age", "name"): {"'age'": most, "'Age'": west},
        ("heart rate", "name"): {"'heart rate'": most, "'heart_rate'": west},
        ("weight", "unit"): {"kg": most, "lb": west},
        ("sex", "levels"): {"'female', 'male'": most, "'F', 'M'": west},
        ("smoker", "presence"): {"offered": most, "absent": west},
        ("smokes", "presence"): {"absent": most, "offered": west},
        ("time", "presence"): {"offered": most, "not offered": west},
        ("status", "kind"): {"number": most, "category": west},
    }
    shown = run("data", *workers(*sites)).stdout
    assert "--map 'sex:F=female' --map 'sex:M=male'" in shown and "has 'smokes'" in shown


def test_the_flags_that_are_shown_bring_the_sites_together(site):
    words = np.array(["it's Mild", "severe"])[ROW % 2]
    other = np.array(["it's_mild", "sev"])[ROW % 2]
    east = site("east", grade=words)
    (found,) = last("data", *workers(east, site("west", grade=other)))["differences"]
    cured = site("west", *shlex.split(found["groups"][1]["flags"]), grade=other)
    assert last("data", *workers(east, cured))["differences"] == []
    run("train", *workers(east, cured), "--label=ill", "--rounds=1")


def test_masks_hide_which_site_has_which_levels(site):
    short = np.array(["Y", "N"])[ROW % 2]
    sites = [site("east", "--require-secure-aggregation"), site("north"), site("west", ill=short)]
    result = last("data", *workers(*sites))
    assert differences(result) == {("ill", "levels"): {"'no', 'yes'": None, "'N', 'Y'": None}}
    assert result["differences"][0]["groups"][1]["flags"] == "--map 'ill:N=no' --map 'ill:Y=yes'"
    assert "masked" in result["withheld"][0]
    assert all("levels" not in own for each in result["columns"] for own in each["sites"].values())
    alone = last("data", *workers(sites[0]))
    assert len(alone["columns"]) == 7 and "not shown" in alone["withheld"][1]


def test_a_site_with_a_budget_shows_its_schema(site, schema, tmp_path):
    budget = site("east", "--label=ill", "--max-epsilon=1", *schema)
    sites = workers(budget, site("west", "--label=ill", "--drop=time"))
    result = last("data", *sites)
    assert result["columns"][0]["sites"]["east"] == {
        "name": "age",
        "kind": "number",
        "min": 18,
        "max": 90,
    }
    assert differences(result) == {
        ("status", "presence"): {"not in the schema": ["east"], "offered": ["west"]}
    }
    run("data", *sites, "--made-up=500", "-o", tmp_path / "rows.csv")
    run("data", tmp_path / "rows.csv", "--label=ill", *schema)
    assert "refused" not in budget.log()


def test_a_site_that_refuses_leaves_the_others_compared(site, tmp_path):
    sites = workers(site("east"), site("west", ill=None))
    east, west = last("data", *sites, "--label=ill")["sites"]
    assert "error" not in east and "the site's data has no column 'ill'" in west["error"]
    shown = run("data", *sites, "--label=ill").stdout
    assert shown.startswith("1 of 2 sites") and str(tmp_path) not in shown
    assert "has no column 'nothing'" in refused("data", *sites, "--label=nothing")


def test_many_columns_stay_readable_and_text_stays_text(site):
    wide = {f"x{i}": ROW / 7 + i for i in range(500)}
    odd = {"a\x1b[2Jb": np.array(["\x1b]0;x\x07", "\u202eup"])[ROW % 2]}
    sites = workers(site("east", **wide), site("west", **wide, **odd))
    shown = run("data", *sites).stdout
    assert len(shown.splitlines()) < 70 and "and 458 more with no difference" in shown
    assert "* a?[2Jb" in shown and not set(shown) & set("\x1b\x07\u202e")


def test_many_sites_are_summed_up(site):
    sites = [site(f"s{i}", smoker=None if i == 3 else ROW % 2) for i in range(7)]
    shown = run("data", *workers(*sites)).stdout
    assert "number at 6; absent at 1" in shown and "s0, s1, s2, s4 and 2 more: offered" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.csv --workers=127.0.0.1:1", "either at them or at DATA"),
        ("a.csv --made-up=5 -o b.csv", "and not DATA"),
        ("--made-up=5 -o b.csv", "give --workers, --hub or --schema"),
        ("--schema=s.json --made-up=5", "--output"),
        ("--schema=s.json", "DATA is missing"),
    ],
)
def test_flags_that_do_not_go_together(words, message, tmp_path):
    assert message in run("data", *words.split(), status=2, cwd=tmp_path).stderr


# ---- A table against a schema ----


def faults_of(*words):
    done = run("data", *words, "--json", status=1)
    return {each["column"]: each for each in json.loads(done.stdout)["faults"]}, done.stderr


def test_a_good_table_is_told_so(schema, tmp_path):
    path = write_table(tmp_path / "good.csv", ";", **patients(0, sex=["MALE", "Female"] * 60))
    assert last("data", path, *schema, "--label=ill") == {
        "faults": [],
        "rows": 120,
        "columns": 5,
        "fits": True,
    }
    assert "also needs --label" in run("data", path, *schema).stdout
    piped = run("data", "/dev/stdin", *schema, "--label=ill", input=path.read_text())
    assert "fits the schema" in piped.stdout


def test_all_the_faults_come_in_one_message(schema, tmp_path):
    age = patients(0)["age"].astype(object)
    age[[3, 10, 50, 70]] = 999
    weight = patients(0)["weight"].astype(object)
    weight[7] = "refused"
    changes = {"age": age, "weight": weight, "sex": ["F", "M"] * 60, "smoker": ["yes", "no"] * 60}
    path = write_table(tmp_path / "bad.csv", **patients(0, **changes, ill=None, il=["no"] * 120))
    faults, message = faults_of(path, *schema, "--label=ill")
    assert "5 faults" in message and all(each["fault"] in message for each in faults.values())
    assert "did you mean 'il'?" in faults["ill"]["fault"]
    assert "max of 90 in 4 rows (lines 5, 12, 52, ...), where it is 999" in faults["age"]["fault"]
    assert "'refused' in 1 row (line 9)" in faults["weight"]["fault"]
    assert faults["sex"]["flags"] == "--map sex:F=female --map sex:M=male"
    write_table(path, **patients(0, **changes))
    cures = shlex.split(" ".join(each["flags"] for each in faults.values()))
    assert last("data", path, *schema, "--label=ill", *cures)["fits"]
    run("train", path, *schema, "--label=ill", *cures, *PRIVATE, cwd=tmp_path)


def test_a_long_list_of_faults_is_whole(tmp_path):
    names = [f"measurement{i}" for i in range(60)]
    schema = write_schema(tmp_path / "s.json", **dict.fromkeys(names, (0, 1)))
    path = write_table(tmp_path / "t.csv", **dict.fromkeys(names, ROW))
    message = refused("data", path, *schema)
    assert all(f"'{name}' is above" in message for name in names) and "60 faults" in message


@pytest.mark.parametrize(
    ("changes", "flags", "column", "fails"),
    [
        ({"ill": ["yes", "no", "maybe"] * 40}, [], "ill", True),
        ({"weight": None}, [], "weight", True),
        ({"weight": None}, ["--drop=weight"], None, False),
        ({"sex": ROW % 2}, [], "sex", True),
        ({"weight": ["70 kg", "150 lb"] * 60}, [], "weight", True),
        ({"age": ["50", "NA", ""] * 40}, [], None, False),
        ({"age": [18, 90] * 60, "Notes": ["x"] * 120}, [], None, False),
        ({"age": [50, 5] * 60}, ["--where=age>=18"], None, False),
        # These three would run, and be wrong.
        ({"sex": ["female", "male", "mael"] * 40}, [], "sex", False),
        ({"weight": 70000 + ROW}, [], "weight", False),
        ({"ill": ["Y", "N"] * 60}, ["--positive=yes"], "ill", False),
    ],
)
def test_the_check_agrees_with_a_private_run(schema, tmp_path, changes, flags, column, fails):
    words = [
        write_table(tmp_path / "t.csv", **patients(0, **changes)),
        *schema,
        "--label=ill",
        *flags,
    ]
    run("train", *words, *PRIVATE, status=int(fails), cwd=tmp_path)
    assert list(faults_of(*words)[0]) == [column] if column else last("data", *words)["fits"]


def test_dates_and_a_task_are_checked(tmp_path):
    schema = write_schema(tmp_path / "s.json", seen=("2020-01-01", "2020-12-31"))
    seen = ["01/02/2020", "25/02/2020", "31/12/2020 10:00", "01/01/2021"] * 30
    path = write_table(tmp_path / "t.csv", seen=seen, time=ROW - 1, event=ROW % 2)
    words = [path, *schema, "--task=cox", "--label=time,event"]
    assert "--date-order" in faults_of(*words)[1]
    faults, _ = faults_of(*words, "--date-order=dmy")
    assert "in 30 rows (lines 5, 9, 13, ...), where it is 2021-01-01" in faults["seen"]["fault"]
    assert "line 2 has '-1'" in faults["time"]["fault"]
    write_table(path, seen=["01/02/2020", "02/25/2020"] * 60, time=ROW, event=ROW % 2)
    assert "--date-order" in faults_of(*words)[0]["seen"]["cure"]


# ---- Made-up rows ----


def test_made_up_rows_are_like_the_sites(site, tmp_path):
    seen = [datetime.date(2021, 1, 1) + datetime.timedelta(int(i)) for i in 3 * ROW]
    flags = ["--label=ill", "--offer=age,weight,sex,smoker,time,status,seen"]
    sites = workers(*(site(name, *flags, seen=seen, note=ROW) for name in ("east", "west")))
    path = tmp_path / "rows.csv"
    result = last("data", *sites, "--made-up=2000", "--client-column=site", "-o", path)
    assert result["flags"] == "--client-column site --label ill"
    made = read(path)
    assert set(made) == {*patients(0), "seen", "site"}
    for name, values in {"smoker": "01", "status": "12", "site": ["east", "west"]}.items():
        assert set(made[name]) == set(values)
    assert set(made["sex"]) == {"female", "male"} and set(made["ill"]) == {"yes", "no"}
    assert made["time"].astype(int).min() > 0 and any("." in cell for cell in made["weight"])
    assert all(cell.isdigit() for cell in made["age"])
    assert all(re.fullmatch(r"202[012]-\d\d-\d\d", cell) for cell in made["seen"])
    numbers = {name: made[name].astype(float) for name in ("age", "weight", "time", "smoker")}
    for name, values in numbers.items():
        real = np.concatenate([patients(seed)[name] for seed in (0, 1)])
        assert abs(values.mean() - real.mean()) < 0.15 * real.std()
        assert values.std() == pytest.approx(real.std(), rel=0.15)
    assert np.abs(np.corrcoef(list(numbers.values())) - np.eye(4)).max() < 0.1
    run("train", path, *result["flags"].split(), "--rounds=1", cwd=tmp_path)
    formula = "--formula=Surv(time, status) ~ age + sex + strata(site)"
    assert last("fit", "cox", path, formula)["rows"] == 2000
    run("fit", "glm", path, "--formula=smoker ~ log(time) + ill", "--family=binomial")
    run("analyze", "describe", path, "--group-by=ill")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ""),
        (["--label=weight", "--require-secure-aggregation"], "--label weight"),
        (["--label=age", "--positive=>50"], "--label age --positive '>50'"),
        (["--label=time,smoker", "--task=cox"], "--label time --label smoker --task cox"),
        (["--label=ill", "--categorical=status"], "--categorical status --label ill"),
    ],
)
def test_made_up_rows_train_with_the_sites_own_flags(site, tmp_path, flags, expected):
    path, sites = tmp_path / "rows.csv", workers(site("east", *flags), site("west", *flags))
    assert last("data", *sites, "--made-up=100", "-o", path)["flags"] == expected
    assert set(read(path)) == set(patients(0)) and all(map(str.isdigit, read(path)["age"]))
    run("train", path, *shlex.split(expected or "--label=ill"), "--rounds=1", cwd=tmp_path)


def test_made_up_rows_leave_out_what_the_sites_do_not_share(site, tmp_path):
    west = site("west", "--label=weight", smoker=None, status=["dead", "alive"] * 60)
    path, sites = tmp_path / "rows.csv", workers(site("east", "--label=ill"), west)
    done = run("data", *sites, "--made-up=50", "-o", path)
    assert "'smoker', 'status'" in done.stderr and "differ in 3 ways" in done.stderr
    assert done.stdout.endswith("\n--label ill\n")
    assert set(read(path)) == {"age", "weight", "sex", "time", "ill"}


def test_the_seed_chooses_the_rows_and_is_not_sent(site, tmp_path):
    sites, texts = workers(site("east", "--seed=9")), []
    for seed in 1, 1, 2:
        run("data", *sites, "--made-up=20", "--seed", seed, "-o", tmp_path / "rows.csv")
        texts.append((tmp_path / "rows.csv").read_text())
    assert texts[0] == texts[1] != texts[2]


def test_made_up_rows_fit_their_schema(tmp_path):
    schema = write_schema(
        tmp_path / "s.json",
        age=(18, 90),
        share=(0.0, 1.0),
        flag=(0, 1),
        time=(0, 20),
        seen=("2020-01-01", "2020-01-03"),
        protein=["none", "+", "++", 'a, "b"'],
        ill=["no", "yes"],
    )
    path = tmp_path / "rows.csv"
    flags = last("data", *schema, "--label=ill", "--made-up=300", "-o", path)["flags"]
    made = read(path)
    assert set(made["age"].astype(int)) == set(range(18, 91))
    assert set(made["flag"]) == {"0", "1"} and len(set(made["share"])) > 50
    assert set(made["time"].astype(int)) == set(range(1, 21))
    assert set(made["seen"]) == {"2020-01-01", "2020-01-02", "2020-01-03"}
    assert set(made["protein"]) == {"none", "'+", "'++", 'a, "b"'}
    assert last("data", path, *schema, *shlex.split(flags))["fits"]
    run("train", path, *schema, *shlex.split(flags), *PRIVATE, cwd=tmp_path)
    cox = ["--task=cox", "--label=days,died"]
    run("data", *schema, *cox, "--made-up=100", "-o", path)
    run("train", path, *cox, "--rounds=1", cwd=tmp_path)


# ---- What a site offers ----


def offered_by(network, tmp_path, **columns):
    path = write_table(tmp_path / f"t{len(network.started)}.csv", **columns)
    listed = last("data", *workers(network.serve("--data", path)))["columns"]
    return {
        column["name"]
        for column in listed
        for own in column["sites"].values()
        if own["kind"] != "not offered"
    }


RANDOM = np.random.default_rng(1)
PERSON = np.repeat(np.arange(30), 12)
SHUFFLED = RANDOM.permutation(PERSON)
NAMES = np.array(
    [a + b for a in ("An", "Be", "Ca", "Do", "El") for b in ["na", "la", "ra", "mi", "to", "si"]]
)


@pytest.mark.parametrize(
    "columns",
    [
        {"who": NAMES[SHUFFLED]},
        {"subj_code": np.array(list("abcdefgh"))[SHUFFLED % 8]},
        {"ref": [f"K-{i + 1}" for i in SHUFFLED]},
        {"ref": [f"{NAMES[i]} {NAMES[-i]}son" for i in SHUFFLED]},
        {"ref": [f"{hash((i, 7)) % 16**8:08x}" for i in SHUFFLED.tolist()]},
        {"ref": RANDOM.choice(np.arange(10000, 99999), 30, replace=False)[SHUFFLED]},
        {"ref": PERSON + 1},
        {"ref": NAMES[SHUFFLED], "sex": SHUFFLED % 2},
        {"ref": NAMES[SHUFFLED], "a": SHUFFLED % 2, "b": SHUFFLED % 5},
        {"ref": NAMES[np.tile(np.arange(30), 12)], "visit": np.repeat(np.arange(12), 30)},
        {"ref": NAMES[SHUFFLED % 8], "sex": SHUFFLED % 2, "age": 40 + SHUFFLED % 8 // 2},
        {"hospital_no": SHUFFLED * 3, "sex": SHUFFLED % 2, "age": 40 + SHUFFLED % 7},
    ],
    ids=lambda columns: "-".join(columns),
)
def test_people_with_many_rows_are_withheld_under_any_name(network, tmp_path, columns):
    identifier, *others = columns
    offered = offered_by(network, tmp_path, **columns, result=RANDOM.normal(size=360))
    assert offered == {*others, "result"}
    sites = workers(network.started[0])
    assert "withholds" in refused(
        "analyze", "mean", "--column=result", "--group-by", identifier, *sites
    )


def test_ordinary_categories_are_offered(network, tmp_path):
    def draw(levels):
        return np.array(levels)[RANDOM.integers(0, len(levels), 360)]

    reading = RANDOM.integers(20, 40, 360)
    columns = {
        "insurance": draw(["yes", "no"]),
        "passport": draw([0, 1]),
        "nhs": draw(["private", "public", "none"]),
        "address": draw(["urban", "rural"]),
        "patient": draw(["inpatient", "outpatient"]),
        "subject": draw(["maths", "history", "art"]),
        "hospital": [f"H{i:02}" for i in PERSON],
        "region": PERSON % 4,
        "beds": 100 + 7 * (PERSON % 9),
        "where": draw([f"ward {i}" for i in range(20)]),
        "cause": draw([f"{letter}{i}.9" for letter in "EIJK" for i in range(10, 15)]),
        "employer": draw(NAMES[:20]),
        "reading": reading,
        "high": (reading > 30).astype(int),
        "band": np.array(["low", "middle", "top", "top"])[(reading - 20) // 5],
        "sex": draw(["female", "male"]),
    }
    assert offered_by(network, tmp_path, **columns) == set(columns)


def test_no_error_shows_a_sites_path(site, tmp_path):
    east = site("east", "--name=first")
    for words in [
        "analyze mean --column=agee",
        "fit glm --formula=age~wieght",
        "train --label=il",
        "train --label=ill --features=agee",
    ]:
        message = refused(*words.split(), *workers(east))
        assert "the site's data has no column" in message and "did you mean" in message
        assert "east" not in message and str(tmp_path) not in message
    assert str(tmp_path / "east.csv") in east.log()
