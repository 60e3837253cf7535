"""Processes and forms."""

import pickle

import pytest
from conftest import last

import hansa
from hansa import forms, templates

SERVER, CLIENTS = "float32@SERVER", "{float32}@CLIENTS"


@hansa.federated_computation
def initialize():
    return hansa.federated_value(1.0, hansa.SERVER)


@hansa.federated_computation(SERVER, CLIENTS)
def one_round(state, data):
    scaled = hansa.federated_map(hansa.multiply, (hansa.federated_broadcast(state), data))
    return templates.LearningProcessOutput(hansa.federated_mean(scaled), hansa.federated_sum(data))


def adding(amount):
    @hansa.federated_computation(SERVER, SERVER)
    def add(state, value):
        later, result = hansa.federated_map(lambda s, x: (s + 1, x + amount), (state, value))
        return templates.MeasuredProcessOutput(later, result, value)

    return templates.MeasuredProcess(initialize, add)


def test_a_learning_process(tmp_path):
    get = hansa.local_computation(lambda state: state, float)
    put = hansa.local_computation(lambda state, weights: weights, float, float)
    process = templates.LearningProcess(initialize, one_round, get, put)
    output = process.next(process.initialize(), [2, 4])
    assert (output.state, output.metrics, process.set_model_weights(3, 5)) == (3, 6, 5)
    process.save(tmp_path)
    assert templates.LearningProcess.load(tmp_path).next(2, [2, 4]) == {"state": 6, "metrics": 6}
    assert pickle.loads(pickle.dumps(process)).next(2, [2, 4]).state == 6
    with pytest.raises(hansa.DataError, match="'learning', and not 'mapreduce'"):
        forms.MapReduceForm.load(tmp_path)


def test_processes_are_checked():
    whole = hansa.federated_computation(lambda: hansa.federated_value(1, hansa.SERVER))
    with pytest.raises(TypeError, match="int32@SERVER"):
        templates.IterativeProcess(whole, one_round)
    with pytest.raises(TypeError, match="measurements"):
        templates.AggregationProcess(initialize, one_round)
    with pytest.raises(TypeError, match="next must be a computation"):
        templates.IterativeProcess(initialize, lambda state: state)


def test_measured_processes_combine():
    both = {"one": adding(1), "ten": adding(10)}
    chain = templates.chain_measured_processes(both)
    output = chain.next(chain.initialize(), 5)
    assert output == ({"one": 2, "ten": 2}, 16, {"one": 5, "ten": 6}) and output.result == 16
    side_by_side = templates.concatenate_measured_processes(both)
    found = side_by_side.next(side_by_side.initialize(), {"one": 5, "ten": 7})
    assert found.result == {"one": 6, "ten": 17}


def test_an_estimate_is_mapped():
    report = hansa.federated_computation(lambda state: state, SERVER)
    process = templates.EstimationProcess(initialize, one_round, report)
    mapped = process.map(lambda estimate: hansa.federated_map(hansa.negative, estimate))
    assert mapped.report(mapped.next(1, [2, 4]).state) == -3


@pytest.mark.parametrize(
    "kind", [forms.MapReduceForm, forms.DistributeAggregateForm, forms.MergeableCompForm]
)
def test_a_form_gives_the_round_back(kind, tmp_path):
    form = kind.from_computation(one_round)
    assert form.to_computation()(2, [1, 2, 6]) == templates.LearningProcessOutput(6, 9)
    kind(**form.parts).save(tmp_path)
    found = last("run", tmp_path, "--arg", "[2, [1, 2, 6]]")["result"]
    assert list(found.values() if isinstance(found, dict) else found) == [6, 9]


def test_a_backend_in_python_runs_the_parts():
    form = forms.MapReduceForm.from_computation(one_round, initialize)
    state, total = 2 * form.initialize(), form.zero()
    for data in 1, 2, 6:
        update, *secure = form.work(data, form.prepare(state))
        total = form.accumulate(total, update)
    assert tuple(form.update(state, (form.report(total), *secure))) == (6, 9)


def test_subrounds_and_the_broadcast_form():
    form = forms.MergeableCompForm.from_computation(one_round)
    pool = [hansa.SyncContext(), hansa.SyncContext()]
    assert form.run(2, [1, 2, 6], contexts=pool, subrounds=3).metrics == 9

    @hansa.federated_computation(SERVER, CLIENTS)
    def shift(state, data):
        return hansa.federated_map(hansa.add, (hansa.federated_broadcast(state), data))

    parts = forms.BroadcastForm.from_computation(shift)
    assert parts.client_processing(parts.compute_server_context(3), 4) == 7


def test_what_fits_no_form_is_told_its_python_line():
    @hansa.federated_computation(SERVER, CLIENTS)
    def twice(state, data):
        total = hansa.federated_sum(data)
        return state, hansa.federated_sum(hansa.federated_broadcast(total))

    line = twice.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(hansa.ProgramError, match=f"the sum on line {line}"):
        forms.MapReduceForm.from_computation(twice)
