"""On the PyTorch engine a module is called as it is, and trains as it does in a plain loop."""

import copy
import importlib.util
import random

import pytest
import torch
from clients import uneven_clients
from conftest import shared
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_steps import RATE, Wired, assert_same_step, cross_entropy, take_steps

import hansa

pytestmark = pytest.mark.filterwarnings("ignore::hansa.HansaWarning")
OPTIONS = {"algorithm": "fedavg", "client_lr": RATE, "no_shuffle": True, "progress": False}
OPTIONS |= {"batch_size": 4, "rounds": 1, "test_fraction": 0}


def two(wiring, **more):
    return Wired(wiring, a=nn.Linear(6, 6), b=nn.Linear(6, 3), **more)


def branching():
    return two(lambda m, x: m.b(m.a(x) if x.sum() > 2 else x))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient


def hooked():
    module = two(lambda m, x: m.b(m.a(x)))
    module.a.weight.register_hook(lambda gradient: 3 * gradient)
    return module


def frozen_first():
    module = two(lambda m, x: m.b(m.a(x).tanh()))
    module.a.requires_grad_(False)
    return module


def images():
    return Wired(
        lambda m, x: m.b(nn.functional.max_pool2d(m.a(x.view(-1, 1, 2, 3)), 2).view(-1, 4)),
        a=nn.Conv2d(1, 4, 3, padding=1),
        b=nn.Linear(4, 3),
    )


OFFSET = torch.arange(6.0) / 6
MODULES = {
    "plain": lambda: two(lambda m, x: m.b(m.a(x).relu())),
    "branch": branching,
    "batch norm": lambda: two(lambda m, x: m.b(m.n(m.a(x))), n=nn.BatchNorm1d(6)),
    "own gradient": lambda: two(lambda m, x: m.b(Reverse.apply(m.a(x)))),
    "checkpoint": lambda: two(lambda m, x: m.b(checkpoint(m.a, x, use_reentrant=False).tanh())),
    "hook": hooked,
    "frozen": frozen_first,
    "writes its input": lambda: two(lambda m, x: m.b(m.a(x.mul_(2)))),
    "tensor that it does not own": lambda: two(lambda m, x: m.b(m.a(x + OFFSET))),
    "images": images,
    "attention": lambda: two(
        lambda m, x: m.b(m.t(m.a(x).view(-1, 3, 2)).flatten(1)),
        t=nn.TransformerEncoderLayer(2, 1, 4, 0.0, batch_first=True, norm_first=True),
    ),
    "lstm": lambda: two(
        lambda m, x: m.b(m.r(m.a(x).view(-1, 3, 2))[0][:, -1]), r=nn.LSTM(2, 6, batch_first=True)
    ),
}


def even_rows(count):
    """No batch has one row, which a batch norm refuses."""
    x, y, client = uneven_clients(count=count)
    owned = [(torch.tensor(x[client == at]), torch.tensor(y[client == at])) for at in range(count)]
    return [(x[: len(x) // 2 * 2], y[: len(x) // 2 * 2]) for x, y in owned]


def plain_round(make, clients):
    total, count = {}, sum(len(x) for x, _ in clients)
    for x, y in clients:
        take_steps(own := make(), {"x": x, "y": y}, cross_entropy, 4, ("x",))
        for name, value in own.state_dict().items():
            total[name] = total.get(name, 0) + value * len(x) / count
    own.load_state_dict(total)
    return own


def seeded(make):
    torch.manual_seed(0)
    return make()


@pytest.mark.parametrize("name", MODULES)
def test_a_round_is_that_of_a_plain_loop(name, device):
    clients, module = even_rows(5), seeded(MODULES[name])
    start = copy.deepcopy(module.state_dict())
    hansa.train(clients, model=module, engine="torch", device=device, **OPTIONS)
    assert_same_step(module, plain_round(lambda: seeded(MODULES[name]), clients), start, 1e-3)


def test_one_client_with_images():
    clients, module = even_rows(1), seeded(images)
    start = copy.deepcopy(module.state_dict())
    hansa.train(clients, model=module, engine="torch", **OPTIONS)
    assert_same_step(module, plain_round(lambda: seeded(images), clients), start, 1e-3)


def test_the_shared_cases():
    spec = importlib.util.spec_from_file_location("cases", shared("cases/modules.py"))
    spec.loader.exec_module(cases := importlib.util.module_from_spec(spec))
    found = {
        name: cases.compare(make, engine="torch", progress=False)
        for name, make in cases.CASES.items()
    }
    assert all(agrees for agrees, _ in found.values()), found


def test_the_module_itself_is_called_once_a_step_for_all_the_clients():
    module, calls, seen = MODULES["plain"](), [], []
    module.register_forward_hook(lambda *_: calls.append(None))
    x, y, _ = uneven_clients()
    clients = [(x[at : at + 8], y[at : at + 8]) for at in range(0, 80, 8)]
    options = OPTIONS | {"rounds": 3, "callbacks": [lambda _: seen.append(len(calls))]}
    options["callbacks"].append(lambda _: calls.clear())
    hansa.train(clients, model=module, engine="torch", **options)
    # Two steps, and one call with which Hansa sees that the callbacks have changed nothing.
    assert seen[1:] == [3, 3]


def test_auto_is_native_unless_the_module_cannot_be_imported(capsys):
    options = OPTIONS | {"progress": True}
    assert hansa.train(even_rows(2), model=MODULES["plain"](), **options).engine == "native"
    with pytest.warns(hansa.HansaWarning, match="runs on the PyTorch engine.*branches"):
        run = hansa.train(even_rows(2), model=branching(), **options)
    assert (run.engine, run.engine.device) == ("torch", "cpu")
    assert hansa.load_run(run.folder).engine == "torch"
    with pytest.raises(hansa.ProgramError, match=r"for the native engine.*branches"):
        hansa.train(even_rows(2), model=branching(), engine="native", **OPTIONS)


@pytest.mark.parametrize("make", [MODULES["plain"], branching])
def test_a_loss_and_metrics_of_ones_own_are_scored(make, device):
    weights = torch.tensor([1.0, 2.0, 0.5])

    def loss(outputs, batch):
        return nn.functional.cross_entropy(outputs, batch["y"], weights, reduction="none")

    x, y, client = uneven_clients()
    options = OPTIONS | {"test_fraction": None, "test": (x[:4], y[:4]), "loss": loss}
    options["metrics"] = {"first": lambda outputs, _: outputs[:, 0]}
    run = hansa.train(
        x, y, client, model=(module := make()), engine="torch", device=device, **options
    )
    outputs = module(torch.tensor(x[:4])).detach()
    wanted = loss(outputs, {"y": torch.tensor(y[:4])}).mean().item(), outputs[:, 0].mean().item()
    assert (run.history[0]["test_loss"], run.history[0]["test_first"]) == pytest.approx(
        wanted, 1e-4
    )
    assert run.model.evaluate(x[:4], y[:4])["loss"] == pytest.approx(wanted[0], 1e-4)


def test_privacy_for_examples_is_the_native_engines(device):
    private = {"privacy_unit": "example", "noise_multiplier": 1, "clip": 0.1, "noise_seed": 1}
    private |= {"sampling_rate": 0.5, "steps": 2, "rounds": 2, "progress": False}
    native, other = (seeded(MODULES["plain"]) for _ in range(2))
    start = copy.deepcopy(native.state_dict())
    hansa.train(*uneven_clients(), model=native, **private)
    hansa.train(*uneven_clients(), model=other, engine="torch", device=device, **private)
    assert_same_step(other, native, start, 1e-3)


def test_privacy_for_examples_clips_each_row_of_a_module_that_cannot_be_imported():
    x, y, _ = uneven_clients()
    x, y, module = torch.tensor(x[:10]), torch.tensor(y[:10]), seeded(branching)
    start, wanted = copy.deepcopy(module.state_dict()), seeded(branching)
    for row, label in zip(x, y, strict=True):
        nn.functional.cross_entropy((own := seeded(branching))(row[None]), label[None]).backward()
        nn.utils.clip_grad_norm_(own.parameters(), 0.2)
        for total, one in zip(wanted.parameters(), own.parameters(), strict=True):
            total.data -= 0 if one.grad is None else RATE * one.grad / len(x)
    private = {"privacy_unit": "example", "noise_multiplier": 1e-6, "clip": 0.2, "noise_seed": 1}
    private |= {"sampling_rate": 1, "steps": 1, "batch_size": len(x)}
    hansa.train([(x, y)], model=module, **OPTIONS | private)
    assert_same_step(module, wanted, start, 1e-3)


def test_a_module_that_remembers_rows_is_refused():
    last = []

    def wiring(m, x):
        earlier, last[:] = last[0] if last else x.mean(), [x.mean()]
        return m.b(m.a(x - earlier))

    with pytest.raises(hansa.ProgramError, match="keeps some state"):
        hansa.train(even_rows(2), model=two(wiring), **OPTIONS)


def test_a_batch_too_short_for_a_batch_norm_is_left_out_as_on_the_native_engine():
    x, y, _ = uneven_clients()
    clients = [(x[:5], y[:5]), (x[5:6], y[5:6]), (x[6:15], y[6:15])]
    native, other = (seeded(MODULES["batch norm"]) for _ in range(2))
    start = copy.deepcopy(native.state_dict())
    hansa.train(clients, model=native, **OPTIONS)
    hansa.train(clients, model=other, engine="torch", **OPTIONS)
    assert_same_step(other, native, start, 1e-3)


@pytest.mark.parametrize("draw", [nn.Dropout(0.5), lambda x: x * random.random()])
def test_draws_follow_the_runs_seed_and_leave_the_users_generators_alone(draw):
    def train(seed):
        module = seeded(lambda: two(lambda m, x: m.b(m.draw(m.a(x))), draw=draw))
        torch.manual_seed(random.randrange(2**32))
        before = torch.get_rng_state()
        hansa.train(even_rows(4), model=module, engine="torch", seed=seed, **OPTIONS)
        assert torch.equal(before, torch.get_rng_state())
        return module.a.weight

    first = train(1)
    assert torch.equal(first, train(1)) and not torch.equal(first, train(2))


def test_the_callers_modes_do_not_reach_the_clients():
    plain, other = (seeded(MODULES["plain"]) for _ in range(2))
    hansa.train(even_rows(3), model=plain, engine="torch", **OPTIONS)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        hansa.train(even_rows(3), model=other, engine="torch", **OPTIONS)
    assert torch.equal(plain.a.weight, other.a.weight)


def test_a_module_in_bfloat16():
    wide, narrow = (seeded(MODULES["plain"]) for _ in range(2))
    start = copy.deepcopy(wide.state_dict())
    hansa.train(even_rows(3), model=wide, engine="torch", **OPTIONS)
    hansa.train(even_rows(3), model=narrow, engine="torch", precision="bfloat16", **OPTIONS)
    assert_same_step(narrow, wide, start, 0.05)
    assert not torch.equal(wide.a.weight, narrow.a.weight)


@pytest.mark.parametrize("write", [lambda x: x.data.mul_(0), torch.no_grad()(torch.Tensor.zero_)])
def test_a_write_to_a_weight_is_refused_in_a_branch_that_no_trial_took(write, device):
    def wiring(m, x):
        if x.max() > 50:
            write(m.b.weight)
        return m.b(m.a(x))

    clients, module = even_rows(6), two(wiring)
    clients[-1][0][-1], start = 99, copy.deepcopy(module.state_dict())
    with pytest.raises(hansa.ProgramError, match=r"writes to its weight 'b\.weight'"):
        hansa.train(clients, model=module, device=device, **OPTIONS)
    torch.testing.assert_close(module.state_dict(), start, rtol=0, atol=0)


def test_a_print_names_its_round_and_client(device, capfd):
    module = two(lambda m, x: m.b(m.a(x + 0 * hansa.print(x.sum(), "total"))))
    clients = {
        name: (torch.full((3, 6), x), torch.arange(3)) for name, x in (("n", 1.0), ("s", 2.0))
    }
    hansa.train(clients, model=module, engine="torch", device=device, **OPTIONS)
    assert [line for line in capfd.readouterr().err.splitlines() if "total" in line] == [
        "round 1, client 'n': total = float32 18",
        "round 1, client 's': total = float32 36",
    ]


def test_a_nan_names_its_client_and_layer():
    module = two(lambda m, x: m.b(m.root(m.a(x), x)), root=Root())
    clients = dict(zip("abcd", even_rows(4), strict=True))
    clients["d"][0][-1] = -99
    with pytest.warns(hansa.HansaWarning, match=r"client 'd'.*came from layer 'root' \(Root\)"):
        hansa.train(clients, model=module, engine="torch", **OPTIONS)


class Root(nn.Module):
    def forward(self, hidden, x):
        return hidden * (x + 50).sqrt()


def test_a_frozen_base_in_bfloat16_runs_as_a_group():
    def make():
        base = nn.Linear(6, 8192).requires_grad_(False), nn.Linear(8192, 6).requires_grad_(False)
        return two(lambda m, x: m.b(m.base(m.a(x))), base=nn.Sequential(*base).bfloat16())

    native, other, calls = seeded(make), seeded(make), []
    start, clients = copy.deepcopy(native.state_dict()), [even_rows(1)[0]] * 20
    other.register_forward_hook(lambda *_: calls.append(None))
    hansa.train(clients, model=native, **OPTIONS | {"steps": 4})
    hansa.train(clients, model=other, engine="torch", **OPTIONS | {"steps": 4})
    assert_same_step(other, native, start, 1e-3)
    assert len(calls) < 60


def test_a_loss_that_autocast_refuses_runs_in_float32():
    def loss(outputs, batch):
        found = nn.functional.binary_cross_entropy(
            outputs[:, 0].sigmoid(), (batch["y"] > 0).float()
        )
        assert found.dtype == torch.float32
        return found

    run = hansa.train(
        even_rows(3),
        model=seeded(branching),
        loss=loss,
        engine="torch",
        precision="bfloat16",
        **OPTIONS,
    )
    assert 0.3 < run.history[0]["train_loss"] < 1.5


def test_in_a_private_run_a_clients_dropout_does_not_depend_on_the_others():
    def change(clients):
        module = seeded(lambda: two(lambda m, x: m.b(m.d(m.a(x))), d=nn.Dropout(0.5)))
        start = module.a.weight.detach().clone()
        private = {"noise_multiplier": 1e-9, "clip": 100, "noise_seed": 1, "sampling_rate": 1}
        hansa.train(clients, model=module, engine="torch", **OPTIONS | private)
        return module.a.weight.detach() - start

    # Rows of zeros leave the first layer's weights as they are, whatever their number.
    x, y = even_rows(1)[0]
    first, second = (change([(0 * x[:count], y[:count]), (x[:4], y[:4])]) for count in (3, 4))
    assert first.abs().max() > 1e-3
    torch.testing.assert_close(first, second, atol=1e-6, rtol=0)
