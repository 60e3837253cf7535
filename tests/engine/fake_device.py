"""A fake device, which a CPU can run.

It is called "meta". Its tensors keep their values on the host, out of the engine's sight. As
a GPU does, it refuses to mix them with the host's and can run out of memory. It counts each copy.
"""

import traceback
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from hansa._engine import device as device_module
from hansa._engine import graphs

aten = torch.ops.aten
META = torch.device("meta")
# These may take tensors from both places.
CROSSING = (aten._to_copy.default, aten.copy_.default)
# These have a result, or a result's shape, that the host must wait for.
WAITING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        made = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=META
        )
        made.held = held
        return made

    def __repr__(self):
        return f"OnDevice({self.held})"

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        raise AssertionError(f"{function} has reached the device from outside the engine")


@dataclass
class Copy:
    byte_count: int
    # The names of the functions that were running.
    callers: set


class FakeDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.to_host, self.to_device, self.operations = [], [], []
        self.capacity, self.used, self.refusals = float("inf"), 0, 0
        self.captures = self.replays = 0
        self._storages = set()

    def _note(self, copies, byte_count):
        frames = traceback.walk_stack(None)
        copies.append(Copy(byte_count, {frame.f_code.co_name for frame, _ in frames}))

    def _free(self, address, byte_count):
        self._storages.discard(address)
        self.used -= byte_count

    def wrap(self, held):
        storage = held.untyped_storage()
        if storage.nbytes() and storage.data_ptr() not in self._storages:
            if self.used + storage.nbytes() > self.capacity:
                self.refusals += 1
                raise torch.OutOfMemoryError("the fake device is out of memory")
            self.used += storage.nbytes()
            self._storages.add(storage.data_ptr())
            weakref.finalize(storage, self._free, storage.data_ptr(), storage.nbytes())
        return OnDevice(held)

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        there = [x for x in tensors if isinstance(x, OnDevice)]
        here = [x for x in tensors if not isinstance(x, OnDevice) and x.ndim > 0]
        if not there and options.get("device") != META:
            return function(*arguments, **options)
        if there and here and function not in CROSSING:
            raise RuntimeError(f"{function} expected all tensors to be on the same device")
        self.operations.append((function, [tuple(x.shape) for x in there]))
        given = tree_map_only(OnDevice, lambda x: x.held, (arguments, options))
        given = tree_map_only(torch.device, lambda _: torch.device("cpu"), given)
        found = function(*given[0], **given[1])
        stays = (options.get("device") or (tensors or [None])[0].device) == META
        if function is aten.copy_.default and isinstance(arguments[1], OnDevice) != stays:
            self._note(self.to_device if stays else self.to_host, arguments[1].nbytes)
        elif function is aten._to_copy.default and bool(there) != stays:
            self._note(self.to_device if stays else self.to_host, found.nbytes)
        elif function is not aten.index.Tensor and any(x in function.tags for x in WAITING):
            self._note(self.to_host, 8)
        if function in CROSSING and not stays:
            return found
        wrapped = tree_map_only(torch.Tensor, self.wrap, found)
        return (
            return_and_correct_aliasing(function, arguments, options, wrapped) if there else wrapped
        )

    def capture(self, function, inputs, _):
        """As a CUDA graph does, a replay fills the same tensors from the same tensors."""
        self.captures += 1
        crossings = len(self.to_host), len(self.to_device)
        outputs = [x.clone() for x in function(*inputs)]
        assert crossings == (len(self.to_host), len(self.to_device))

        def replay():
            self.replays += 1
            for kept, found in zip(outputs, function(*inputs), strict=True):
                kept.copy_(found)

        return replay, outputs, sum(x.nbytes for x in outputs)


def install_fake(monkeypatch):
    mode, running, make = FakeDevice(), device_module.Device.running, torch.tensor

    @contextmanager
    def running_with_fake(self):
        with mode, running(self):
            yield

    def tensor(*arguments, device=None, **options):
        """PyTorch's own would drop the values."""
        return make(*arguments, **options).to(device)

    monkeypatch.setattr(device_module.Device, "running", running_with_fake)
    monkeypatch.setattr(torch, "tensor", tensor)
    monkeypatch.setattr(graphs, "can_capture", lambda device: device == META)
    monkeypatch.setattr(graphs, "capture", mode.capture)
    return mode
