"""A run folder, and the model in it."""

import csv
import html
import json
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa._data import Arrays, Feed, Seen, is_path
from hansa._job import Job
from hansa._texts import TextReader
from hansa._trace import Lent
from hansa.errors import DataError, UsageError

_DTYPES = {"BOOL": "?", "F": "<f", "I": "<i", "U": "<u"}


class Folder:
    """With no path it is temporary, and lasts as long as this object."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.is_temporary = path is None
        # The frozen weights that its training was lent, and that their owner still has.
        self.lent: Lent = weakref.WeakValueDictionary()
        # Lends a job what only the trained PyTorch module has.
        self.lend: Callable[[Job], None] = lambda job: None
        path = tempfile.mkdtemp(prefix="hansa-") if path is None else path
        self.path = Path(path).expanduser().absolute()
        if self.is_temporary:
            weakref.finalize(self, _remove, self.path, os.getpid())

    def report_as_html(self) -> str | None:
        report = self.path / "report.html"
        if not report.is_file():
            return None
        # The frame keeps the report's styles from the notebook's.
        page = html.escape(report.read_text("utf-8", "replace"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:48em;border:0"></iframe>'

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_temporary:
            return Folder, (self.path,)
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return _unpack, ({path.relative_to(self.path): path.read_bytes() for path in files},)


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


def _unpack(files: dict[Path, bytes]) -> Folder:
    folder = Folder(None)
    for name, contents in files.items():
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.path / name).write_bytes(contents)
    return folder


def read_record(folder: Folder) -> Any:
    path = folder.path / "run.json"
    if not path.is_file():
        raise DataError(f"'{folder.path}' is not a run folder: it has no run.json")
    try:
        # Earlier releases wrote a file's name as its bytes, which need not be UTF-8.
        return json.loads(path.read_text("utf-8", "surrogateescape"))
    except json.JSONDecodeError:
        raise DataError(f"'{path}' is damaged, or Hansa did not write it") from None


def as_rows(data: Any) -> Any:
    """A dict of single values is one row."""
    is_row = isinstance(data, dict) and all(x is None or np.isscalar(x) for x in data.values())
    return {name: [cell] for name, cell in data.items()} if is_row else data


def _typed_classes(names: list[str]) -> NDArray[Any]:
    """Classes are saved as text. Those that spell bools or numbers become them again."""
    if set(names) == {"False", "True"}:
        return np.array([name == "True" for name in names])
    for kind in (int, float):
        try:
            numbers = [kind(name) for name in names]
        except ValueError:
            continue
        if all(name in (str(x), f"{x:g}") for name, x in zip(names, numbers, strict=True)):
            return np.array(numbers)
    return np.array(names, object)


def _several_labels(description: dict[str, Any]) -> list[str]:
    """The names of the table's columns that lie along one axis of a batch."""
    if "labels" in description:
        return [label["name"] for label in description["labels"]]
    several = [x["from"] for x in description.get("batch", ()) if x.get("several")]
    return list(several[0]) if several else []


class TrainedModel:
    """A run's model. It takes data in any form that `hansa.train` does, and scales it alike."""

    def __init__(self, folder: Folder, seen: Seen) -> None:
        self._folder, self._seen = folder, seen
        record = read_record(folder)
        # How a row becomes features and a label: the columns, their means, scales and levels.
        self.description: dict[str, Any] = record["data"]
        label = self.description.get("label", {})
        names = label.get("classes")
        if "probabilities" in record.get("predictions", {}).get("fields", ()):
            names = record["predictions"]["names"]
        self._names: list[str] = names or []
        self._row_shape = record.get("predictions", {}).get("shape")
        # What each column of `predict_proba` is for. It is None if the task has no probabilities.
        self.classes: NDArray[Any] | None = None
        if names is not None:
            is_text = label.get("name") in seen.text_columns
            self.classes = np.array(names, object) if is_text else _typed_classes(names)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release pickled fewer attributes."""
        names = state["description"].get("label", {}).get("classes") or []
        vars(self).update({"_seen": Seen(), "_names": names, "_row_shape": None} | state)

    def _as_arrays(self, data: Any, first_column: str, is_inputs: bool) -> Any:
        """Data in any other form is left as it is."""
        given = data if is_inputs or len(data) > 1 else data[0]
        if is_path(given):
            return data
        read = self._seen.read(given) if self._seen.read else given
        if is_inputs and not isinstance(read, dict):
            read = {"x": read}
        if not isinstance(read, Arrays) and not is_inputs:
            return data
        return Arrays({first_column if name == "x" else name: x for name, x in read.items()})

    def _run(self, command: str, data: Any, options: dict[str, Any]) -> Iterator[Any]:
        """Results are parsed one at a time, since each may name a great many classes."""
        with Job(command) as job:
            job.set("run", self._folder.path)
            job.attach_parameters(self._folder.lent)
            self._folder.lend(job)
            feed = Feed(job, options, self._seen)
            feed.numbers_rows = command == "predict"
            feed.label = self.description.get("label", {}).get("name", feed.label)
            names = [column["name"] for column in self.description.get("batch", ())]
            feed.takes_only_arrays = self.description["format"] != "table"
            feed.several_labels = _several_labels(self.description)
            if feed.takes_only_arrays and (command == "predict" or data):
                data = self._as_arrays(data, names[0] if names else "x", command == "predict")
            if isinstance(data, Arrays):
                feed.add_arrays("data", data)
            elif command == "predict" or len(data) > 0:
                feed.add("data", as_rows(data))
            elif isinstance(self._seen.read, TextReader):
                options.setdefault("tokens", self._seen.read.description())
            for keyword, value in options.items():
                job.set(keyword, value)
            return (event.parsed() for event in job.run(progress=False))

    def predict(self, data: Any, **options: Any) -> NDArray[Any]:
        """Gives the task's prediction for each row, such as a class or a number in its units.

        A task with several labels or quantiles gives a column for each.
        """
        rows = list(self._run("predict", data, {**options, "no_probabilities": True}))
        if rows and "prediction" not in rows[0]:
            raise UsageError("the task gives only probabilities; use predict_proba")
        found = [row["prediction"] for row in rows]
        if found and isinstance(found[0], str) and self.classes is not None:
            places = {name: place for place, name in enumerate(self._names)}
            return self.classes[[places[name] for name in found]]
        table = np.array([list(x.values()) if isinstance(x, dict) else x for x in found])
        table = table.reshape(-1, *self._row_shape) if self._row_shape else table
        # JSON has null for a number that is not finite.
        return table.astype(float) if table.dtype == object else table

    def predict_proba(self, data: Any, **options: Any) -> NDArray[np.float64]:
        """For each row, the probability of each of `classes`."""
        if self.classes is None:
            raise UsageError("this task gives no probabilities; use predict")
        rows = self._run("predict", data, options)
        return np.array([np.array(list(row["probabilities"].values()), float) for row in rows])

    def evaluate(self, *data: Any, **options: Any) -> dict[str, Any]:
        """The scores on labelled data, overall and under "clients" for each client.

        With `workers` and no data, they are the scores at those sites.
        """
        (scores,) = self._run("eval", data, options)
        return dict(scores)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as ONNX, or its trees for XGBoost if the path ends in `.json`."""
        with Job("export") as job:
            job.set("run", self._folder.path)
            job.set("output", path)
            self._folder.lend(job)
            job.run(progress=False)

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        """The trained weights, by the names that model.safetensors gives them."""
        contents = bytearray((self._folder.path / "model.safetensors").read_bytes())
        start = 8 + int.from_bytes(contents[:8], "little")
        found = {}
        for name, entry in json.loads(contents[8:start]).items():
            if name != "__metadata__":
                kind, shape = entry["dtype"], entry["shape"]
                dtype = _DTYPES.get(kind) or f"{_DTYPES[kind[0]]}{int(kind[1:]) // 8}"
                offset = start + entry["data_offsets"][0]
                found[name] = np.frombuffer(contents, dtype, math.prod(shape), offset).reshape(
                    shape
                )
        return found


class Engine(str):
    """What ran a training's clients: "native" or "torch"."""

    def __new__(cls, name: str, device: str = "cpu", precision: str = "float32") -> "Engine":
        return super().__new__(cls, name)

    def __init__(self, name: str, device: str = "cpu", precision: str = "float32") -> None:
        # As PyTorch names it, such as "cpu" or "cuda:0".
        self.device = device
        # Of the products and convolutions: "float32" or "bfloat16".
        self.precision = precision

    def __repr__(self) -> str:
        return f"{self} on {self.device}" + f" in {self.precision}" * (self.precision != "float32")


class Run:
    """What `hansa.train` gives. In a notebook it shows its report."""

    def __init__(self, folder: Folder, seen: Seen) -> None:
        self._folder = folder
        # The trained model, which predicts, scores and exports.
        self.model = TrainedModel(folder, seen)
        record = read_record(folder)
        # What ran its latest rounds. It is None at sites, which each choose, and for an older run.
        self.engine: Engine | None = Engine(**record["engine"]) if "engine" in record else None
        # What sites held back from the training, in sentences.
        self.withheld: list[str] = record.get("withheld", [])
        # Whether training converged. It is None if that was not judged, as with algorithm="fedavg".
        self.converged: bool | None = record.get("converged")
        # With patience, the round whose model was kept.
        self.best_round: int | None = record.get("best_round")
        # With baselines=True, the score beside those of pooled and local-only training.
        self.baselines: dict[str, Any] | None = record.get("baselines")
        with (folder.path / "metrics.csv").open(newline="", encoding="utf-8") as file:
            # A dict of metrics for each round, which pandas.DataFrame takes as it is.
            self.history: list[dict[str, float]] = [
                {name: (int if name == "round" else float)(x) for name, x in row.items() if x}
                for row in csv.DictReader(file)
            ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release pickled fewer attributes."""
        vars(self).update({"engine": None, "withheld": [], "converged": None, "best_round": None})
        vars(self).update(state)

    @property
    def folder(self) -> Path:
        """The run's folder. Without `out` it is temporary, and goes with this run and its model."""
        return self._folder.path

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copies the run to a new folder, for `hansa.load_run` and for the command line."""
        shutil.copytree(self.folder, Path(folder).expanduser())

    def __repr__(self) -> str:
        last = self.history[-1] if self.history else {}
        scores = [f"{name} {x:.4g}" for name, x in last.items() if name.startswith(("t", "eps"))]
        return f"<hansa.Run of {len(self.history)} rounds: {', '.join(scores)}>"

    def _repr_html_(self) -> str | None:
        return self._folder.report_as_html()
