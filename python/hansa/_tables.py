"""Results as pandas data frames. pandas is imported only when one is asked for."""

import importlib
import math
from typing import Any

# Columns, each with a "name" and "cells", as the library gives them.
Table = list[dict[str, Any]]


def table_of_rows(rows: list[dict[str, Any]]) -> Table:
    names = dict.fromkeys(name for row in rows for name in row)
    return [{"name": name, "cells": [row.get(name) for row in rows]} for name in names]


def table_of_answer(result: Any) -> Table:
    """A query's result is a number or a list of rows, or a dict that has one for each group."""

    def rows(answer: Any) -> list[dict[str, Any]]:
        return answer if isinstance(answer, list) else [{"value": answer}]

    if not isinstance(result, dict):
        return table_of_rows(rows(result))
    return table_of_rows([{"group": key, **row} for key, x in result.items() for row in rows(x)])


def as_frame(table: Table) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise ImportError("a data frame needs pandas, which `pip install pandas` adds") from None
    # Two columns may have one name, as a group that is called "p" would in Table 1.
    cells = [[math.nan if cell is None else cell for cell in column["cells"]] for column in table]
    frame = pandas.DataFrame(dict(enumerate(cells)))
    frame.columns = [column["name"] for column in table]
    return frame
