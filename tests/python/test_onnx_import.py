"""ONNX in, against the `onnx` package's node cases, ONNX Runtime and NumPy."""

import collections
import re
import warnings

import numpy as np
import onnx
import onnx_cases
import onnxruntime
import pytest
from conftest import ROOT, lines, refused, run, save_arrays
from onnx.backend.test.case.node import collect_testcases
from safetensors.numpy import load_file

import hansa

X = np.random.default_rng(0).normal(size=(7, 12)).astype("f")
ONE_STEP = ["--partition", "iid:1", "--rounds", 1, "--test-fraction", 0, "--client-lr", 1]


@pytest.fixture
def write(tmp_path):
    """Saves a graph that is given in ONNX's text, with arrays as its initializers."""

    def write(body, inputs="float[n,12] x", opset=18, outputs="y", **arrays):
        ports = ", ".join(f"float[] {name}" for name in outputs.split())
        header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({ports}) {{ {body} }}")
        for name, array in arrays.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        onnx.save(model, tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return write


def applied(path, x, training=False, link="none", outputs=0, rows=None):
    @hansa.local_computation(hansa.TensorType(x.dtype, [rows, *x.shape[1:]]))
    def apply(x):
        task = {"outputs": outputs, "link": link}
        model = hansa.library.load(path).create_for(list(x.shape[1:]), task)
        first = model.init(())
        return model.apply(first.weights, first.statistics, {"x": x}, hansa.random_key(0), training)

    return apply(x)["output"]


def by_runtime(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases()


@pytest.mark.long
@pytest.mark.parametrize(("route", "least"), [("by_run", 1839), ("by_apply", 1201)])
def test_node_cases(cases, tmp_path, route, least):
    verdicts = collections.defaultdict(list)
    for case in cases:
        if route == "by_apply" and "_expanded" in case.name:
            continue  # these take most of the time, and add no operator
        judged = (case.model, case.data_sets, case.rtol, case.atol, tmp_path / "case.onnx")
        verdicts[onnx_cases.judge(getattr(onnx_cases, route), *judged)[0]].append(case.name)
    assert verdicts["wrong"] == []
    assert len(verdicts["passed"]) >= least


def test_show_lists_the_operators_of_each_module():
    heading = run("show", "onnx").stdout.split("\n#\n")[1]
    listed = dict(re.findall(r"(onnx_\w+): ([^:]*?)(?=\n# \w|$)", heading))
    defined = {
        path.stem: set(re.findall(r"^pub \w+ ([A-Z]\w*)", path.read_text(), re.MULTILINE))
        for path in (ROOT / "library/onnx").iterdir()
    }
    found = {name: set(re.findall(r"\w+", names)) for name, names in listed.items()}
    assert found == {name: names for name, names in defined.items() if names}


def test_all_that_a_file_lacks_is_in_one_message(write):
    branch = "b () => (float[] z) { z = Det (x) }"
    body = f"""a = NonZero (x)
        b = If <then_branch = {branch}, else_branch = {branch}> (a)
        c = my.Relu (b)
        d = Elu <beta = 1.0> (c)
        y = Elu (d, d)"""
    said = refused("train", "synthetic", "--model", write(body))
    assert "NonZero, Det, my.Relu, Elu with the attribute 'beta', Elu with 2 inputs" in said


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("y = Relu (x)", 99, "operator set 99"),
        ("y, z = Relu (x)", 18, "cannot give its output 'z'"),
        ('y = Gelu <approximate = "rough"> (x)', 20, "no approximation rough"),
        ("y = Cast <to = 8> (x)", 18, "no dtype for ONNX's data type 8"),
        ("s = Cast <to = 7> (x) y = Reshape (x, s)", 18, "computed from the data"),
        ("y = Reshape <shape = [2, 12]> (x)", 1, "cannot give a tensor of the sizes"),
        ("y = Dropout <seed = 1> (x)", 10, "seed"),
    ],
)
def test_what_is_not_handled_is_refused(write, body, opset, message):
    with pytest.raises(hansa.errors.ProgramError, match=message):
        applied(write(body, opset=opset), X, training=True)


# Each is a graph for `rows` rows that treats every row alone.
RESHAPES = {
    "free first": "a = Reshape (x, thirds) b = Softmax (a) y = Reshape (b, flat)",
    "free last": "a = Reshape (x, cube) b = Softmax <axis = 1> (a) y = Reshape (b, wide)",
    "rows second": """a = Reshape (x, cube) b = Transpose <perm = [1, 0, 2]> (a)
        c = Reshape (b, thirds) d = Softmax (c) e = Reshape (d, turned)
        f = Transpose <perm = [1, 0, 2]> (e) y = Flatten (f)""",
    "measured": """s = Shape <end = 1> (x) t = Concat <axis = 0> (s, three)
        z = ConstantOfShape (t) y = Concat <axis = 1> (x, z)""",
    "repeated constant": "y = Concat <axis = 1> (block, x)",
}


@pytest.mark.parametrize("known", [None, 7])
@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize("name", RESHAPES)
def test_a_file_for_some_rows_takes_any_number(write, name, rows, known):
    sizes = {"thirds": [-1, 3], "flat": [-1, 12], "cube": [rows, 4, -1], "wide": [rows, -1]}
    sizes |= {"turned": [4, rows, 3], "three": [3], "block": np.ones((rows, 2), "f")}
    path = write(RESHAPES[name], f"float[{rows},12] x", **sizes)
    expected = [by_runtime(path, np.tile(row, (rows, 1)))[0] for row in X]
    np.testing.assert_allclose(applied(path, X, rows=known), expected, atol=1e-6)


def test_a_file_for_one_row_never_mixes_rows(write):
    body = "a = ReduceMax <axes = [0]> (x) b = Softmax <axis = 0> (x) y = Add (a, b)"
    np.testing.assert_allclose(applied(write(body, "float[1,12] x", 13), X), X + 1)


def test_an_open_file_is_reshaped_as_it_says(write):
    body = """a = Reshape (x, halves) b = Softmax <axis = 0> (a)
        s = Shape (x) y = Reshape (b, s)"""
    path = write(body, halves=[2, -1])
    np.testing.assert_allclose(applied(path, X), by_runtime(path, X), atol=1e-6)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", ["", "<axis = 1>", "<axis = -2>"])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_follows_its_operator_set(write, operator, axis, opset):
    path, x = write(f"y = {operator} {axis} (x)", "float[n,3,4] x", opset), X.reshape(7, 3, 4)
    np.testing.assert_allclose(applied(path, x), by_runtime(path, x).reshape(7, 12), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "opset", "share"),
    [
        ("y = Dropout <ratio = 0.2> (x)", 10, 0.2),
        ("y = Dropout (x)", 10, 0.5),
        ("y = Dropout <is_test = 1> (x)", 6, 0),
        ("y = Dropout (x, ratio, on)", 13, 0.2),
        ('y = Dropout (x, "", on)', 13, 0.5),
        ("y = Dropout (x, ratio, off)", 13, 0),
        ("y = Dropout (x, ratio)", 13, 0),
    ],
)
def test_dropout_has_the_files_ratio_and_mode(write, body, opset, share):
    path = write(body, opset=opset, ratio=np.float32(0.2), on=True, off=False)
    ones = np.ones((1000, 12), "f")
    found = applied(path, ones, training=True)
    assert (found == 0).mean() == pytest.approx(share, abs=0.02)
    np.testing.assert_allclose(found[found != 0], 1 / (1 - share), rtol=1e-6)
    np.testing.assert_array_equal(applied(path, ones), ones)


@pytest.mark.parametrize(
    ("body", "slope"),
    [
        ("Softplus (a)", 0.5),
        ("Elu <alpha = 0.25> (a)", 0.25),
        ("Celu <alpha = 2.0> (a)", 1),
        ("LeakyRelu <alpha = 0.25> (a)", 0.25),
        ("Clip (a, zero)", 0),
        ("ReduceL2 (a)", 0),
    ],
)
def test_slopes_at_zero_are_pytorchs(write, body, slope):
    path = write(f"a = Identity (x) y = {body}", "float[1] x", zero=np.float32(0))
    net = hansa.library.load(path)
    gradient = hansa.grad(lambda x: net.run({"x": x})["y"].sum())
    found = hansa.local_computation("float32[1]")(lambda x: gradient(x))([0])
    assert found == pytest.approx([slope])


@pytest.mark.parametrize(
    "after",
    [
        "y = Identity (p)",
        "q = Squeeze (p, one) y = Unsqueeze (q, one)",
        "s = Shape (p) y = Reshape (p, s)",
        "q = Flatten (p) y = Cast <to = 1> (q)",
        "y = Squeeze (p)",
    ],
)
@pytest.mark.parametrize("rows", ["n", 1, 2])
def test_a_last_sigmoid_is_applied_once(write, after, rows):
    path, x = write(f"p = Sigmoid (x) {after}", f"float[{rows},1] x", one=[1]), X[:, :1]
    np.testing.assert_allclose(applied(path, x, link="softmax", outputs=2), x * [0, 1])
    np.testing.assert_allclose(applied(path, x, link="sigmoid", outputs=1), x)
    np.testing.assert_allclose(applied(path, x, link="none", outputs=1), sigmoid(x), rtol=1e-6)


def test_a_last_softmax_is_left_out_only_if_it_is_the_tasks(write):
    path = write("p = Softmax (x) y = Flatten (p)")
    np.testing.assert_array_equal(applied(path, X, link="softmax", outputs=12), X)
    found = applied(path, X, link="sigmoid", outputs=12)
    np.testing.assert_allclose(found, by_runtime(path, X), rtol=1e-5)
    path = write("a = Reshape (x, cube) p = Softmax (a) y = Flatten (p)", cube=[0, 4, 3])
    found = applied(path, X, link="softmax", outputs=12)
    np.testing.assert_allclose(found, by_runtime(path, X), rtol=1e-5)


def test_batch_norms_that_are_reused_or_in_inference_mode(write, tmp_path):
    body = """a, m1, v1 = BatchNormalization <training_mode = 1> (x, scale, shift, mean, variance)
        b = Exp (a)
        c, m2, v2 = BatchNormalization <training_mode = 1> (b, scale, shift, mean, variance)
        y = BatchNormalization <epsilon = 0.0> (c, scale, shift, fixed_mean, fixed_variance)"""
    one, zero, x = np.ones(2, "f"), np.zeros(2, "f"), X[:, :2]
    arrays = {"scale": one, "shift": zero, "mean": zero, "variance": one}
    path = write(body, "float[1,2] x", **arrays, fixed_mean=one, fixed_variance=4 * one)
    between = np.exp((x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))
    last = (between - between.mean(0)) / np.sqrt(between.var(0) + 1e-5)
    np.testing.assert_allclose(applied(path, x, training=True), (last - 1) / 2, atol=1e-5)
    data = save_arrays(tmp_path / "data", x=x, y=np.arange(7) % 2)
    run("train", data, "--model", path, *ONE_STEP, "--out", tmp_path / "run")
    found = load_file(tmp_path / "run/model.safetensors")
    expected = 0.09 * x.mean(0) + 0.1 * between.mean(0)
    np.testing.assert_allclose(found["statistics.mean"], expected, atol=1e-6)
    np.testing.assert_array_equal(found["statistics.fixed_mean"], one)


def test_named_integer_inputs_train_on_their_columns(write, tmp_path):
    body = """a = Gather (users, user) b = Gather (items, item) c = Mul (a, b)
        d = Max (c, floor) y = ReduceSum (d, one)"""
    users, items = X[:3, :4].copy(), X[3:, :4].copy()
    arrays = {"users": users, "items": items, "floor": np.full(1, -np.inf, "f"), "one": [1]}
    path = write(body, "int64[n] item, int64[n] user", **arrays)
    (tmp_path / "task.hansa").write_text("""
        pub let inputs = (user = int32, item = int32)
        pub let labels = (y = float32)
        pub fn create(data) {
          (outputs = 1, loss = fn(outputs, batch) { reshape(outputs, [-1]) * batch.y })
        }""")
    user, item, y = np.arange(7) % 3, np.arange(7) % 4, X[:, 5]
    data = save_arrays(tmp_path / "data", user=user, item=item, y=y)
    flags = ["--model", path, "--task", tmp_path / "task.hansa", "--out", tmp_path / "run"]
    lines("train", data, *flags, *ONE_STEP)
    found = load_file(tmp_path / "run/model.safetensors")
    np.subtract.at(users, user, items[item] * y[:, None] / 7)
    assert set(found) == {"users", "items"}
    np.testing.assert_allclose(found["users"], users, atol=1e-6)


def test_run_takes_and_gives_tensors_by_name(write):
    path = write("y = Add (x, w) z = Mul (y, b)", "float[n,12] x, float b", outputs="z y", w=X[0])
    net = hansa.library.load(path)

    def compiled(function):
        return hansa.local_computation("float32[?,12]")(function)

    found = compiled(lambda x: net.run({"b": 2, "x": x}, {"w": X[1]}))(X)
    np.testing.assert_allclose([found["y"], found["z"]], [X + X[1], 2 * (X + X[1])])
    with pytest.raises(hansa.errors.ProgramError, match="takes the inputs"):
        compiled(lambda x: net.run({"b": 2, "x": x, "w": x}))
    with pytest.raises(hansa.errors.ProgramError, match="must have the sizes"):
        compiled(lambda x: net.run({"b": x, "x": x}))


def test_weights_in_a_file_beside_the_model_and_lists_as_attributes(write):
    random = np.random.default_rng(0)
    x, w, r = (random.standard_normal(size, "f") for size in ((5, 2, 3), (1, 4, 3), (1, 4, 4)))
    path = write(
        """steps = Transpose<perm = [1, 0, 2]>(x)
        all, last = RNN<hidden_size = 4, activations = ["Relu"]>(steps, w, r)
        scale = Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>()
        axis = Constant<value_ints = [0]>()
        state = Squeeze(last, axis)
        y = Mul(state, scale)""",
        "float[n,2,3] x",
        w=w,
        r=r,
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    first = np.maximum(x[:, 0] @ w[0].T, 0)
    expected = np.maximum(x[:, 1] @ w[0].T + first @ r[0].T, 0) * [1, 2, 3, 4]
    np.testing.assert_allclose(applied(path, x), expected, atol=1e-5)
