"""A slip in a flag or a file gives an error that names it, and its cure."""

import json
from pathlib import Path

import pytest
from conftest import last, refused, run, write_schema
from servers import workers

TRAIN = ["train", "table.csv", "--rounds=1"]


@pytest.fixture(autouse=True)
def beside_the_table(table, monkeypatch):
    monkeypatch.chdir(table.parent)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--client-column=site"], "the columns are 'site', 'age'"),
        (["--label=outcome", "--partition=iid:0"], "is not of the form iid:N"),
        (["--label=outcome", "--partition=dirichlett:3,1"], "did you mean 'dirichlet'"),
        (["--label=outcome", "--partition=evenly"], "use iid:N, dirichlet:N,ALPHA"),
        (
            ["--label=age,score", "--task=multi-regression", "--partition=shards:2,1"],
            "more than one",
        ),
        (["--task=clustering", "--partition=labels:2,1"], "iid:N and lognormal:N,SIGMA need none"),
    ],
)
def test_flags_of_a_training(flags, message):
    assert message in refused(*TRAIN, *flags, status=2)


def test_init_cannot_make_a_category_of_a_number():
    flags = [*TRAIN, "--label=outcome", "--client-column=site"]
    run(*flags, "--out=first")
    run(*flags, "--init=first", "--categorical=arm")
    assert "has numbers in 'age'" in refused(*flags, "--init=first", "--categorical=age", status=2)


def test_a_file_of_cohorts_may_grow_but_not_change():
    cohorts, resume = Path("cohorts.txt"), ["train", "--out=run", "--resume", "--rounds=2"]
    cohorts.write_text("north\n")
    run(*TRAIN, "--label=outcome", "--client-column=site", "--cohorts", cohorts, "--out=run")
    cohorts.write_text("west\nsouth\n")
    assert "--cohorts 'cohorts.txt' has changed" in refused(*resume)
    cohorts.write_text("north\nsouth\n")
    assert last(*resume)["round"] == 2


def test_a_positive_that_no_row_has_is_a_fault():
    schema = write_schema(Path("schema.json"), age=(0, 100))
    check = ["data", "table.csv", *schema, "--label=outcome"]
    assert last(*check, "--positive=ill")["fits"]
    assert "never the 'sick' that --positive tests for" in refused(*check, "--positive=sick")


def test_a_misspelled_field_of_an_argument():
    Path("main.hansa").write_text("pub fn main(x: <height=int32>) { x.height }")
    given = json.dumps({"height": 1, "hieght": 2})
    assert "has no field 'hieght'" in refused("run", "main.hansa", f"--arg={given}", status=None)


def test_a_task_whose_names_are_no_list():
    source = run("show", "classification").stdout
    assert source.count("names = data.classes") == 1
    Path("mine.hansa").write_text(source.replace("names = data.classes", "names = 2"))
    flags = ["--label=outcome", "--client-column=site", "--task=mine.hansa"]
    assert "`names` must be a list of texts or numbers" in refused(*TRAIN, *flags)


def test_a_job_must_have_a_sites_own_task(network):
    site = network.serve("--data", "table.csv", "--label=score", "--task=quantile")
    assert "add --task quantile" in refused("train", *workers(site), status=2)


def test_a_damaged_request_is_not_signed(network):
    run("certs", "authority", "authority")
    run("certs", "request", "clinic")
    Path("clinic/request.pem").write_text("not a request\n")
    assert "request" in refused("certs", "sign", "clinic", "--authority=authority")
    assert not Path("clinic/cert.pem").exists()


def test_a_form_cannot_draw_one_noise_in_two_parts():
    Path("main.hansa").write_text("""pub fn main(state: float32@SERVER, data: {float32}@CLIENTS) {
      let draw = fn(x) { private_sum(unstack(x * ones([2])), 1.0, random_key(0)) }
      let noised = federated_map(draw, state)
      let total = federated_sum(federated_map(add, (federated_broadcast(noised), data)))
      (total, noised) }""")
    compiling = ["compile", "main.hansa", "--form=mapreduce", "-o", "form"]
    assert "two parts need this value" in refused(*compiling)


def test_a_loss_that_is_nan_beside_a_finite_gradient_is_followed():
    loss = "fn(outputs, y) { squared_error(outputs, y)"
    source = run("show", "regression").stdout.replace(loss, f"{loss} + log(-1.0 - square(y))")
    Path("mine.hansa").write_text(source)
    flags = ["--label=score", "--client-column=site", "--task=mine.hansa", "--algorithm=fedavg"]
    assert "`log` in the forward pass, at mine.hansa" in refused(*TRAIN, *flags)
