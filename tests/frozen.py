"""A model with frozen weights, as Hansa text and as NumPy that shares no code with it."""

import hashlib
import struct

import numpy as np
from safetensors.numpy import load_file, save_file

MODEL = """
import layers
let base = parameters("weights/base.safetensors")
pub fn create(example, outputs) {
  layers.model(example, layers.plain(
    fn(key, x) { (gain = ones(example), head = zeros([shape(base["out.kernel"])[1], outputs])) },
    fn(w, x) { matmul(matmul(tanh(matmul(x * w.gain, base.wide)), base["out.kernel"]), w.head) }))
}
"""
# One step a round on all of a client's rows makes FedAvg gradient descent on the pooled rows.
WHOLE_BATCHES = ["--batch-size=1000", "--test-fraction=0", "--client-lr=0.1"]


def digest(array):
    """As docs/protocol.md describes it."""
    sizes = struct.pack(f"<{1 + array.ndim}Q", array.ndim, *array.shape)
    hashed = array.dtype.name.encode() + b"\0" + sizes + array.tobytes()
    return hashlib.blake2b(hashed, digest_size=32).hexdigest()


class Frozen:
    def __init__(self, folder, inputs=4, width=1200, outputs=300):
        random = np.random.default_rng(1)
        self.wide = random.standard_normal((inputs, width), "f") / 2
        self.out = random.standard_normal((width, outputs), "f") / np.float32(4 * width**0.5)
        self.byte_count = self.wide.nbytes + self.out.nbytes
        self.model, self.file = folder / "model.hansa", folder / "weights/base.safetensors"
        self.file.parent.mkdir(parents=True)
        self.model.write_text(MODEL)
        self.save()

    def save(self):
        save_file({"wide": self.wide, "out.kernel": self.out}, self.file)

    def probabilities(self, weights, x):
        odds = np.exp(np.tanh(x * weights["gain"] @ self.wide) @ self.out @ weights["head"])
        return odds / odds.sum(1, keepdims=True)

    def descend(self, x, y, rounds):
        weights = {"gain": np.ones(x.shape[1]), "head": np.zeros((self.out.shape[1], y.max() + 1))}
        for _ in range(rounds):
            hidden = np.tanh(x * weights["gain"] @ self.wide)
            error = (self.probabilities(weights, x) - np.eye(y.max() + 1)[y]) / len(x)
            back = (error @ weights["head"].T @ self.out.T * (1 - hidden**2)) @ self.wide.T
            weights["gain"] -= 0.1 * (back * x).sum(0)
            weights["head"] -= 0.1 * (hidden @ self.out).T @ error
        return weights

    def check(self, run_folder, toy, rounds):
        """The run has the weights that NumPy gives, and no others."""
        found = load_file(run_folder / "model.safetensors")
        expected = self.descend(toy.x, toy.y, rounds)
        assert found.keys() == expected.keys()
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, atol=1e-5, err_msg=name)
        return expected
