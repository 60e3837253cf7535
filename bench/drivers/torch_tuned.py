"""PyTorch at its fastest: no optimizer object, one process a core, and perhaps a compiled step."""

import multiprocessing
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import catalog
import torch_networks
import workloads


class Trainer:
    def __init__(self, args: Any) -> None:
        self._workload = workloads.WORKLOADS[args.workload]
        self.data = catalog.load(self._workload)
        self.model = torch_networks.build(self._workload, args.seed)
        if args.channels_last:
            self.model.to(memory_format=torch.channels_last)
        self._named = {name: x for name, x in self.model.named_parameters() if x.requires_grad}
        self._weights = [x.detach() for x in self._named.values()]
        self.server = [x.clone().share_memory_() for x in self._weights]
        self._step = self._eager_step
        if args.compile:
            # The short last batches of ragged clients would each be compiled apart.
            is_ragged = self._workload.examples is None
            options = {"cpp_wrapper": True}
            self._step = torch.compile(self._traced_step, dynamic=is_ragged, options=options)

    def _eager_step(self, x: Any, y: Any) -> None:
        gradients = torch.autograd.grad(cross_entropy(self.model(x), y), [*self._named.values()])
        torch._foreach_add_(self._weights, gradients, alpha=-self._workload.lr)

    def _traced_step(self, x: Any, y: Any) -> None:
        def loss(weights: Any) -> Any:
            named = dict(zip(self._named, weights, strict=True))
            return cross_entropy(torch.func.functional_call(self.model, named, x), y)

        for weight, gradient in zip(
            self._weights, torch.func.grad(loss)(self._weights), strict=True
        ):
            weight.sub_(self._workload.lr * gradient)

    def take_servers_weights(self) -> None:
        torch._foreach_copy_(self._weights, self.server)

    def add_up(self, clients: Any, total: list[Any]) -> None:
        """Sets the total to the clients' trained weights, each times its examples."""
        torch._foreach_zero_(total)
        batch = self._workload.batch
        for start, size in zip(self.data.starts[clients], self.data.sizes[clients], strict=True):
            xs = torch.from_numpy(self.data.x[start : start + size]).split(batch)
            ys = torch.from_numpy(self.data.y[start : start + size]).long().split(batch)
            self.take_servers_weights()
            for x, y in zip(xs, ys, strict=True):
                self._step(x, y.ravel())
            torch._foreach_add_(total, self._weights, alpha=int(size))

    def serve(self, pipe: Any, total: list[Any]) -> None:
        while True:
            self.add_up(pipe.recv(), total)
            pipe.send(None)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def predict(self, x: Any) -> Any:
        self.take_servers_weights()
        return self.model(torch.from_numpy(x))


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    workload, trainer = workloads.WORKLOADS[args.workload], Trainer(args)
    totals = [[x.clone().share_memory_() for x in trainer.server] for _ in range(args.processes)]
    # Compiles once, for all the processes.
    trainer.add_up(workloads.cohort(workload, args.seed, 1)[:50], totals[0])
    pipes = [multiprocessing.Pipe() for _ in totals[1:]]
    start = multiprocessing.get_context("fork").Process
    for (_, pipe), total in zip(pipes, totals[1:], strict=True):
        start(target=trainer.serve, args=(pipe, total), daemon=True).start()
    recorder, sizes = workloads.Recorder(args, trainer.data), trainer.data.sizes
    for number in range(1, args.rounds + 1):
        clients = workloads.cohort(workload, args.seed, number)
        clients = clients[np.argsort(sizes[clients])]
        for index, (pipe, _) in enumerate(pipes, 1):
            pipe.send(clients[index :: args.processes])
        trainer.add_up(clients[:: args.processes], totals[0])
        for pipe, _ in pipes:
            pipe.recv()
        for weight, *parts in zip(trainer.server, *totals, strict=True):
            torch.div(sum(parts), int(sizes[clients].sum()), out=weight)
        recorder.end_round(trainer.predict)
    recorder.report(peer="pytorch", version=torch.__version__)


if __name__ == "__main__":
    main()
