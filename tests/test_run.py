"""A run's report, and the keeping, copying and changing of scenarios and machines."""

import pickle

import networkx as nx
import pytest
from ideal import ideal_scenario

from simulator import InputError, InputWarning, Scenario, load_scenario, simulate
from simulator.report.terminal import as_string
from simulator.run.machine import machine_for
from simulator.run.run import Run
from simulator.topology.build import FABRICS

HEADLINE = "llama70b_128xh100"


def star(gpus):
    graph = nx.Graph()
    graph.add_nodes_from(range(gpus), kind="accelerator")
    graph.add_node("switch", kind="switch")
    graph.add_edges_from([(gpu, "switch") for gpu in range(gpus)], bytes_per_s=1e10)
    return graph


def test_the_report_opens_with_the_answer_and_fits_a_screen():
    report = simulate(HEADLINE).report()
    wide, narrow = as_string(report, 100), as_string(report, 80)
    assert "a step" in wide.splitlines()[0] and "$" in wide.splitlines()[0]
    assert len(wide.splitlines()) <= 30 and max(map(len, narrow.splitlines())) <= 80
    assert "\N{HORIZONTAL ELLIPSIS}" not in narrow and " 0 s" not in wide
    assert all(word in wide for word in ("GPU-hours", "MWh", "Goodput", "Assumes"))


def test_a_job_that_does_not_fit_is_promised_nothing():
    report = repr(simulate(load_scenario(HEADLINE, {"parallelism.sharding": "none"})))
    assert "does not fit" in report.splitlines()[0] and "If it fit" in report
    assert not any(word in report for word in ("$", "to train", "tokens/s", "MWh"))


def test_the_assumptions_say_about_what_changing_them_does():
    scenario = load_scenario(HEADLINE, {"cost.usd_per_gpu_hour": 2})
    result = simulate(scenario)
    sentences = result.to_dict()["assumptions"]
    assert len(sentences) == 3 and not any("Prices" in sentence for sentence in sentences)
    for start, change in (("Kernels", {"faults.slow_gpus.0-127": 1 / 1.1}), ("Traffic", {"training.overlap": False})):
        said = next(sentence for sentence in sentences if sentence.startswith(start)).split("about ")[1].split("%")[0]
        added = Run(scenario.set(change)).step.time_s / result.step_time_s - 1
        assert float(said) / 100 == pytest.approx(added, abs=0.02)


def test_faults_are_reported_against_the_healthy_step():
    faulty = simulate(load_scenario(HEADLINE, {"faults.slow_gpus.17": 0.8})).to_dict()
    assert faulty["faults"]["healthy_step_time_s"] == Run(load_scenario(HEADLINE)).step.time_s
    assert sum(faulty["breakdown_s"].values()) == pytest.approx(faulty["step_time_s"])


@pytest.mark.filterwarnings("ignore:.*the graph gives the wiring")
@pytest.mark.parametrize(("asked", "used"), [(8, 4), (2, 2)])
def test_a_graph_of_another_size_draws_a_warning(asked, used):
    with pytest.warns(InputWarning, match=f"cluster.gpus is {asked}, but the graph has 4 accelerators"):
        assert simulate(ideal_scenario(asked), star(4)).gpus == used


@pytest.mark.parametrize("graph", [None, star(4)])
def test_results_and_scenarios_survive_pickling(graph):
    changes = {"cluster": {"gpus": 4, "node": {"accelerator": "h100-sxm"}}} if graph else {}
    result = simulate(ideal_scenario(4, changes | {"faults.jitter": 0.1}), graph)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.to_dict() == result.to_dict()
    smaller = [simulate(each.scenario.set({"cluster.gpus": 2})).step_time_s for each in (copy, result)]
    assert smaller[0] == smaller[1]


@pytest.mark.parametrize(
    "mistake", [{"parallelism.tp": 7}, {"simulation.detail": "rank"}, {"faults.slow_gpus.1048576": 0.5}]
)
def test_a_mistake_is_found_before_a_large_graph_is_built(monkeypatch, mistake):
    monkeypatch.setitem(FABRICS, "fat-tree", lambda *_: pytest.fail("the graph was built"))
    with pytest.raises(InputError, match=next(iter(mistake))):
        Run(load_scenario(HEADLINE, {"cluster.gpus": 2**20, "training.global_batch": 2**20} | mistake))


def test_a_later_change_replaces_earlier_ones_beneath_it():
    scenario = load_scenario(HEADLINE, {"cluster.gpus": 256, "faults.slow_gpus.1": 0.5})
    changed = scenario.set({"cluster": {"topology": "dgx_h100_infiniband", "gpus": 64}, "faults": None})
    assert (changed.cluster.gpus, changed.faults.slow_gpus) == (64, {})


@pytest.mark.parametrize(
    "model", ["llama3-8b", "resnet50", {"parameters": 1e6, "forward_time": "1 ms", "backward_time": "2 ms"}]
)
def test_a_scenario_made_by_its_constructor_can_be_changed(model):
    cluster = {"node": {"accelerator": "h100-sxm"}, "fabric": {"link": "infiniband-ndr"}, "gpus": 8}
    given, change = {"model": model, "cluster": cluster, "faults": {"slow_gpus": {1: 0.5}}}, {"cluster.gpus": 16}
    assert Run(Scenario(**given).set(change)).step.time_s == pytest.approx(
        Run(load_scenario(given, change)).step.time_s
    )


def test_a_scenario_does_not_follow_what_it_was_given():
    slow = {1: 0.5}
    scenario = load_scenario(HEADLINE).set({"faults.slow_gpus": slow})
    slow[2] = 0.1
    assert scenario.set({"name": "other"}).faults.slow_gpus == {"1": 0.5}


@pytest.mark.parametrize(
    "change",
    [
        {"simulation.seed": 1},
        {"faults.degraded_switches.leaf0": 0.5},
        {"faults.degraded_links": ["nic0", "leaf0", 0.5]},
        {"faults.other_job.gpus": 2},
    ],
)
def test_machines_are_shared_only_by_the_same_hardware(change):
    scenario = ideal_scenario(4)
    assert machine_for(scenario) is machine_for(scenario.set({"faults.jitter": 0.1, "what_if.nic": 2}))
    assert machine_for(scenario) is not machine_for(scenario.set(change))


def test_a_fabric_registered_anew_is_built_anew(monkeypatch):
    scenario = ideal_scenario(4)
    before = machine_for(scenario).network.link_count
    monkeypatch.setitem(FABRICS, "fat-tree", FABRICS["torus"])
    assert machine_for(scenario).network.link_count != before
