"""The command line's commands as functions. A flag's name is a keyword, with _ for -."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from hansa._callbacks import attach_callbacks
from hansa._data import Feed, Seen, is_path
from hansa._examples import ExampleReader
from hansa._fits import Fit
from hansa._frames import is_table, ordered_levels
from hansa._job import Job
from hansa._parts import attach_parts, is_torch_module, pytorch_bridge
from hansa._runs import Folder, Run, read_record
from hansa._tables import Table, as_frame, table_of_answer
from hansa._texts import TextReader
from hansa._trace import warn
from hansa.errors import DataError, UsageError

_OF_MODULES = ("loss", "metrics", "tokenizer", "freeze_lora_a", "example")


def _prepare(job: Job, arguments: Sequence[Any], options: dict[str, Any]) -> tuple[Feed, Any]:
    """Gives the job its data and options. The second result is for a PyTorch module, or None."""
    data = arguments[0] if len(arguments) == 1 else tuple(arguments) or options.pop("data", None)
    training = None
    if is_torch_module(options.get("model")):
        training = pytorch_bridge().ModuleTraining(options, data is not None)
    elif given := [name for name in _OF_MODULES if options.pop(name, None)]:
        raise UsageError(
            f"{given[0]} is for a model that is a torch.nn.Module; for another, write a task"
        )
    feed = Feed(job, options)
    feed.seen.read = training.read if training else ExampleReader()
    data = None if data is None else feed.seen.read(data)
    if training is not None:
        training.choose_task(data)
        feed.takes_any_arrays |= options.get("task") is not None
    if data is not None:
        # A list of one client would otherwise be taken for the arguments' own.
        feed.add("data", (data,) if len(arguments) == 1 else data)
    if (test := options.pop("test", None)) is not None:
        feed.add("test", feed.seen.read(test))
    if training is not None:
        training.attach(job, feed.has_arrays)
    attach_parts(job, options)
    for keyword, value in options.items():
        job.set(keyword, value)
    return feed, training


def _warn_of_scaling(description: dict[str, Any], has_own_loss: bool) -> None:
    scaled = ["takes standardised features"] * (description["format"] == "table")
    has_scale = "scale" in description.get("label", {}) or "labels" in description
    scaled += ["gives standardised labels"] * (has_scale and not has_own_loss)
    if scaled:
        warn(
            f"the trained module {' and '.join(scaled)}; run.model.predict works in your own "
            "units, and run.model.description has the scaling"
        )


def _serve_as_rank(data: Sequence[Any], options: dict[str, Any]) -> Any:
    """Rank 0 sends its program, but a module's Python cannot be sent. A dry run finds it here."""
    later = {name: options.pop(name, None) for name in ("mpi", "out", "resume")}
    with Job("train") as job:
        if _prepare(job, data, options)[1] is not None:
            job.set("dry_run", True)
            job.run(progress=False)
        for keyword, value in later.items():
            job.set(keyword, value)
        job.run(progress=False)
    return None


def train(*data: Any, progress: bool = True, callbacks: Any = None, **options: Any) -> Run:
    """Trains a model across clients. `hansa train --help` lists the options.

    The data is paths, a frame, a dict of frames by client, the arrays `x, y[, client]`, or a list
    with each client's `(x, y)`. The task, model, algorithm, optimizers and aggregator may be
    Python objects.

    A torch.nn.Module is given the trained weights. With one, the data may also be named columns or
    a Dataset for each client, and docs/pytorch.md describes the further keywords: `loss`,
    `metrics`, `example`, `tokenizer` and `freeze_lora_a`.

    Each of `callbacks` is called after every round with that round's row of `history`, which also
    has the attribute `weights`. One that returns True ends the training.

    With `mpi=True`, rank 0 gives the run, and every other rank gives None.
    """
    if options.get("dry_run"):
        raise UsageError('a dry run trains no model; use hansa.command("train", dry_run=True, ...)')
    if options.get("resume") and options.get("out") is None:
        raise UsageError("resume needs out, the folder of the run")
    if options.get("mpi") and os.environ.get("PMIX_RANK", "0") != "0":
        return cast(Run, _serve_as_rank(data, options))
    folder = Folder(options.get("out"))
    if folder.is_temporary:
        options = {"checkpoint_every": 0, **options, "out": folder.path}
    with Job("train") as job:
        feed, training = _prepare(job, data, options)
        attach_callbacks(job, callbacks, training and training.watcher())
        job.run(progress, hidden=str(folder.path) if folder.is_temporary else None)
    folder.lent = job.lent
    run = Run(folder, feed.seen)
    if training is not None:
        folder.lend = training.lender()
        training.finish(folder.path, run.model.weights)
        _warn_of_scaling(run.model.description, training.has_own_loss)
    return run


def fit(model: str, *data: Any, progress: bool = True, **options: Any) -> Fit:
    """Fits a regression, where `model` is "glm" or "cox". `hansa fit --help` lists the options.

    The data is paths, a frame, or a dict of frames by client. A pandas Categorical's reference is
    its first category.
    """
    if not isinstance(model, str):
        raise UsageError('the model comes before the data, as in hansa.fit("glm", data, ...)')
    if np.ndim(options.get("weights", "")) > 0:
        raise UsageError(
            "weights takes a column's name, and not its values; add them to the table, as in "
            'hansa.fit("glm", frame.assign(w=values), weights="w", ...)'
        )
    table = data[0] if data else options.get("data")
    frames = table.values() if isinstance(table, Mapping) else [table]
    orders = {name: levels for frame in frames for name, levels in ordered_levels(frame).items()}
    options.setdefault("order", [f"{name}={x}" for name, levels in orders.items() for x in levels])
    folder = Folder(options.get("out"))
    with Job("fit") as job:
        job.set("regression", model)
        options["out"] = folder.path
        _prepare(job, data, options)
        *_, event = job.run(progress, hidden=str(folder.path) if folder.is_temporary else None)
    return Fit(folder, event, job.tables)


def load_run(folder: str | os.PathLike[str], model: Any = None, tokenizer: Any = None) -> Any:
    """Opens a folder that `out`, `save` or `--out` made. It gives a `Run`, or for a fit a `Fit`.

    A torch.nn.Module as `model` is given the run's weights. A language model's folder lacks the
    base, so to score it, give the `model` and its `tokenizer`.
    """
    opened = Folder(folder)
    if (saved_by := (record := read_record(opened)).get("command")) is None:
        seen = Seen(read=ExampleReader())
        if model is not None:
            opened.lend = functools.partial(pytorch_bridge().attach_frozen, module=model)
        if tokenizer is not None:
            seen.read = TextReader(tokenizer, record["data"]["batch"][0]["shape"][0], splits=True)
        run = Run(opened, seen)
        if model is not None:
            pytorch_bridge().load_into(model, opened.path, run.model.weights)
        return run
    if saved_by != "fit":
        raise DataError(f"'{opened.path}' holds no model; its tables are there as CSV files")
    with Job("show") as job:
        job.set("name", opened.path)
        (event,) = job.run(progress=False)
    return Fit(opened, event, job.tables)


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
    _tables: dict[str, Table] = field(default_factory=dict)

    @property
    def withheld(self) -> list[str]:
        """What sites held back, in sentences. It is empty when the answer is whole."""
        return list(self.details.get("withheld", []))

    def to_frame(self, table: str | None = None) -> Any:
        """The answer as a pandas data frame.

        A query that has `out` gives its first table, or the one that is named as its CSV file is.
        """
        tables = self._tables or {"result": table_of_answer(self.result)}
        if table is not None and table not in tables:
            raise UsageError(f"there is no table {table!r}; this answer has {', '.join(tables)}")
        return as_frame(tables[table or next(iter(tables))])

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
        _prepare(job, data, options)
        *_, event = job.run(progress)
    details = event.parsed()
    return Answer(details["result"], details.get("epsilon"), details, event.text, job.tables)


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
        _prepare(job, rest, options)
        return [event.parsed() for event in job.run(progress)]
