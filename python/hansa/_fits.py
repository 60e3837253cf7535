"""A fitted regression, with its tables as data frames."""

import os
import shutil
from pathlib import Path
from typing import Any

from hansa._data import Feed, Seen
from hansa._job import Event, Job
from hansa._runs import Folder, as_rows
from hansa._tables import Table, as_frame, table_of_rows
from hansa.errors import UsageError


class Fit:
    """What `hansa.fit` gives. In a notebook it shows its report.

    Each other member of `details`, such as `deviance` or `concordance`, is an attribute too.
    """

    def __init__(self, folder: Folder, event: Event, tables: dict[str, Table]) -> None:
        self._folder, self._tables = folder, tables
        # All that --json prints.
        self.details: dict[str, Any] = event.parsed()
        in_python = Job("fit").with_keywords
        # The fit as the command line shows it.
        self.text: str = in_python(event.text)
        # How many rows were used.
        self.rows: int = self.details["rows"]
        # How many more were left out for a missing value. It is None if the sites withheld that.
        self.missing_rows: int | None = self.details.get("missing_rows")
        # The log-likelihood at the estimates.
        self.log_likelihood: float | None = self.details.get("log_likelihood")
        # Akaike's information criterion. It is None for a penalised fit.
        self.aic: float | None = self.details.get("aic")
        # A paragraph that states the method, as a paper would.
        self.method: str = self.details["method"]
        # What a reader of the fit should know, in sentences.
        self.notes: list[str] = [in_python(note) for note in self.details.get("notes", [])]
        # What sites held back, in sentences. It is empty when the answer is whole.
        self.withheld: list[str] = [in_python(each) for each in self.details.get("withheld", [])]

    def __getattr__(self, name: str) -> Any:
        details = vars(self).get("details", {})
        if name not in details:
            raise AttributeError(f"this fit has no {name!r}", name=name, obj=self)
        return details[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.details})

    def _frame(self, name: str) -> Any:
        return as_frame(self._tables[name]) if name in self._tables else None

    @property
    def coefficients(self) -> Any:
        """A data frame with a row for each `term`. `ratio` is its odds, rate or hazard ratio."""
        return self._frame("coefficients")

    @property
    def proportional_hazards(self) -> Any:
        """For a Cox model, a data frame that tests each term's. It is None for any other."""
        return self._frame("proportional_hazards")

    @property
    def sites(self) -> Any:
        """With `by_site`, a data frame of each site's own coefficients, and otherwise None."""
        return self._frame("sites")

    @property
    def meta_analysis(self) -> Any:
        """With `by_site`, a data frame that pools each term over the sites, and otherwise None."""
        return self._frame("meta_analysis")

    @property
    def leave_one_out(self) -> Any:
        """With `leave_one_out`, a data frame of the scores on each site, and otherwise None."""
        return self._frame("leave_one_out")

    @property
    def leave_one_out_coefficients(self) -> Any:
        """With `leave_one_out`, a data frame of the fit without each site, and otherwise None."""
        return self._frame("leave_one_out_coefficients")

    def _run(self, command: str, data: Any, options: dict[str, Any]) -> list[Any]:
        with Job(command) as job:
            job.set("run", self.folder)
            feed = Feed(job, options, Seen())
            feed.numbers_rows = command == "predict"
            if data is not None:
                feed.add("data", data)
            for keyword, value in options.items():
                job.set(keyword, value)
            return [event.parsed() for event in job.run(progress=False)]

    def predict(self, data: Any, **options: Any) -> Any:
        """A data frame with each row's `prediction`, and the `low` and `high` of its interval.

        A row with a missing value has NaN. The index is the data's, if that is a pandas frame.
        """
        if options.get("output") is not None:
            raise UsageError("predict gives a data frame, whose to_csv writes a file")
        rows = self._run("predict", as_rows(data), options)
        # With no rows, there is only the text of the header.
        if isinstance(rows[0], str):
            table = [{"name": name, "cells": []} for name in rows[0].strip().split(",")]
        else:
            table = table_of_rows(rows)
        frame = as_frame(table).drop(columns="row")
        if isinstance(data, type(frame)) and len(data) == len(frame):
            frame.index = data.index
        return frame

    def evaluate(self, *data: Any, **options: Any) -> dict[str, Any]:
        """The scores on data that has the outcome or, with `workers` and no data, at sites."""
        return dict(self._run("eval", data or None, options)[-1])

    @property
    def folder(self) -> Path:
        """The fit's folder. Without `out` it is temporary, and goes with this fit."""
        return self._folder.path

    def __fspath__(self) -> str:
        return os.fspath(self.folder)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copies the fit to a new folder, for `hansa.load_run` and for the command line."""
        shutil.copytree(self.folder, Path(folder).expanduser())

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str | None:
        return self._folder.report_as_html()
