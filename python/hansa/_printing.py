"""Shows a traced value when it is computed."""

import importlib
import sys
from typing import Any

from hansa._computation import operation


def print(x: Any, label: str = "") -> Any:
    """Gives x, a tensor or a container of them, and shows its value each time that it is computed.

    Python's own `print` runs only once, while the function is traced, when x has no value yet. This
    works in the `forward` of a PyTorch module too, and in its loss.
    """
    if "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor):
        return importlib.import_module("hansa._pytorch.printing").print_tensor(x, label)
    return operation("print")(x, label)
