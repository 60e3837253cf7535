"""A module trains as it would in PyTorch: imported, as an external function, or not at all."""

import copy
import importlib.util
import random

import numpy as np
import pytest
import torch
from conftest import ROOT
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_steps import (
    ONE_CLIENT,
    Wired,
    assert_same_step,
    compare,
    compare_natively,
    squares,
    take_steps,
)
from torch_steps import cross_entropy as mean_cross_entropy

import hansa

CASES = ROOT.parent / "shared/cases/modules.py"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rows(count=8):
    return {"x": torch.randn(count, 6), "y": torch.arange(count) % 3}


def two(wiring, **more):
    return Wired(wiring, a=nn.Linear(6, 6), b=nn.Linear(6, 3), **more)


@pytest.mark.skipif(not CASES.exists(), reason="needs ../shared")
def test_the_shared_cases():
    spec = importlib.util.spec_from_file_location("modules", CASES)
    spec.loader.exec_module(cases := importlib.util.module_from_spec(spec))
    found = {name: cases.compare(case, progress=False) for name, case in cases.CASES.items()}
    assert {name: text for name, (agrees, text) in found.items() if not agrees} == {}


class Clipped(torch.autograd.Function):
    """Its gradient is not linear in the cotangent, and it has two inputs and two outputs."""

    @staticmethod
    def forward(context, x, y, limit):
        context.save_for_backward(x)
        context.limit = limit
        return x.sign() + y, y.exp()

    @staticmethod
    def backward(context, first, second):
        (x,) = context.saved_tensors
        return (first * x.cos()).clamp(-context.limit, context.limit), first - second, None


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(context, inputs, output):
        pass

    @staticmethod
    def backward(context, gradient):
        return gradient / 2


halved = Halved.apply


def with_teacher(m, x):
    with torch.no_grad():
        m.teacher.weight.data = 0.9 * m.teacher.weight + 0.1 * m.a.weight
        target = m.teacher(x) + m.a(x)
        m.centre.lerp_(target.mean(0), 0.5)
    m.seen = m.seen + len(x)
    return m.b(m.a(x) - target + m.a(x).data + m.centre.clone() / m.seen)


def teacher_and_student():
    net = two(with_teacher, teacher=nn.Linear(6, 6).requires_grad_(False))
    net.register_buffer("centre", torch.zeros(6))
    net.register_buffer("seen", torch.tensor(0))
    return net


def tied():
    net = two(lambda m, x: m.b(m.c(m.a(x).tanh())) * m.scale, c=nn.Linear(6, 6))
    net.c.weight, net.scale = net.a.weight, nn.Parameter(torch.tensor(2.0))
    return net


def checkpointed(is_reentrant, last=torch.tanh):
    def wiring(m, x):
        return m.b(last(checkpoint(m.c, m.a(x), use_reentrant=is_reentrant)))

    return two(wiring, c=nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6)))


IMPORTED = {
    "custom gradient": lambda: two(lambda m, x: m.b(sum(Clipped.apply(h := m.a(x), h / 2, 0.01)))),
    "bound early": lambda: two(lambda m, x: m.b(halved(m.a(x) * 3))),
    "teacher": teacher_and_student,
    "tied": tied,
    "no momentum": lambda: two(lambda m, x: m.b(m.n(m.a(x))), n=nn.BatchNorm1d(6, momentum=None)),
    "in place": lambda: nn.Sequential(nn.ReLU(inplace=True), nn.Linear(6, 3)),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(6, 3)),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
    "checkpoint": lambda: checkpointed(False),
    "reentrant checkpoint": lambda: checkpointed(True),
    "log of running sums": lambda: two(lambda m, x: m.b(m.a(x * 90).logcumsumexp(0) / 90)),
    "squeezed": lambda: two(lambda m, x: m.b(m.a(x)[:, None].squeeze()).view(len(x), 3)),
}


@pytest.mark.parametrize("name", IMPORTED)
def test_three_steps_of_what_is_imported(name):
    compare_natively(IMPORTED[name](), rows(11), size=4)


def hooked(m, x):
    hidden = m.a(x)
    if hidden.requires_grad:
        hidden.register_hook(torch.neg)
    return m.b(hidden)


class Changeable(nn.Module):
    def forward(self, x):
        return x + 1 if torch.compiler.is_exporting() else x.tanh()


def through(layer):
    return two(lambda m, x: m.b(m.odd(m.a(x))), odd=layer)


LEFT_TO_PYTORCH = {
    "layer 'odd' (Wired), at test_pytorch_semantics.py": lambda: through(
        Wired(lambda m, x: m.n(x) if x.sum() > 0 else x, n=nn.BatchNorm1d(6))
    ),
    "layer 'odd' (Wired): Hansa has no kernel for aten.cummax": lambda: through(
        Wired(lambda _, x: x.cummax(1).values)
    ),
    "layer 'odd' (Changeable): once imported, it gives another output": lambda: through(
        Changeable()
    ),
    "the loss): it has a hook on a gradient": lambda: two(hooked),
    "no kernel for aten.cummin": lambda: checkpointed(False, lambda x: x.cummin(1).values),
    "no kernel for aten.cummax": lambda: checkpointed(True, lambda x: x.cummax(1).values),
    "for a batch of 3": lambda: through(Wired(lambda _, x: x * 2 if len(x) == 3 else x)),
    "number of rows as a Python integer": lambda: through(
        Wired(lambda _, x: torch.stack([x[i] * i for i in range(len(x))]))
    ),
}


@pytest.mark.parametrize("cause", LEFT_TO_PYTORCH)
def test_three_steps_of_what_is_left_to_pytorch(cause):
    net, columns = LEFT_TO_PYTORCH[cause](), rows(11)
    run, found = compare(net, columns, size=4)
    assert cause in found, found
    expected = net.eval()(columns["x"]).softmax(1).detach()
    np.testing.assert_allclose(run.model.predict_proba(columns["x"]), expected, atol=1e-5)


def halve_gradient(weight):
    weight.grad /= 2


@pytest.mark.parametrize(
    "add_hook",
    [
        lambda layer: layer.weight.register_hook(lambda slope: slope.clamp(-0.01, 0.01)),
        lambda layer: layer.weight.register_post_accumulate_grad_hook(halve_gradient),
        # The rows that an import is checked on do not reach this limit.
        lambda layer: layer.register_full_backward_pre_hook(lambda _, x: (x[0].clamp(-50, 50),)),
    ],
)
def test_a_hook_on_a_gradient_is_called(add_hook):
    net, columns = two(lambda m, x: m.b(m.a(x))), rows(11)
    columns["x"][-1] *= 1000
    start, theirs = copy.deepcopy(net.state_dict()), copy.deepcopy(net)
    add_hook(net.a), add_hook(theirs.a)
    take_steps(theirs, columns, squares, 11, ("x",))
    with pytest.warns(hansa.HansaWarning, match=r"'a' \(Linear\): it has a hook on a gradient"):
        hansa.train({"only": columns}, model=net, loss=squares, **ONE_CLIENT)
    assert_same_step(net, theirs, start, 1e-5)
    torch.testing.assert_close(net.a.weight, theirs.a.weight, rtol=1e-4, atol=1e-5)


def test_a_counter_in_python_is_refused_before_it_takes_effect():
    def wiring(m, x):
        m.step += 1
        return m.b(m.a(x) if m.step < 30 else x)

    with pytest.raises(hansa.ProgramError, match="changes its 'step'"):
        hansa.train({"only": rows()}, model=two(wiring, step=0), **ONE_CLIENT)


CHANGES = {
    "attribute": lambda net, _: setattr(net, "scale", 0.5),
    "buffer": lambda net, _: net.shift.fill_(2),
    "closure": lambda _, held: held.update(weight=2),
    "weight": lambda net, _: net.a.weight.data.clamp_(-0.1, 0.1),
    "freezing": lambda net, _: net.a.requires_grad_(False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_callback_may_use_the_module_but_not_change_it(change):
    net = two(lambda m, x: m.b(m.n(m.a(x)) * m.scale + m.shift), n=nn.BatchNorm1d(6), scale=1.0)
    net.register_buffer("shift", torch.zeros(6))
    held, seen = {"weight": 1}, []

    def callback(row):
        seen.append((net.train()(rows()["x"]), net.eval()(rows()["x"])))
        if row["round"] == 3:
            CHANGES[change](net, held)

    def loss(outputs, batch):
        return held["weight"] * mean_cross_entropy(outputs, batch)

    options = ONE_CLIENT | {"rounds": 5, "loss": loss, "callbacks": callback}
    with pytest.raises(hansa.UsageError, match="a callback has changed"):
        hansa.train({"only": rows()}, model=net, **options)
    assert len(seen) == 3


def test_a_run_that_is_left_to_pytorch_has_its_own_loss_and_resumes(tmp_path):
    def wiring(m, x):
        return m.b(m.drop(m.a(x)) * random.uniform(0.5, 1))

    whole, data = two(wiring, drop=nn.Dropout()), [tuple(rows(20).values()) for _ in range(3)]
    parts = copy.deepcopy(whole)
    options = {"loss": mean_cross_entropy, "metrics": {"top": lambda y, _: y.amax(1)}}
    with pytest.warns(hansa.HansaWarning, match="random numbers from Python"):
        run = hansa.train(data, model=whole, rounds=4, threads=1, **options)
        hansa.train(data, model=parts, rounds=2, out=tmp_path, **options)
        hansa.train(data, model=parts, rounds=4, out=tmp_path, resume=True, **options)
    assert torch.equal(whole.a.weight, parts.a.weight)
    assert run.model.evaluate(data).keys() >= {"loss", "top"}


@pytest.mark.parametrize("is_root_training", [True, False])
def test_a_layer_that_was_put_in_evaluation_mode_stays_so(is_root_training):
    net, columns = two(lambda m, x: m.b(m.n(m.a(x))), n=nn.BatchNorm1d(6)), rows()
    net.train(is_root_training).n.eval()
    net.b.train()
    start, theirs = copy.deepcopy(net.state_dict()), copy.deepcopy(net)
    mean_cross_entropy(theirs(columns["x"]), columns).backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    hansa.train({"only": columns}, model=net, **ONE_CLIENT)
    assert_same_step(net, theirs, start, 1e-3)
    assert net.training == is_root_training and not net.n.training


def test_a_saved_run_goes_back_into_a_module(tmp_path):
    net, fresh = (two(lambda m, x: m.b(m.n(m.a(x))), n=nn.BatchNorm1d(6)) for _ in range(2))
    hansa.train({"only": rows()}, model=net, out=tmp_path, **ONE_CLIENT)
    hansa.load_run(tmp_path, model=fresh)
    torch.testing.assert_close(fresh.state_dict(), net.state_dict(), rtol=0, atol=0)
    with pytest.raises(hansa.UsageError, match="no such tensor"):
        hansa.load_run(tmp_path, model=nn.Linear(6, 3))


def test_a_last_row_that_a_batch_norm_cannot_take_is_left_out():
    net, columns = two(lambda m, x: m.b(m.n(m.a(x))), n=nn.BatchNorm1d(6)), rows(9)
    whole = copy.deepcopy(net)
    compare_natively(whole, {name: x[:8] for name, x in columns.items()}, size=4)
    with pytest.warns(hansa.HansaWarning, match="1 client.s. leave out the last batch"):
        run = hansa.train({"only": columns}, model=net, batch_size=4, **ONE_CLIENT)
    torch.testing.assert_close(net.state_dict()["n.running_var"], whole.n.running_var)
    torch.testing.assert_close(net.a.weight, whole.a.weight)
    assert run.history[0]["examples"] == 8
    with pytest.raises(hansa.UsageError, match="fewer than 2 rows"):
        hansa.train({"only": columns}, model=net, batch_size=1)
    with pytest.raises(hansa.ProgramError, match="replace each batch norm"):
        hansa.train({"only": columns}, model=net, privacy_unit="example", epsilon=1)


def test_draws_have_pytorchs_distributions():
    def wiring(m, x):
        draws = m.drop(x), m.planes(x[..., None, None]), torch.rand_like(x), torch.randn_like(x)
        more = x.clone().uniform_(2, 4), torch.bernoulli(x / 5), torch.normal(3 * x, 0.5)
        flat = torch.stack([each.flatten() for each in (*draws, *more)])
        m.moments = torch.stack([flat.mean(1), flat.var(1), (flat[0] * flat[1]).mean().expand(7)])
        return m.out(x)

    net = Wired(wiring, drop=nn.Dropout(0.2), planes=nn.Dropout2d(0.2), out=nn.Linear(4000, 2))
    net.register_buffer("moments", torch.zeros(3, 7))
    hansa.train({"only": (torch.ones(16, 4000), torch.arange(16) % 2)}, model=net, **ONE_CLIENT)
    means, variances = [1, 1, 0.5, 0, 3, 0.2, 3], [0.25, 0.25, 1 / 12, 1, 1 / 3, 0.16, 0.25]
    np.testing.assert_allclose(net.moments, [means, variances, [1] * 7], atol=0.02)


@pytest.mark.parametrize(
    "last", [lambda y: y.sigmoid().squeeze(1), lambda y: y.squeeze().sigmoid(), torch.sigmoid]
)
def test_a_last_sigmoid_is_applied_once(last):
    net, x = Wired(lambda m, x: last(m.a(x)), a=nn.Linear(6, 1)), torch.randn(9, 6)

    def loss(chances, batch):
        return nn.functional.binary_cross_entropy(chances.view(-1), batch["y"].float())

    run = compare_natively(net, {"x": x, "y": (x[:, 0] > 0).long()}, reference=loss, size=4)
    np.testing.assert_allclose(
        run.model.predict_proba(x)[:, 1], net(x).view(-1).detach(), atol=1e-6
    )


def test_a_regression_keeps_its_last_sigmoid():
    net, x = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid()), torch.randn(9, 6)
    with pytest.warns(hansa.HansaWarning, match="standardised labels"):
        model = hansa.train({"only": (x, x[:, 0])}, model=net, **ONE_CLIENT).model
    label = model.description["label"]
    expected = net(x).view(-1).detach() * label["scale"] + label["mean"]
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-5)


def counting(m, x):
    m.calls += 1
    return m.b(m.a(x)) / m.calls


def constrained(m, x):
    m.a.weight.data.clamp_(-0.1, 0.1)
    return m.b(m.a(x))


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (counting, "keeps some state in Python"),
        (constrained, "writes to its weight 'a.weight'"),
        (lambda m, x: m.b(m.a(x)).detach(), "no gradient for any"),
    ],
)
def test_what_no_engine_could_train_is_refused(wiring, message):
    net = two(wiring, calls=0)
    before = copy.deepcopy(net.state_dict())
    with pytest.raises(hansa.ProgramError, match=message):
        hansa.train({"only": rows()}, model=net, **ONE_CLIENT)
    torch.testing.assert_close(net.state_dict(), before, atol=0, rtol=0)
    assert net.calls == 0


def test_a_module_prints_inside_its_client(capfd):
    def wiring(m, x):
        hansa.print(x.sum(), "total")
        return m.b(m.a(x))

    hansa.train({"north": (torch.ones(3, 6), torch.arange(3))}, model=two(wiring), **ONE_CLIENT)
    assert "round 1, client 'north': total = " in (shown := capfd.readouterr().err), shown
    assert "18" in shown
