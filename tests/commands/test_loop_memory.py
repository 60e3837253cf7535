"""What the gradient of a loop saves."""

import pytest
from conftest import SANITIZED, peak_bytes

LOOP = """pub fn main() {{
  let xs = sin(cast(reshape(iota({steps} * 64), [{steps}, 1, 64]), float32))
  let keys = cos(cast(reshape(iota(4000 * 64), [4000, 64]), float32))
  let w = sin(cast(reshape(iota(64 * 64), [64, 64]), float32)) / 64
  reduce_sum(grad(fn(m) {{
    let wide = matmul(m, cos(cast(reshape(iota(64 * 32000), [64, 32000]), float32)))
    reduce_sum(for x in unstack(xs) with h = xs[0] {{ x + reduce_mean(tanh({large})) }})
  }})(w))
}}"""


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize(
    ("large", "elements"), [("matmul(h, m) + keys", 4000 * 64), ("matmul(h, wide)", 32000)]
)
def test_it_is_nothing_that_dwarfs_the_carry(large, elements, tmp_path):
    peaks = []
    for steps in 40, 400:
        (tmp_path / "loop.hansa").write_text(LOOP.format(large=large, steps=steps))
        peaks.append(peak_bytes("run", tmp_path / "loop.hansa"))
    if_saved = 360 * 4 * elements
    assert peaks[1] - peaks[0] < if_saved / 4
