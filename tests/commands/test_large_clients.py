"""One client that threads share, and privacy for examples without their gradients."""

import numpy as np
import pytest
from conftest import SANITIZED, peak_bytes, run, save_arrays, write_table
from safetensors.numpy import load_file
from scipy.special import softmax

PRIVATE = "--privacy-unit example --noise-seed 1 --steps 2 --sampling-rate 0.3 --clip 2"


@pytest.fixture
def images(tmp_path):
    numbers = np.random.default_rng(0)
    x = numbers.normal(size=(96, 20, 20, 3)).astype(np.float32)
    return save_arrays(tmp_path / "images", x=x, y=np.arange(96) % 4, client=np.zeros(96, int))


def trained(folder, *words):
    flags = "--rounds 1 --test-fraction 0 --algorithm fedavg"
    run("train", *" ".join(map(str, [*words, flags])).split(), "--out", folder)
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize(
    "flags",
    [
        "--model mlp:300,700 --batch-size 48",
        "--model cnn --batch-size 48",
        "--model resnet:16,64,192 --batch-size 32 --client-momentum 0.9",
        "--model resnet:96,96,96,96,96 --batch-size 7 --steps 2",
        f"--model cnn {PRIVATE} --noise-multiplier 1",
    ],
)
def test_threads_that_share_a_client_change_no_bit(images, tmp_path, flags):
    one, five = (trained(tmp_path / each, images, flags, "--threads", each) for each in "15")
    assert all(
        np.isfinite(one[name]).all() and np.array_equal(one[name], five[name]) for name in one
    )


def test_each_example_is_clipped_as_its_whole_gradient_would_be(tmp_path):
    numbers = np.random.default_rng(1)
    x = (numbers.normal(size=(23, 30)) * np.logspace(-2, 1, 23)[:, None]).astype(np.float32)
    y = np.arange(23) % 3
    data = save_arrays(tmp_path / "data", x=x, y=y, client=np.zeros(23, int))
    words = data, "--model mlp:40,12 --privacy-unit example --noise-multiplier 0 --clip 1.5"
    words += ("--sampling-rate 1 --steps 1 --batch-size 23",)
    start, end = (trained(tmp_path / rate, *words, "--client-lr", rate) for rate in "01")
    total, norms = {name: np.zeros(x.shape) for name, x in start.items()}, []
    for row, label in zip(x.astype(np.float64), y, strict=True):
        inputs, slopes = [row], {}
        for layer in "012":
            outputs = start[f"{layer}.kernel"] @ inputs[-1] + start[f"{layer}.bias"]
            inputs.append(np.maximum(outputs, 0))
        slope = softmax(outputs) - np.eye(3)[label]
        for layer in 2, 1, 0:
            slopes |= {f"{layer}.kernel": np.outer(slope, inputs[layer]), f"{layer}.bias": slope}
            slope = slope @ start[f"{layer}.kernel"] * (inputs[layer] > 0)
        norms.append(np.sqrt(sum((each**2).sum() for each in slopes.values())))
        for name, each in slopes.items():
            total[name] += each * min(1, 1.5 / max(norms[-1], 1e-9))
    assert min(norms) < 1.5 < np.median(norms)
    for name, each in total.items():
        np.testing.assert_allclose(start[name] - end[name], each / 23, atol=3e-7)


@pytest.mark.parametrize("model", ["linear", "lenet", "resnet:8,64,64,64", "text"])
def test_private_steps_are_those_of_the_reference_executor(images, tmp_path, model):
    words = [images, "--model", model]
    if model == "text":
        texts = ["to be or not", "that is the question", "whether tis nobler"] * 6
        table = write_table(tmp_path / "texts.csv", text=texts, client=["a"] * 18)
        words = [table, "--client-column client --text text --sequence-length 6 --model lstm"]
    words += [PRIVATE, "--noise-multiplier 0.01"]
    fast, plain = (
        trained(tmp_path / each, *words, "--executor", each) for each in ("compiled", "reference")
    )
    for name, expected in plain.items():
        np.testing.assert_allclose(fast[name], expected, atol=2e-6)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_privacy_for_examples_takes_under_twice_the_memory(images):
    """The sample's gradients would take 96 times 5 MB."""
    words = f"train {images} --model mlp:1024 --rounds 1 --threads 1 --test-fraction 0"
    private = "--privacy-unit example --noise-multiplier 1 --noise-seed 1 --sampling-rate 1"
    plain = peak_bytes(*words.split(), "--batch-size=96")
    assert peak_bytes(*f"{words} {private} --steps 1".split()) < 2 * plain
