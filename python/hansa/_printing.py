"""Shows a traced value when it is computed."""

from typing import Any

from hansa._computation import operation


def print(x: Any, label: str = "") -> Any:
    """Gives x, a tensor or a container of them, and shows its value each time that it is computed.

    Python's own `print` runs only once, while the function is traced, when x has no value yet.
    """
    return operation("print")(x, label)
