"""The library's side of a stage, in the engine's terms."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from hansa._engine.device import Constant, Device
from hansa._engine.listing import Listing, Slot, Step
from hansa._engine.packing import MOST_HOST_ELEMENTS, Packing, sizes_of
from hansa._engine.table import Shape
from hansa._engine.values import Even, Places
from hansa._native import Pointer, check, create, decode, ffi, lib, own


class FaultError(Exception):
    """Some client has given an operation a value that it refuses."""


class Stage:
    def __init__(self, pointer: Pointer, device: Device, functions: Mapping[bytes, Any]) -> None:
        self.pointer, self.device, self.functions = pointer, device, functions
        self.listing = Listing(decode(lib.hansa_stage_listing(pointer)))
        self.slots, self.packing = self.listing.slots, Packing(pointer, device)
        self._constants: dict[int, tuple[Even, Constant | None]] = {}
        # Whether all checks have held, as a tensor on each device that has made any. Reading one
        # waits for the device, so that is put off until something else must be read.
        self._are_fine: dict[Any, Any] = {}
        # While this is set, members run singly, and each check is read at once.
        self.is_careful = False
        # The last that a user's code has raised, which is to reach the user as it is.
        self.users_exception: BaseException | None = None

    @contextmanager
    def users_code(self, client: int | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as exception:
            self.users_exception = exception
            if client is not None and hasattr(exception, "add_note"):
                exception.add_note(f"  note: at client {client}")
            raise

    def constant(self, slot: int) -> Even:
        if slot not in self._constants:
            value = own(lib.hansa_value_retain(lib.hansa_stage_constant(self.pointer, slot)))
            tensor = self.packing.flat(value, self.slots[slot].dtype).reshape(sizes_of(value))
            held = self.device.constant(tensor) if tensor.numel() > MOST_HOST_ELEMENTS else None
            self._constants[slot] = Even(tensor if held is None else held.tensor, False), held
        return self._constants[slot][0]

    def result_shape(self, step: Step, sizes: Sequence[tuple[int, ...]]) -> Shape:
        kept = [ffi.new("int64_t[]", each) for each in sizes]
        operands, out = [(ffi.NULL, len(each), each) for each in kept], ffi.new("HansaShape *")
        check(lib.hansa_stage_shape, self.pointer, step.number, operands, out)
        return Shape(decode(out.dtype), tuple(ffi.unpack(out.dims, out.rank)))

    def check_cancelled(self) -> None:
        check(lib.hansa_stage_check, self.pointer)

    def note_checks(self, is_fine: Any) -> None:
        earlier = self._are_fine.get(is_fine.device)
        self._are_fine[is_fine.device] = is_fine if earlier is None else earlier & is_fine

    def forget_checks(self) -> None:
        self._are_fine = {}

    def require_no_fault(self) -> None:
        found, self._are_fine = self._are_fine, {}
        if not all(map(bool, found.values())):
            raise FaultError

    def on_host(self, value: Even, count: int) -> NDArray[Any]:
        """Each member's tensor."""
        if value.device.type != "cpu" or self.device.is_host:
            self.require_no_fault()
        array: NDArray[Any] = value.stacked(count).cpu().numpy()
        return array

    def read_clients(
        self, first: int, most: int, slots: Sequence[Slot | None]
    ) -> tuple[int, list[Any]]:
        """Gives how many it has read, and their own values."""
        count = ffi.new("size_t *", most)
        with self.users_code():
            packed = create(
                lib.hansa_stage_read, self.pointer, first, count, self.device.budget // 2
            )
        return count[0], self.packing.read(own(packed), slots, count[0])

    def call_natively(
        self, step: Step, clients: Places, values: Sequence[Any], slots: Sequence[Slot]
    ) -> list[Any]:
        self.require_no_fault()
        operands = self.packing.write(values, slots, len(clients))
        arguments = step.number, clients.tolist(), len(clients), operands
        with self.users_code():
            packed = own(create(lib.hansa_stage_call, self.pointer, *arguments))
        return self.packing.read(packed, [self.slots[x] for x in step.results], len(clients))

    def draw(self, step: Step, key: NDArray[Any], parameter: float, out: NDArray[Any]) -> None:
        room = ffi.from_buffer("double[]", out)
        lib.hansa_stage_draw(self.pointer, step.number, key.tolist(), parameter, room, len(out))

    def keep(self, first: int, count: int, values: Sequence[Any], slots: Sequence[Slot]) -> None:
        kept = self.packing.write(values, slots, count)
        check(lib.hansa_stage_keep, self.pointer, first, count, kept)

    def finish(self, values: Sequence[Any], slots: Sequence[Slot]) -> None:
        check(lib.hansa_stage_finish, self.pointer, self.packing.write(values, slots, 1))
