"""Trees' model files and exports. XGBoost and ONNX Runtime must predict as `hansa predict` does."""

import io
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from conftest import refused, run, run_python, save_arrays, write_schema
from safetensors.numpy import load_file, save_file

long = pytest.mark.long
WARDS = [f"w{i}" for i in range(40)]


def features(count, seed):
    """With gaps, and with a whole number that often lies on a threshold."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "dose": random.normal(size=count).round(3),
            "arm": random.choice(["placebo", "a", "b"], count),
            "age": random.integers(20, 60, count).astype(float),
            "weight": random.normal(70, 9, count).round(1),
            "ward": random.choice(WARDS, count),
        }
    )
    return table.mask(random.random(table.shape) < 0.1)


def signal(table):
    odd = table.ward.isin(WARDS[::2])
    return table.dose.fillna(2) + (table.arm == "b") + table.age.fillna(20) / 20 + 2 * odd - 3


def train(folder, table, *flags, rounds=4, **labels):
    table.assign(**labels).to_csv(folder / "train.csv", index=False)
    words = ["--label", ",".join(labels), "--model=trees", "--rounds", rounds, *flags]
    run("train", folder / "train.csv", *words, "--out", folder / "run")
    return folder / "run"


def predictions(folder, data):
    """The probabilities, if there are any."""
    if isinstance(data, pd.DataFrame):
        data.to_csv(folder.parent / "new.csv", index=False)
        data = folder.parent / "new.csv"
    found = pd.read_csv(io.StringIO(run("predict", folder, data).stdout))
    chances = found.filter(regex="^probabilit")
    return (chances if chances.shape[1] else found.filter(regex="^prediction")).to_numpy(float)


def columns_of(folder):
    return json.loads((folder / "run.json").read_text())["data"]["columns"]


def numbers(column, cells):
    if column["kind"] == "date":
        return (pd.to_datetime(cells) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return cells.astype(float)


def one_hot(folder, table):
    parts = [
        table[c["name"]].astype(str).to_numpy()[:, None] == np.array(c["levels"], object)
        if c["kind"] == "category"
        else numbers(c, table[c["name"]]).to_numpy()[:, None]
        for c in columns_of(folder)
    ]
    return np.hstack(parts, dtype=float)


def frame(folder, table):
    """Its levels are in an order of their own, and one that the model has not seen is missing."""

    def cells(column):
        given = table[column["name"]]
        if column["kind"] != "category":
            return numbers(column, given) - column.get("origin", 0)
        levels = pd.Index(column["levels"][::-1]).astype(given.dtype)
        return given.where(given.isin(levels)).astype(pd.CategoricalDtype(levels))

    return pd.DataFrame({column["name"]: cells(column) for column in columns_of(folder)})


def from_onnx(folder, x):
    path = folder.parent / "model.onnx"
    run("export", folder, "-o", path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    dtype = {"tensor(float)": np.float32, "tensor(double)": float}[session.get_inputs()[0].type]
    return session.run(None, {"x": x.astype(dtype)})[0].reshape(len(x), -1)


def to_xgboost(folder):
    path = folder.parent / "model.json"
    said = run("export", folder, "-o", path).stderr
    json.loads(path.read_text())
    return xgboost.Booster(model_file=path), said


def from_xgboost(booster, x):
    return booster.predict(xgboost.DMatrix(x, enable_categorical=True)).reshape(len(x), -1)


def check_same(found, expected):
    """XGBoost gives only the second of two classes."""
    if found.shape[1] == 1:
        expected = expected[:, -1:]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def new_rows():
    table = features(200, 1)
    table.loc[:9, "ward"] = "unseen"
    return table


def check_both(folder, table):
    expected = predictions(folder, table)
    check_same(from_onnx(folder, one_hot(folder, table)), expected)
    booster, said = to_xgboost(folder)
    found = from_xgboost(booster, frame(folder, table).set_axis(booster.feature_names, axis=1))
    check_same(np.sort(found) if "sort them" in said else found, expected)
    return booster, said


def objective(booster):
    return json.loads(booster.save_config())["learner"]["objective"]["name"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    table = features(600, 0)
    y = np.where(signal(table) > 0, "yes", "no")
    return train(tmp_path_factory.mktemp("trees"), table, "--set=depth=3", y=y)


@pytest.fixture
def copy(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "run"))


# ---- Exports ----


def test_onnx_runtime_predicts_the_same(copy):
    expected = predictions(copy, new_rows())
    check_same(from_onnx(copy, one_hot(copy, new_rows())), expected)
    assert len(np.unique(expected[:, 1])) > 20


def test_xgboost_predicts_the_same(copy):
    expected, rows = predictions(copy, new_rows()), frame(copy, new_rows())
    booster, said = to_xgboost(copy)
    check_same(from_xgboost(booster, rows), expected)
    assert booster.feature_names == list(rows) and "warning" not in said
    assert booster.feature_types == ["float", "c", "float", "float", "c"]
    assert json.loads(booster.attr("hansa_data"))["label"]["classes"] == ["no", "yes"]
    classifier = xgboost.XGBClassifier()
    classifier.load_model(copy.parent / "model.json")
    check_same(classifier.predict_proba(rows), expected)


def test_xgboost_gets_the_gains_and_covers_of_only_the_real_splits(copy):
    weights, nodes = load_file(copy / "model.safetensors"), to_xgboost(copy)[0].trees_to_dataframe()
    splits, leaves = nodes[nodes.Feature != "Leaf"], nodes[nodes.Feature == "Leaf"]
    np.testing.assert_allclose(
        np.sort(splits.Gain), np.sort(weights["gains"][weights["columns"] >= 0])
    )
    np.testing.assert_allclose(
        np.sort(leaves.Cover), np.sort(weights["covers"][weights["covers"] > 0])
    )
    np.testing.assert_allclose(nodes[nodes.Node == 0].Cover, weights["covers"].sum((1, 2)), 1e-6)


TASKS = {
    "classification": ("multi:softprob", lambda s: {"y": np.digitize(s, [-1, 0, 1])}),
    "regression": ("reg:squarederror", lambda s: {"y": 5000 + 300 * s}),
    "multi-regression": ("reg:squarederror", lambda s: {"y": s, "z": 1e6 - 40 * s**2}),
    "multi-label": ("binary:logistic", lambda s: {"y": 1 * (s > 0), "z": 1 * (abs(s) > 2)}),
    "poisson": ("count:poisson", lambda s: {"y": np.exp(2 + s / 2).round()}),
    "quantile": ("reg:squarederror", lambda s: {"y": 100 + 10 * s}),
}


@long
@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_exported_in_the_labels_units(task, tmp_path):
    table, (name, labels) = features(600, 0), TASKS[task]
    folder = train(tmp_path, table, "--task", task, "--set=depth=3", **labels(signal(table)))
    booster, said = check_both(folder, new_rows())
    assert objective(booster) == name and ("sort them" in said) == (task == "quantile")
    rows = frame(folder, new_rows())
    model = xgboost.XGBClassifier() if name[:3] in ("mul", "bin") else xgboost.XGBRegressor()
    model.load_model(tmp_path / "model.json")
    found = getattr(model, "predict_proba", model.predict)(rows)
    check_same(found.reshape(len(rows), -1), from_xgboost(booster, rows))


@long
@pytest.mark.parametrize("setting, least, most", [("min_gain=1e9", 1, 1), ("depth=12", 300, 1e4)])
def test_trees_with_no_splits_and_deep_ones(setting, least, most, tmp_path):
    table = features(600, 0)
    flags = ["--set", setting, "--set=bins=16", "--set=l2=0"]
    booster, _ = check_both(train(tmp_path, table, *flags, rounds=2, y=signal(table)), new_rows())
    assert least <= booster.get_dump()[0].count("leaf") <= most


@long
def test_private_trees_are_exported_too(tmp_path):
    table = features(600, 0)
    bounds = {"dose": (-4, 4), "age": (20, 60), "weight": (30, 110), "ward": WARDS}
    schema = write_schema(
        tmp_path / "schema.json", **bounds, arm=["a", "b", "placebo"], ill=["no", "yes"]
    )
    labels = np.where(signal(table) > 0, "yes", "no")
    folder = train(tmp_path, table, *schema, "--epsilon=8", rounds=12, ill=labels)
    expected = predictions(folder, new_rows())
    check_same(from_onnx(folder, one_hot(folder, new_rows())), expected)
    check_same(from_xgboost(to_xgboost(folder)[0], frame(folder, new_rows())), expected)
    assert len(np.unique(expected[:, 1])) > 20


def test_a_model_with_no_rounds_predicts_its_base(copy):
    weights = load_file(copy / "model.safetensors")
    emptied = {name: tensor[:0] for name, tensor in weights.items()}
    save_file({**emptied, "base": np.float32([-9])}, copy / "model.safetensors")
    booster, _ = check_both(copy, new_rows())
    found = from_xgboost(booster, frame(copy, new_rows()))
    np.testing.assert_allclose(found, 1 / (1 + np.exp(9)), 1e-5)


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_any_sound_trees_are_followed(share, copy):
    """Unlike trained ones, these split below unsplit nodes, and may send all levels one way."""
    random, weights = np.random.default_rng(2), load_file(copy / "model.safetensors")
    weights["columns"] = random.choice(np.int32([-1, 0, 1, 4, 4]), weights["columns"].shape)
    weights["goes_right"] = random.random(weights["goes_right"].shape) < share
    for name in "thresholds", "leaves":
        weights[name] = random.standard_normal(weights[name].shape, np.float32)
    save_file(weights, copy / "model.safetensors")
    booster, _ = check_both(copy, new_rows())
    codes = frame(copy, new_rows())
    for column in columns_of(copy):
        if "levels" in column:
            places = pd.Index(column["levels"]).get_indexer(new_rows()[column["name"]])
            codes[column["name"]] = np.where(places < 0, 1000, places)
    found = booster.inplace_predict(codes.to_numpy(float), validate_features=False)
    check_same(found[:, None], predictions(copy, new_rows()))


@long
def test_dates_origins_and_awkward_names(tmp_path):
    random, count = np.random.default_rng(3), 500
    days, seconds = random.integers(0, 900, count), random.integers(0, 5000, count)
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "stamp": 1_700_000_000.5 + seconds,
            'dose[mg] <"5\\/': random.normal(size=count).round(2),
            'dose_mg_ _"5\\/': random.normal(size=count).round(2),
            "größe": random.choice([2, 10, -3], count),
        }
    )
    y = np.sin(days / 90) + np.sin(seconds / 300) + table.iloc[:, 2] + (table["größe"] == 10)
    folder = train(tmp_path, table, "--categorical=größe", y=y)
    booster, said = check_both(folder, table)
    renamed = ["stamp - 1700000000", 'dose_mg_ _"5\\/_2']
    assert booster.feature_names == ["day", *renamed, *table.columns[3:]]
    assert all(f"'{name}'" in said for name in renamed) and len(booster.get_score()) >= 4


@long
def test_levels_that_are_not_ascii_are_kept_whole_and_warned_of(tmp_path):
    table = pd.DataFrame({"town": ["Zürich", "Bern", "Århus"] * 30})
    folder = train(tmp_path, table, y=[1.5, 2.5, 7.5] * 30)
    booster, said = to_xgboost(folder)
    levels = columns_of(folder)[0]["levels"]
    found = booster.inplace_predict(np.array([[levels.index(town)] for town in table.town], float))
    check_same(found[:, None], predictions(folder, table))
    model = json.loads((tmp_path / "model.json").read_text())["learner"]["gradient_booster"][
        "model"
    ]
    stored = model["cats"]["enc"][0]
    parts = np.split(np.int8(stored["values"]), stored["offsets"][1:-1])
    assert [part.tobytes().decode() for part in parts] == levels and "not ASCII" in said


@long
def test_arrays_keep_their_shape_for_onnx_and_are_flat_for_xgboost(tmp_path):
    random = np.random.default_rng(4)
    x = random.standard_normal((300, 3, 2), np.float32)
    y = np.digitize(x[:, 2, 0] + x[:, 0, 1], [-1, 1])
    x[random.random(x.shape) < 0.1] = np.nan
    data, folder = save_arrays(tmp_path / "data", x=x, y=y), tmp_path / "run"
    run("train", data, "--model=trees", "--rounds=3", "--set=depth=3", "--out", folder)
    expected = predictions(folder, data)
    check_same(from_onnx(folder, x), expected)
    check_same(from_xgboost(to_xgboost(folder)[0], x.reshape(300, 6)), expected)


def edited(name, old, new, folder):
    source = run("show", name).stdout
    assert old in source
    (folder / "mine.hansa").write_text(source.replace(old, new))
    return folder / "mine.hansa"


@long
@pytest.mark.parametrize(
    "prediction, name",
    [("3 * exp(-0.5 * M)", "count:poisson"), ("sigmoid(2 * M - 1)", "binary:logistic"),
     ("relu(M)", None), ("M + 0.001 * M * M", None)],
)  # fmt: skip
def test_the_objective_is_found_from_what_a_task_does(prediction, name, tmp_path):
    old = "cast(reshape(outputs, [-1]), data.dtype) * data.scale + data.mean"
    task = edited("regression", old, prediction.replace("M", "reshape(outputs, [-1])"), tmp_path)
    table = features(300, 0)
    folder = train(tmp_path, table, "--task", task, "--set=depth=2", y=signal(table))
    if name is not None:
        assert objective(check_both(folder, table)[0]) == name
        return
    said = refused("export", folder, "-o", tmp_path / "model.json")
    assert "none of its objectives" in said and ".onnx" in said
    assert "the model&#39;s output" in (folder / "report.html").read_text()
    check_same(from_onnx(folder, one_hot(folder, table)), predictions(folder, table))


@long
def test_a_model_that_does_more_than_add_is_refused_for_xgboost(tmp_path):
    old = "forests.model(task, settings().depth)"
    new = f"""let plain = {old}
      (..plain, apply = fn(weights, statistics, batch, key, training) {{
        plain.apply(weights, statistics, (x = abs(batch.x)), key, training)
      }})"""
    table = features(300, 0)
    table.assign(y=table.dose.fillna(0)).to_csv(tmp_path / "train.csv", index=False)
    flags = ["--label=y", "--rounds=2", "--model", edited("trees", old, new, tmp_path)]
    folder = tmp_path / "run"
    run("train", tmp_path / "train.csv", *flags, "--set=depth=2", "--out", folder)
    assert "does not just add up" in refused("export", folder, "-o", tmp_path / "model.json")
    check_same(from_onnx(folder, one_hot(folder, table)), predictions(folder, table))


@long
def test_python_chooses_the_format_by_the_suffix(copy):
    path = copy / "from_python.json"
    run_python(
        "-c", "import hansa, sys; hansa.load_run(sys.argv[1]).model.export(sys.argv[2])", copy, path
    )
    assert xgboost.Booster(model_file=path).num_boosted_rounds() == 4


def test_only_trees_are_written_for_xgboost(tmp_path):
    run("train", "synthetic", "--rounds=1", "--out", tmp_path)
    said = refused("export", tmp_path, "-o", tmp_path / "model.JSON")
    assert "not of --model trees" in said and ".onnx" in said
    assert not (tmp_path / "model.JSON").exists()


# ---- Damage ----


def put(name, value):
    def damage(weights):
        tensor = weights[name]
        (tensor.view(np.uint8) if tensor.dtype == bool else tensor).flat[-1] = value

    return damage


def change(name, function):
    return lambda weights: weights.update({name: function(weights[name]).copy()})


def deepen(depth):
    def damage(weights):
        for name, tensor in weights.items():
            if name != "base":
                count = 2**depth - (name not in ("leaves", "covers"))
                weights[name] = np.zeros((0, 1, count, *tensor.shape[3:]), tensor.dtype)

    return damage


DAMAGE = {
    "test column 5, counting from 0, but the data has only 5": put("columns", 5),
    "of 'columns' is -2": put("columns", -2),
    "of 'thresholds' is NaN": put("thresholds", np.nan),
    "of 'leaves' is NaN, infinite": put("leaves", np.inf),
    "of 'base' is NaN": put("base", np.nan),
    "of 'covers' is negative": put("covers", -1),
    "of 'gains' is negative": put("gains", -1),
    "of 'goes_right' is not 0 or 1": put("goes_right", 2),
    "'thresholds' is float32[3,1,7], but": change("thresholds", lambda tensor: tensor[1:]),
    "'base' is float32[2], but": change("base", lambda tensor: tensor.repeat(2)),
    "must be int32": change("columns", lambda tensor: tensor.astype(np.int64)),
    "of rank 4": change("goes_right", lambda tensor: tensor[..., 0]),
    "categories of up to 2 levels": change("goes_right", lambda tensor: tensor[..., :3]),
    "not a power of 2": change("leaves", lambda tensor: tensor[..., 1:]),
    "'covers' is missing": lambda weights: weights.pop("covers"),
    "does not fit the model": deepen(4),
    "a depth of 17, and the limit is 16": deepen(17),
}


def damaged(folder, cause):
    weights = load_file(folder / "model.safetensors")
    DAMAGE[cause](weights)
    save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_model_with_no_checksum_is_refused(cause, copy, trained):
    damaged(copy, cause)
    said = refused("predict", copy, trained.parent / "train.csv")
    assert cause in said and "model.safetensors" in said and ("hint" in said or "0 or 1" in said)


@pytest.mark.parametrize(
    "cause",
    [
        "of 'columns' is -2",
        "a depth of 17, and the limit is 16",
        "test column 5, counting from 0, but the data has only 5",
    ],
)
def test_every_command_that_loads_the_model_refuses_it(cause, copy, trained):
    damaged(copy, cause)
    data, flags = trained.parent / "train.csv", ["--label=y", "--model=trees", "--set=depth=3"]
    for words in (
        ["eval", copy, data],
        ["export", copy, "-o", copy / "model.onnx"],
        ["export", copy, "-o", copy / "model.json"],
        ["train", data, *flags, "--init", copy],
    ):
        assert cause in refused(*words)


def test_a_changed_leaf_fails_the_checksum(copy):
    path, leaf = copy / "model.safetensors", load_file(copy / "model.safetensors")["leaves"].flat[0]
    path.write_bytes(path.read_bytes().replace(struct.pack("f", leaf), struct.pack("f", 0.5)))
    assert "does not match its checksum" in refused("export", copy, "-o", copy / "model.json")


def statuses(folder):
    return {
        run("export", folder, "-o", folder / name, status=None).returncode
        for name in ("model.onnx", "model.json")
    }


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.pop("keeps_cells"),
        lambda data: data["columns"][4]["levels"].append("more"),
        lambda data: data.update(format="npy", columns=data["columns"][:2]),
        lambda data: data.update(example=[10], columns=data["columns"] * 2),
        lambda data: data.update(example=[4], columns=data["columns"][1:]),
    ],
)
def test_a_description_that_is_not_the_trees_is_refused(damage, copy):
    record = json.loads((copy / "run.json").read_text())
    damage(record["data"])
    (copy / "run.json").write_text(json.dumps(record))
    assert statuses(copy) == {1}


@long
@pytest.mark.parametrize("name", ["model.pb", "task/predict.pb", "task/export.pb"])
def test_a_damaged_program_never_crashes_an_exporter(name, copy):
    random, sound, found = np.random.default_rng(5), (copy / name).read_bytes(), set()
    for place in random.choice(len(sound), 15):
        flipped = sound[place] ^ 1 << random.integers(3)
        (copy / name).write_bytes(sound[:place] + bytes([flipped]) + sound[place + 1 :])
        found |= statuses(copy)
    assert 1 in found and found <= {0, 1}
