"""`hansa data` for a study, held against the command line."""

import pandas as pd
import pytest
from conftest import last, write_schema
from servers import workers

import hansa


def test_the_sites_columns_are_those_of_the_command_line(network, clinics):
    sites = network.sites(clinics[:2])
    found = hansa.command("data", workers=[site.address for site in sites])
    assert found == [last("data", *workers(*sites))]
    assert [each["column"] for each in found[0]["differences"]] == ["dose", "ward"]


def test_made_up_rows_fit_their_schema_until_they_are_changed(tmp_path):
    _, schema = write_schema(tmp_path / "study.json", age=(18, 90), ill=["no", "yes"])
    hansa.command("data", schema=schema, made_up=50, output=tmp_path / "rows.csv")
    frame = pd.read_csv(tmp_path / "rows.csv")
    assert frame.shape == (50, 2)
    assert hansa.command("data", frame, schema=schema, label="ill")[0]["fits"]
    with pytest.raises(hansa.DataError, match="'age' is above the schema's max of 90"):
        hansa.command("data", frame.assign(age=frame.age * 12), schema=schema, label="ill")
