"""Operations that only the host can run, unless an external function knows the device."""

from typing import Any, Protocol

from hansa._engine.listing import Step
from hansa._engine.scope import Scope
from hansa._engine.table import operation


class DeviceFunction(Protocol):
    """What stands in for an external function. It takes and gives leaves, none of them uneven."""

    @property
    def byte_count(self) -> int:
        """About what it needs for each client."""

    def run(self, scope: Scope, operands: list[Any]) -> list[Any]: ...

    def close(self) -> None:
        """Frees what it keeps on the device."""


@operation("print", "private_noise")
def _on_host(scope: Scope, step: Step, *operands: list[Any]) -> list[Any]:
    return scope.call_natively(step, *operands)


@operation("external")
def _external(scope: Scope, step: Step, *operands: list[Any]) -> list[Any]:
    function: DeviceFunction | None = scope.stage.functions.get(step.payload)
    if function is None:
        return scope.call_natively(step, *operands)
    return scope.evenly(operands[0], function.run)
