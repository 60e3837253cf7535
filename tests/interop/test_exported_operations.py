"""Each operation as `hansa export` writes it, under ONNX Runtime, against Hansa's own result."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import refused, run, save_arrays
from layer_cases import MAKERS, cases
from numpy.testing import assert_allclose

import hansa

# It reads all its operands from the first row, and gives all its results in each row.
MODEL = """import indexing
import windows
pub fn everything(rows) {{
  let x = reshape(rows, [-1])
  let all = for result in [{}] with all = zeros([0]) {{
    concatenate(all, reshape(cast(result, float32), [-1]))
  }}
  zeros_like(slice(rows, 1, 0, 1)) + all
}}
pub fn create(example, outputs) {{
  (init = fn(key) {{ (weights = (scale = ones([1])), statistics = ()) }},
   apply = fn(weights, statistics, batch, key, training) {{
     (output = weights.scale * reshape(everything(batch.x), [-1, outputs]), statistics = ())
   }})
}}
"""
# It learns nothing, and predicts the model's outputs.
TASK = """import regression
pub let inputs = regression.inputs
pub let labels = regression.labels
pub fn create(data) {{
  (..regression.create(data), outputs = {},
   loss = fn(outputs, y) {{ y }}, score = fn(outputs, y) {{ y }},
   keep = fn(outputs, y) {{ () }}, summarise = fn(kept) {{ () }},
   predict = fn(outputs) {{ (prediction = outputs) }})
}}
"""


class Inputs:
    """Arrays that reach a model at run time, end to end in its input."""

    def __init__(self):
        self.numbers = []

    def add(self, array, is_open):
        start = len(self.numbers)
        self.numbers += array.ravel().tolist()
        sizes = [-1, *array.shape[1:]] if is_open and array.ndim and array.size else array.shape
        dtype = "float32" if array.dtype.kind == "f" else array.dtype
        return f"cast(reshape(x[{start}:{len(self.numbers)}], {list(sizes)}), {dtype})"


def train(folder, expressions, x):
    """Saves a run of the model, and gives what Hansa makes of x."""
    model, task = folder / "model.hansa", folder / "task.hansa"
    model.write_text(MODEL.format(",\n".join(expressions)))
    everything = hansa.library.load(model).everything
    expected = hansa.local_computation(lambda x: everything(x))(x)
    task.write_text(TASK.format(expected.size))
    data = save_arrays(folder / "data", x=np.zeros((2, x.size), "f"), y=np.float32([-1, 1]))
    flags = "--partition=iid:1", "--test-fraction=0", "--rounds=1"
    run("train", data, *flags, "--model", model, "--task", task, "--out", folder / "run")
    return expected


def exported(folder, x):
    run("export", folder / "run", "-o", folder / "out.onnx")
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "out.onnx").run(None, {"x": x})[0]


def compare(folder, expressions, inputs, **tolerances):
    x = np.float32([inputs.numbers])
    expected = train(folder, expressions, x)
    assert_allclose(exported(folder, x), expected, **tolerances, strict=True)


@pytest.mark.parametrize("name", MAKERS)
def test_layers(tmp_path, name):
    inputs = Inputs()
    calls = [
        case.call(lambda key, x, case=case: inputs.add(x, case.is_open or key == "images"))
        for case, _ in cases(name, 30)
    ]
    compare(tmp_path, calls, inputs, rtol=1e-5, atol=1e-5)


ARRAYS = {
    "A": np.float32([[-2.5, 1.5, 0, 7.25], [3, -3, 1.5, -0.5], [6, 0.25, -7, 1.5]]),
    "B": np.float32([2, -0.75, 0, 3]),
    "EDGES": np.float32([0, -0.0, 1e-10, -3e-8, 1e-4, -0.5, 0.9, 1, -1, 30, np.inf, -np.inf]),
    "GAPS": np.float32([3, np.nan, -1, 3, np.nan, 0]),
    "M": np.int64([[-7, 7, 0, 6], [5, -6, 3, -1], [2, 2, -9, 2]]),
    "N": np.int64([2, -2, 0, -3]),
    "LABELS": np.int32([3, 0, 3]),
}
EXPRESSIONS = """
erf(A); erfc(A / 8); log1p(abs(EDGES)); log1p(-abs(EDGES)); expm1(EDGES); atan2(A, B)
atan2(insert_axes(EDGES, 1), EDGES); A // B; A % B; M // N; M % N; cast(M, int32) % cast(N, int32)
logical_xor(A > 0, B > 0); logical_xor(M, N); logical_and(M, N); logical_or(M, N)
select(A > 0, B > 0, M > 2); iota(4) + cast(M, int32); zeros([4]) + A; zeros_like(M)
cumulative_sum(A); cumulative_sum(M, 0, true); scatter_add(A, LABELS, zeros([5, 4]))
scatter_add(transpose(M), LABELS, zeros([4, 4]), -1); scatter_max(N, LABELS, M[0][1:])
sum_like(A, B); sum_like(A, A); sum_like(A, A[:1]); sum_like(A, 0.0); insert_axes(B, [])
sort(A); sort(A, 0); argsort(M); argsort(M, 0); sort(GAPS); argsort(GAPS); search_sorted(sort(B), A)
softmax_cross_entropy(A, LABELS); reshape_like(A[:0], transpose(A[:0]))
grad(fn(a) { reduce_sum(square(slice(a, 1, 1, 3))) + reduce_sum(square(relu(a[-2:]))) })(A)
grad(fn(a) { reduce_sum(cumulative_sum(concatenate(a, 2 * a), 0)) })(A)
indexing.pad(A > 0, 1, 2, -1, "constant", true); indexing.put_at(M > 0, [LABELS % 3], N > 0, "max")
"""


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_operations(tmp_path, line, is_open):
    inputs = Inputs()
    names = "".join(f"let {name} = {inputs.add(x, is_open)}\n" for name, x in ARRAYS.items())
    compare(tmp_path, [f"{{ {names}{each} }}" for each in line.split(";")], inputs, rtol=2e-6)


def test_noise_is_drawn_by_the_runtime(tmp_path):
    x = np.zeros((1, 40000), "f")
    train(tmp_path, [f"random_{kind}_like(random_key(1), x)" for kind in ("uniform", "normal")], x)
    draws = exported(tmp_path, x).reshape(2, -1)
    assert_allclose([draws.mean(1), draws.std(1)], [[0.5, 0], [12**-0.5, 1]], atol=0.04)


def test_an_operation_that_onnx_lacks_is_named(tmp_path):
    train(tmp_path, ["log_gamma(x + 1)"], np.ones((1, 2), "f"))
    assert "uses log_gamma" in refused("export", tmp_path / "run", "-o", tmp_path / "out.onnx")
