"""A data set's columns. One that fits is copied to the device once, and a round sends positions."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hansa._engine.device import Device
from hansa._engine.listing import TensorSlot
from hansa._engine.table import holder_of
from hansa._native import Pointer, ffi, lib

_BYTES_AT_A_TIME = 64 * 2**20


class Column:
    """It serves while the stage's call lasts."""

    def __init__(
        self, stage: Pointer, device: Device, key: tuple[int, int], row_count: int, slot: TensorSlot
    ) -> None:
        """The key is the table's number and the column's."""
        assert slot.sizes is not None
        self._stage, self.device, self._key = stage, device, key
        self._dtype, self.row_sizes = slot.dtype, slot.sizes[1:]
        if device.has_room and key not in device.columns:
            self._keep(row_count)

    def _from_host(self, positions: NDArray[np.uint32]) -> Any:
        rows = torch.empty((*positions.shape, *self.row_sizes), dtype=getattr(torch, self._dtype))
        flat = ffi.from_buffer("uint32_t[]", np.ascontiguousarray(positions))
        out = ffi.cast("void *", rows.data_ptr())
        lib.hansa_stage_copy_rows(self._stage, *self._key, flat, positions.size, out)
        return self.device.put(rows.to(holder_of(self._dtype)))

    def _keep(self, row_count: int) -> None:
        device, dtype = self.device, holder_of(self._dtype)
        # A site reads a data set for each job. A test's table has its training's number, negated.
        device.columns = {
            key: x for key, x in device.columns.items() if abs(key[0]) == abs(self._key[0])
        }
        row_bytes = max(math.prod(self.row_sizes) * dtype.itemsize, 1)
        if row_count * row_bytes > device.spare_bytes():
            return
        whole = torch.empty((row_count, *self.row_sizes), dtype=dtype, device=device.target)
        for at in range(0, row_count, step := max(_BYTES_AT_A_TIME // row_bytes, 1)):
            positions = np.arange(at, min(at + step, row_count), dtype=np.uint32)
            whole[at : at + step].copy_(self._from_host(positions))
        device.columns[self._key] = whole

    def read(self, positions: NDArray[np.uint32]) -> Any:
        if (whole := self.device.columns.get(self._key)) is None:
            return self._from_host(positions)
        index = self.device.put(torch.from_numpy(positions.astype(np.int64).reshape(-1)))
        return whole.index_select(0, index).reshape((*positions.shape, *self.row_sizes))
