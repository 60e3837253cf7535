"""The peers' workloads through pfl's FederatedAveraging, on PyTorch."""

import os
from importlib.metadata import version
from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel

import torch_networks
import workloads


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    os.environ["PFL_PYTORCH_DEVICE"] = args.device
    workload = workloads.WORKLOADS[args.workload]
    data, network = workloads.load(workload), torch_networks.build(workload, args.seed)
    columns = (
        torch.from_numpy(data.x).to(args.device),
        torch.from_numpy(data.y).long().to(args.device),
    )
    network.to(args.device, memory_format=torch.channels_last)
    network.loss = lambda x, y: torch.nn.functional.cross_entropy(network(x), y)
    network.metrics = lambda x, y: {}

    def client(index: int) -> Any:
        rows = slice(data.starts[index], data.starts[index] + data.sizes[index])
        return Dataset(tuple(column[rows] for column in columns))

    cohorts = (workloads.cohort(workload, args.seed, r + 1) for r in range(args.rounds + 1))
    clients = FederatedDataset(client, (index for cohort in cohorts for index in cohort).__next__)
    recorder = workloads.Recorder(args, data)

    class Record(TrainingProcessCallback):  # type: ignore[misc]
        def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Any]:
            recorder.end_round(
                lambda x: network(torch.from_numpy(x).to(args.device)).detach().cpu()
            )
            return False, Metrics()

    FederatedAveraging().run(
        NNAlgorithmParams(args.rounds, args.rounds + 1, workload.cohort, val_cohort_size=None),
        SimulatedBackend(clients, None, [WeightByDatapoints()]),
        PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0)),
        NNTrainHyperParams(workload.batch, local_num_epochs=1, local_learning_rate=workload.lr),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[Record()],
        send_metrics_to_platform=False,
    )
    recorder.report(peer="pfl", version=version("pfl"))


if __name__ == "__main__":
    main()
