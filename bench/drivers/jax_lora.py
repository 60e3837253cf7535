"""A round of lora.py in JAX: a Llama with adapters, and a step of Adam at each client, by vmap."""

import json
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def _norm(x: Any, scale: Any, epsilon: float) -> Any:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + epsilon) * scale


def _rotated(x: Any, theta: float) -> Any:
    angles = np.arange(x.shape[1])[:, None, None] * theta ** -np.arange(0, 1, 2 / x.shape[-1])
    (first, second), cos, sin = jnp.split(x, 2, -1), np.cos(angles), np.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def loss_of(adapters: Any, base: Any, ids: Any, config: dict[str, Any]) -> Any:
    """Each layer's tensors are stacked along a first axis."""

    def layer(x: Any, weights: Any) -> Any:
        def project(name: str, x: Any) -> Any:
            if (own := weights.get(f"{name}.weight")) is not None:
                return x @ own.T
            first, second = (weights[f"{name}.lora_{each}.default.weight"] for each in "AB")
            return x @ weights[f"{name}.base_layer.weight"].T + x @ first.T @ second.T

        even = _norm(x, weights["input_layernorm.weight"], config["epsilon"])
        shape = *x.shape[:2], -1, config["head_width"]
        q, k, v = (project(f"self_attn.{each}_proj", even).reshape(shape) for each in "qkv")
        q, k = (_rotated(each, config["theta"]) for each in (q, k))
        seen = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += project("self_attn.o_proj", seen.reshape(x.shape))
        even = _norm(x, weights["post_attention_layernorm.weight"], config["epsilon"])
        gated = jax.nn.silu(project("mlp.gate_proj", even)) * project("mlp.up_proj", even)
        return x + project("mlp.down_proj", gated), None

    x = jax.lax.scan(layer, base["table"][ids], base["layers"] | adapters)[0]
    logits = _norm(x[:, :-1], base["norm"], config["epsilon"]) @ base["table"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), ids[:, 1:, None], -1).mean()


def main() -> None:
    config = json.loads(sys.argv[2])
    platform, _, index = config["device"].partition(":")
    arrays = jax.device_put(dict(np.load(sys.argv[1])), jax.devices(platform)[int(index or 0)])
    ids, base = arrays.pop("ids"), {name: arrays.pop(name) for name in ("table", "norm")}
    adapters = {name: arrays.pop(name) for name in list(arrays) if "lora_" in name}
    base["layers"] = arrays

    def one_round(adapters: Any, base: Any, ids: Any) -> Any:
        slopes_of = jax.value_and_grad(lambda own, rows: loss_of(own, base, rows, config))
        losses, slopes = jax.vmap(slopes_of, (None, 0))(adapters, ids)
        # Adam's first step, from a fresh state.
        steps = jax.tree.map(lambda x: config["rate"] * (x / (abs(x) + 1e-8)).mean(0), slopes)
        return jax.tree.map(jnp.subtract, adapters, steps), losses.mean()

    compiled, found = jax.jit(one_round), []
    for _ in range(config["rounds"]):
        start = time.perf_counter()
        adapters, loss = jax.block_until_ready(compiled(adapters, base, ids))
        found.append((time.perf_counter() - start, float(loss)))
    print(json.dumps(found))


if __name__ == "__main__":
    main()
