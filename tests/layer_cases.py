"""Seeded calls of `convolve` and of the modules `windows` and `indexing`, for oracles to judge."""

import json
from dataclasses import dataclass

import numpy as np

REDUCTIONS = ["set", "add", "multiply", "max", "min"]
MODULES = {"convolve": ""} | dict.fromkeys(
    ["take_along", "put_along", "take_at", "put_at", "pad", "flip"], "indexing."
)


@dataclass
class Case:
    """A function's arguments by name. Arrays are given at run time, and the rest when compiling."""

    name: str
    arguments: dict
    # Whether sizes other than the first may be unknown when compiling.
    is_open: bool = False

    @property
    def floats(self):
        """The arguments that have gradients."""
        arrays = {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}
        return {k: v for k, v in arrays.items() if v.dtype.kind == "f"}

    def call(self, spell):
        """The call in Hansa, with `spell(name, array)` for each array."""

        def text(name, value):
            if isinstance(value, tuple):
                return f"[{', '.join(spell(f'{name}{i}', x) for i, x in enumerate(value))}]"
            return spell(name, value) if isinstance(value, np.ndarray) else json.dumps(value)

        listed = ", ".join(f"{k} = {text(k, v)}" for k, v in self.arguments.items())
        return f"{MODULES.get(self.name, 'windows.')}{self.name}({listed})"

    def run(self, random, body="f(w)", **more):
        """Gives `body`, in which f is the call as a function of the struct w of its floats."""
        import hansa

        arrays = {}

        def spell(name, array):
            arrays[name] = array
            return f"w.{name}" if name in self.floats else f"given.{name}"

        def type_of(name, array):
            sizes = [
                "?" if (self.is_open or (name, axis) == ("images", 0)) and random.random() < 0.6
                else str(size)
                for axis, size in enumerate(array.shape)
            ]  # fmt: skip
            return f"{name}={array.dtype}" + (f"[{','.join(sizes)}]" if sizes else "")

        source = f"""import indexing
        import windows
        pub fn main(given) {{
          let w = ({"".join(f"{name} = given.{name}, " for name in self.floats)})
          fn f(w) {{ {self.call(spell)} }}
          {body}
        }}"""
        arrays |= more
        main = hansa.library.load("case.hansa", source).main
        spec = f"<{','.join(type_of(*each) for each in arrays.items())}>"
        return hansa.local_computation(spec)(lambda given: main(given))(arrays)


def some(random, low, high, count):
    return random.integers(low, high + 1, count).tolist()


def tied(random, sizes):
    """Few enough values that there are equal ones, and zeros."""
    return random.integers(-2, 3, sizes) / 2


def sliding(random):
    axes = random.integers(1, 4)
    window, strides = some(random, 1, 3, axes), some(random, 1, 3, axes)
    dilations = some(random, 1, random.choice([1, 3]), axes)
    reach = [(k - 1) * d + 1 for k, d in zip(window, dilations, strict=True)]
    sizes = [size + more for size, more in zip(reach, some(random, 0, 4, axes), strict=True)]
    padding = some(random, 0, random.choice([0, 1, 2]), 2 * axes)
    return sizes, window, {"strides": strides, "padding": padding, "dilations": dilations}


def convolution(random, name):
    sizes, window, settings = sliding(random)
    shapes = [(1, 3, 2), (1, 2, 9), (2, 2, 3), (3, 1, 2), (5, 1, 1), (19, 1, 1)]
    groups, inputs, outputs = shapes[random.integers(len(shapes))]
    filters = [*window, inputs, groups * outputs]
    if name == "convolve_transposed":
        filters = [*window, outputs, groups * inputs]
        most = np.maximum(settings["strides"], settings["dilations"])
        settings |= {"output_padding": random.integers(0, most).tolist(), "groups": groups}
        sizes = [
            max(min(size, 5), 1 + 4 // s)
            for size, s in zip(sizes, settings["strides"], strict=True)
        ]
    images = random.normal(size=[2, *sizes, groups * inputs])
    return Case(name, {"images": images, "filters": random.normal(size=filters), **settings})


def pooling(random, name):
    sizes, window, settings = sliding(random)
    if name.startswith("adaptive"):
        settings = {"sizes": some(random, 1, random.choice([1, 5]), len(sizes))}
    else:
        settings |= {"window": window, "ceil_mode": bool(random.integers(2))}
        if random.integers(3):  # all that PyTorch allows
            settings["padding"] = np.repeat(random.integers(0, np.add(window, 2) // 2), 2).tolist()
    if name == "average_pool":
        settings["counts_padding"] = bool(random.integers(2))
    return Case(name, {"images": tied(random, [2, *sizes, 3]), **settings})


def reshaping(random, name):
    x = random.normal(size=some(random, 2, 5, random.integers(1, 4)))
    axis = int(random.integers(-x.ndim, x.ndim))
    extent, settings = x.shape[axis], {}
    if name == "resample":
        places = random.integers(0, extent, some(random, 1, 6, 2))
        settings = {"places": places, "weights": random.normal(size=places.shape)}
    if name == "pad":
        before = int(random.integers(-1, extent - 1))
        after = int(random.integers(-1 if before >= 0 else 0, extent - 1))
        mode = str(random.choice(["constant", "reflect", "edge", "wrap"]))
        settings = {"before": before, "after": after, "mode": mode, "value": 1.5}
    return Case(name, {"x": x, "axis": axis, **settings}, is_open=name == "flip")


def indexing(random, name):
    x = tied(random, some(random, 1, 4, random.integers(1, 4)))
    dtype = random.choice(["int32", "int64"])
    if name.endswith("along"):
        axis = int(random.integers(-x.ndim, x.ndim))
        sizes = random.integers(1, np.add(x.shape, 1))
        sizes[axis] = random.integers(0, 7)
        settings = {"indices": random.integers(0, x.shape[axis], sizes, dtype), "axis": axis}
        sizes = sizes + random.integers(0, 2, x.ndim)
    else:
        shapes = [[], [3], [2, 1], [2, 3]]
        indices = tuple(
            random.integers(0, size, shapes[random.integers(4)], dtype)
            for size in x.shape[: random.integers(1, x.ndim + 1)]
        )
        settings, sizes = {"indices": indices}, np.shape(x[indices])[random.integers(2) :]
    if name.startswith("put"):
        values = np.asarray(tied(random, sizes))
        settings |= {"values": values, "reduce": str(random.choice(REDUCTIONS))}
    return Case(name, {"x": x, **settings}, is_open=True)


MAKERS = {
    "convolve": convolution,
    "convolve_transposed": convolution,
    "max_pool": pooling,
    "max_places": pooling,
    "average_pool": pooling,
    "adaptive_max_pool": pooling,
    "adaptive_average_pool": pooling,
    "resample": reshaping,
    "pad": reshaping,
    "flip": reshaping,
    "take_along": indexing,
    "put_along": indexing,
    "take_at": indexing,
    "put_at": indexing,
}


def cases(name, count):
    """Each case comes with the generator that made it."""
    for seed in range(count):
        random = np.random.default_rng([seed, *name.encode()])
        yield MAKERS[name](random, name), random
