"""The command line's commands as functions. A flag's name is a keyword, with _ for -."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from hansa._data import Feed, is_path
from hansa._frames import is_table
from hansa._job import Job
from hansa._parts import attach_parts, is_torch_module
from hansa._runs import Folder, Run
from hansa._trace import warn
from hansa.errors import UsageError


def _feed(job: Job, data: Any, options: dict[str, Any]) -> Feed:
    feed = Feed(job, options)
    if len(data) == 0 and options.get("data") is not None:
        feed.add("data", options.pop("data"))
    elif len(data) > 0:
        feed.add("data", data)
    if (test := options.pop("test", None)) is not None:
        feed.add("test", test)
    return feed


def _set_options(job: Job, options: dict[str, Any], feed: Feed) -> None:
    if is_torch_module(options.get("model")):
        adapter = importlib.import_module("hansa._torch").TorchModel
        options["model"] = adapter(options["model"], feed.has_arrays)
    attach_parts(job, options)
    for keyword, value in options.items():
        job.set(keyword, value)


def _warn_of_scaling(description: dict[str, Any]) -> None:
    scaled = ["takes standardised features"] * (description["format"] == "table")
    has_scale = "scale" in description.get("label", {}) or "labels" in description
    scaled += ["gives standardised labels"] * has_scale
    if scaled:
        warn(
            f"the trained module {' and '.join(scaled)}; run.model.predict works in your own "
            "units, and run.model.description has the scaling"
        )


def train(*data: Any, progress: bool = True, **options: Any) -> Run:
    """Trains a model across clients. `hansa train --help` lists the options.

    The data is paths, a frame, a dict of frames by client, the arrays `x, y[, client]`, or a list
    with each client's `(x, y)`. The task, model, algorithm, optimizers and aggregator may be
    Python objects. A torch.nn.Module is given the trained weights.
    """
    if options.get("dry_run"):
        raise UsageError('a dry run trains no model; use hansa.command("train", dry_run=True, ...)')
    if options.get("resume") and options.get("out") is None:
        raise UsageError("resume needs out, the folder of the run")
    model, folder = options.get("model"), Folder(options.get("out"))
    if folder.is_temporary:
        options = {"checkpoint_every": 0, **options, "out": folder.path}
    with Job("train") as job:
        feed = _feed(job, data, options)
        _set_options(job, options, feed)
        job.run(progress, hidden=str(folder.path) if folder.is_temporary else None)
    folder.lent = job.lent
    run = Run(folder, feed.seen)
    if is_torch_module(model):
        importlib.import_module("hansa._torch").load_weights(model, run.model.weights)
        _warn_of_scaling(run.model.description)
    return run


@dataclass(frozen=True, repr=False)
class Answer:
    """What `hansa.analyze` gives."""

    # A number or a list, or with `group_by` a dict that has one for each group.
    result: Any
    # What a private query has spent. It is None for any other.
    epsilon: float | None
    # All that --json prints.
    details: dict[str, Any]
    # The answer as the command line shows it.
    text: str

    @property
    def withheld(self) -> list[str]:
        """What sites held back, in sentences. It is empty when the answer is whole."""
        return list(self.details.get("withheld", []))

    def __repr__(self) -> str:
        return self.text.rstrip()


def analyze(query: str, *data: Any, progress: bool = True, **options: Any) -> Answer:
    """Works out a statistic. `hansa analyze --help` lists the queries and the options.

    The data is paths, a frame, a dict of frames by client, a dict of columns, or the arrays
    `values, client`.
    """
    if len(data) == 2 and not any(is_path(x) or is_table(x) or np.ndim(x) != 1 for x in data):
        data = ({"value": data[0], "client": data[1]},)
        options = {"column": "value", "client_column": "client", **options}
    with Job("analyze") as job:
        job.set("query", query)
        _set_options(job, options, _feed(job, data, options))
        *_, event = job.run(progress)
    details = event.parsed()
    return Answer(details["result"], details.get("epsilon"), details, event.text)


def command(name: str, *arguments: Any, progress: bool = True, **options: Any) -> list[Any]:
    """Runs any command. Each result is what --json prints, or else text."""
    with Job(name) as job:
        rest = list(arguments)
        for keyword, option in job.options.items():
            if option.positional and keyword != "data" and rest:
                job.set(keyword, rest if option.repeatable else rest[0])
                rest = [] if option.repeatable else rest[1:]
        if rest and "data" not in job.options:
            raise UsageError(f"{rest[0]!r} is one argument too many for {name}")
        _set_options(job, options, _feed(job, rest, options))
        return [event.parsed() for event in job.run(progress)]
