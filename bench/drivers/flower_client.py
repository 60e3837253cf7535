"""The client of flower_fedavg.py. Ray's actors import it, and so each keeps its compiled step."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

import jax_fedavg
import workloads


def as_params(arrays: Any) -> list[tuple[Any, Any]]:
    flat = arrays.to_numpy_ndarrays()
    return list(zip(flat[::2], flat[1::2], strict=True))


@cache
def prepare(name: str) -> tuple[workloads.Data, Callable[..., Any]]:
    workload = workloads.WORKLOADS[name]
    data, unroll = workloads.load(workload), jax_fedavg.TUNED[name][1]
    xs, ys = jax.device_put((data.x, data.y))
    step = jax.jit(partial(jax_fedavg.train_client, workload, unroll))
    return data, lambda params, client: step(
        params, xs, ys, data.starts[client], data.sizes[client]
    )


def train(message: Message, _: Context) -> Message:
    config = message.content["config"]
    data, run = prepare(config["workload"])
    trained = run(as_params(message.content["arrays"]), config["client"])
    reply = {
        "arrays": ArrayRecord(jax.device_get(jax.tree.leaves(trained))),
        "metrics": MetricRecord({"num-examples": int(data.sizes[config["client"]])}),
    }
    return Message(RecordDict(reply), reply_to=message)


app = ClientApp()
app.train()(train)
