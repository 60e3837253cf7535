"""FAULT_DEPTH=0 fails every allocation, which takes most of an hour. See main.c."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import BUILD, ROOT, run, write_table
from frozen import Frozen
from wire import onnx_model

SPREAD = f"program={ROOT}/examples/spread.hansa"
TABLE = "data=table.csv client-column=site threads=1"
TRAIN = f"train {TABLE} label=outcome rounds=1"
FOR_EXAMPLES = "privacy-unit=example noise-multiplier=0 sampling-rate=1 steps=1"
JOBS = [
    f"check {SPREAD}",
    f"compile {SPREAD} output=out",
    f"compile program={ROOT}/tests/fixtures/round.hansa form=mapreduce output=out",
    f"run {SPREAD} arg=[[2,4],[5]] threads=1 sizes=true",
    f"run {SPREAD} arg=[[2,4],[5]] threads=1 executor=reference",
    f"run {SPREAD} arg=[[2,4],[5]] threads=1 executor=layered max-fanout=2",
    f"run program={ROOT}/examples/hospitals.hansa arg=[[1],[]] cardinality=HOSPITALS.DEVICES=[1,0]",
    "run program=spread.pb arg=[[2,4],[5]] threads=2 subrounds=2",
    f"iterable {ROOT}/tests/faults/iterable.hansa",
    TRAIN,
    f"{TRAIN} algorithm=scaffold model=mlp:3 out=out threads=2",
    f"{TRAIN} noise-multiplier=1 noise-seed=1 accountant=rdp secure-aggregation=true",
    f"{TRAIN} {FOR_EXAMPLES} model=mlp:8 features=age",
    f"analyze query=heavy-hitters {TABLE} column=arm",
    f"analyze query=describe {TABLE} group-by=outcome out=out",
    f"analyze query=crosstab {TABLE} column=arm,outcome",
    f"analyze query=correlation {TABLE}",
    "predict run=trained data=table.csv",
    "eval run=trained data=table.csv",
    "eval run=fitted data=table.csv",
    f"fit regression=glm {TABLE} formula=outcome~age family=binomial leave-one-out=true",
    f"train {TABLE} task=multi-regression label=score,age rounds=1",
    "export run=trained output=out",
    f"{TRAIN} features=age model=frozen/model.hansa out=out",
    "predict run=frozen/run data=table.csv",
    f"{TRAIN} patience=1 class-weight=balanced set=fit_penalty=2 out=out",
    "data data=table.jsonl client-column=site label=outcome",
    "data data=messy.csv client-column=site label=outcome where=day>2024-01-01",
    "data data=messy.csv label=outcome categorical=drug test-group=patient_id missing=drop",
    "data data=long.csv client-column=site label=outcome threads=2",
    "analyze query=count data=messy.csv group-by=outcome,dx",
    f"{TRAIN} init=trained seed=1 out=out",
    f"fit regression=glm {TABLE} formula=outcome~arm*log(age) family=binomial against=outcome~arm",
    f"fit regression=glm {TABLE} formula=score~age+arm out=out",
    f"fit regression=glm {TABLE} formula=score~age+arm+(1|site) by-site=true",
    "predict run=fits/large data=table.csv",
    "compare runs=fits/small runs=fits/large output=out",
    f'fit regression=cox {TABLE} formula=Surv(dose,age,arm=="a")~score+strata(site)',
    f'analyze query=survival {TABLE} time=age event=arm=="a" group-by=outcome out=out',
    f"{TRAIN} model=trees features=age,arm set=depth=1 set=bins=4 set=increasing=age out=out",
    "export run=trees output=out.json",
    "export run=trees output=out.onnx",
    pytest.param(f"{TRAIN} features=age model=net.onnx", marks=pytest.mark.long),
]


@pytest.mark.parametrize("job", JOBS, ids=range(len(JOBS)))
def test_running_out_of_memory_is_reported_and_leaks_nothing(job, table, monkeypatch):
    monkeypatch.chdir(table.parent)
    run("compile", ROOT / "examples/spread.hansa", "-o", "spread.pb")
    run("train", table, "--client-column=site", "--label=outcome", "--rounds=1", "--out=trained")
    pd.read_csv(table).to_json("table.jsonl", orient="records", lines=True)
    rows = range(140)
    write_table(
        table.parent / "messy.csv",
        site="ab" * 70,
        patient_id=[i // 4 for i in rows],
        outcome=["Ill", "ill", "well", "Na"] * 35,
        dx=["038.9", "250.10"] * 70,
        day=[f"01/{i % 28 + 1}/2024" for i in rows],
        weight=[f"{i} kg" for i in rows[2:]] + ["<5", "9 lb"],
        drug=rows,
    )
    if "long.csv" in job:
        rows = [f'{i % 3},{i % 2},{i}.5,"{"a long level " * 9}{i % 5}"\n' for i in range(1200)]
        rows += ["0,1,1e50,x\n", "Total,1,2,3\n", ",,,\n" * 20_000]
        (table.parent / "long.csv").write_text("site,outcome,dose,note\n" + "".join(rows))
    if "fits/" in job:
        for name, terms in ("small", "age"), ("large", "age + arm"):
            run("fit", "glm", table, "--formula", f"score ~ {terms}", "--out", f"fits/{name}")
    if "run=trees" in job:
        flags = ["--label=score", "--model=trees", "--rounds=1", "--set=depth=4", "--out=trees"]
        run("train", table, *flags)
    if "fitted" in job:
        run("fit", "glm", table, "--formula=outcome~age", "--family=binomial", "--out=fitted")
    if "net.onnx" in job:
        steps = ("MatMul", [(1, 4)], {}), ("Reshape", [np.array([2, 2])], {})
        steps += ("ReduceSum", [np.array([0])], {}), ("Sigmoid", [], {}), ("Flatten", [], {})
        (table.parent / "net.onnx").write_bytes(onnx_model([1], *steps))
    if "frozen" in job:
        model = Frozen(table.parent / "frozen", inputs=1, width=3, outputs=2).model
        flags = ["--client-column=site", "--label=outcome", "--features=age", "--rounds=1"]
        run("train", table, *flags, "--model", model, "--out=frozen/run")
    command = [BUILD / "hansa_faults", os.environ.get("FAULT_DEPTH", "3"), *job.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
