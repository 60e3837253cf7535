"""Names the layer that an operation or a failure belongs to."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

BATCH_COUNT = "num_batches_tracked"
_OWN_FOLDERS = tuple(str(Path(file).parent) for file in (torch.__file__, Path(__file__).parent))


def layer_of_node(node: Any) -> str:
    """Its name within the user's module. Outside any layer it is empty."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return next(
        (path[len("module.") :] for path in reversed(paths) if path.startswith("module.")), ""
    )


def line_of_node(node: Any) -> str:
    """The innermost line of code that is not PyTorch's own."""
    found = re.findall(r'File "(.*)", line \d+, in .*\n +(.*)', node.meta.get("stack_trace") or "")
    return next(
        (str(line) for file, line in reversed(found) if not file.startswith(_OWN_FOLDERS)), ""
    )


def describe_layer(module: Any, name: str) -> str:
    try:
        kind = type(module.get_submodule(name)).__name__
    except AttributeError:
        return f"layer {name!r}"
    return f"layer {name!r} ({kind})" if name else f"layer {kind} (the module itself, or the loss)"


def plain_attributes(module: Any) -> dict[str, str]:
    """The numbers that the layers keep in Python. They are spelled, so that a NaN equals itself."""
    return {
        f"{prefix}.{name}".lstrip("."): repr(x)
        for prefix, layer in module.named_modules()
        for name, x in vars(layer).items()
        if isinstance(x, int | float) and name != "training"
    }


def locate_failure(module: Any, error: BaseException) -> tuple[str, str]:
    """The innermost layer that was running, and the user's line there if there is one."""
    names = {id(layer): name for name, layer in module.named_modules()}
    layer, line = "", ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        layer = names.get(id(frame.f_locals.get("self")), layer)
        if (
            not (file := frame.f_code.co_filename).startswith(_OWN_FOLDERS)
            and "contextlib" not in file
            and not file.startswith("<")
        ):
            line = f", at {Path(file).name}:{number}"
    return layer, line


@contextmanager
def watching_layers(module: Any, see: Callable[[str, Any], None]) -> Iterator[None]:
    """`see` is given each layer's name and output as it ends, if that is a tensor of floats."""

    def hook(name: str, _: Any, __: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor) and output.is_floating_point():
            see(name, output)

    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if name and not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield
