"""What crosses to and from a device, and what happens when it is full."""

import pytest
import torch
from clients import uneven_clients
from torch import nn

import hansa
from hansa._engine import device as device_module

WIDTH, CLIENTS = 64, 24
OPTIONS = {"algorithm": "fedavg", "batch_size": 4, "test_fraction": 0, "progress": False}
OPTIONS |= {"model": "mlp:16", "rounds": 1, "device": "meta"}
WEIGHT_BYTES = 4 * (WIDTH * 16 + 16 + 16 * 3 + 3)


def train(count=CLIENTS, **options):
    return hansa.train(*uneven_clients((WIDTH,), count), **OPTIONS | options)


def module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, 16), nn.Dropout(0.1), nn.ReLU(), nn.Linear(16, 3))


@pytest.mark.filterwarnings("ignore::hansa.HansaWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": module()},
        {"algorithm": "fedprox", "client_optimizer": "adam", "client_clip": 1},
        {"aggregator": "clip"},
        {"privacy_unit": "example", "noise_multiplier": 1, "noise_seed": 1, "batch_size": None},
    ],
    ids=["library", "module", "adam", "clip", "private"],
)
def test_only_the_aggregate_comes_back(options, fake):
    train(**options)
    copies = [x for x in fake.to_host if "_check_present" not in x.callers]
    assert not [x for x in copies if "_fold" in x.callers]
    assert WEIGHT_BYTES <= sum(x.byte_count for x in copies) < WEIGHT_BYTES + 64
    assert len(fake.operations) > 100


def test_the_fake_sees_a_copy_inside_a_clients_loop(fake):
    class Peeking(nn.Linear):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    train(model=Peeking(WIDTH, 3))
    assert len([x for x in fake.to_host if "_fold" in x.callers]) > CLIENTS


def test_rows_go_to_the_device_once(fake):
    train(rounds=4)
    row_bytes = uneven_clients((WIDTH,), CLIENTS)[0].nbytes
    sent = [x.byte_count for x in fake.to_device if "_from_host" in x.callers]
    assert row_bytes <= sum(sent) < 1.1 * row_bytes


def largest_group(fake):
    products = (shapes for function, shapes in fake.operations if "bmm" in str(function))
    return max((shapes[0][0] for shapes in products), default=1)


def test_small_clients_run_at_once_and_steps_are_replayed(fake):
    train(rounds=3, steps=4)
    assert largest_group(fake) > CLIENTS // 2
    assert 0 < fake.captures < fake.replays


def test_a_group_is_sized_from_free_memory(fake, monkeypatch):
    monkeypatch.setattr(device_module.Device, "spare_bytes", lambda _: 20 * WEIGHT_BYTES)
    train()
    assert 1 < largest_group(fake) < 8


@pytest.mark.parametrize(
    "model", [lambda: "mlp:16", lambda: module()[::3]], ids=["library", "module"]
)
@pytest.mark.parametrize("copies", [60, 14])
def test_a_group_is_halved_when_memory_runs_out(model, copies, fake):
    wanted = train(model=model(), device=None, rounds=2).history
    # With the less, not even the rows fit.
    fake.capacity = copies * WEIGHT_BYTES
    found = train(model=model(), rounds=2).history
    assert 0 < fake.refusals < 12
    assert found[-1]["train_loss"] == pytest.approx(wanted[-1]["train_loss"], abs=1e-5)


def test_a_model_that_is_too_large_leaves_a_run_that_resumes(fake, tmp_path):
    def shrink(row):
        fake.capacity = WEIGHT_BYTES if row["round"] == 2 else fake.capacity

    with pytest.raises(hansa.LimitError, match=r"too large for the device 'meta'[\s\S]*batch size"):
        train(rounds=4, out=tmp_path, callbacks=[shrink])
    moved = train(rounds=4, out=tmp_path, resume=True, device=None)
    assert (moved.engine, len(moved.history)) == ("native", 4)
    wanted = train(rounds=4, device=None).history[-1]["train_loss"]
    assert moved.history[-1]["train_loss"] == pytest.approx(wanted, abs=1e-5)


def test_the_devices_memory_is_freed_with_the_job(fake):
    train(model=module())
    assert fake.used == 0
