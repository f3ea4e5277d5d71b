"""Every study runs on a networkx graph that is given in Python."""

import networkx as nx
import pytest
from ideal import ideal_scenario

from simulator import InputError, collective, compare, load_topology, search, simulate, sweep

pytestmark = pytest.mark.filterwarnings("error::simulator.InputWarning")

RATE = 2e9
BARE = {
    "cluster": {"gpus": 4, "node": {"accelerator": "h100-sxm"}},
    "training.overlap": False,
    "training.global_batch": 8,
}


def star(gpus, bytes_per_s=RATE):
    graph = nx.Graph()
    graph.add_node("switch", kind="switch")
    for rank in range(gpus):
        graph.add_node(f"gpu{rank}", kind="accelerator")
        graph.add_edge(f"gpu{rank}", "switch", bytes_per_s=bytes_per_s)
    return graph


def step_s(gpus, bytes_per_s=RATE):
    """Eight micro-batches of 180 ms in all, then a ring all-reduce of 4.8 GB."""
    return pytest.approx(8 / gpus * 0.18 + 2 * (gpus - 1) / gpus * 4.8e9 / bytes_per_s)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_sweep_takes_the_first_gpus_of_the_graph_and_cannot_outgrow_it(jobs):
    scenario = ideal_scenario(4, BARE).set({"cluster.gpus": 128})
    two, four, eight = sweep(scenario, [2, 4, 8], topology=star(4), jobs=jobs).rows
    assert (two["step_time_s"], four["step_time_s"]) == (step_s(2), step_s(4))
    assert "more than the graph's 4" in eight["error"]


def test_a_sweep_of_no_size_takes_the_whole_graph():
    scenario = ideal_scenario(4, BARE).set({"cluster.gpus": None})
    (row,) = sweep(scenario, topology=star(4)).rows
    assert (row["gpus"], row["step_time_s"]) == (4, step_s(4))


def test_the_best_of_a_search_stays_on_the_graph_as_it_was_given():
    graph = star(4)
    found = search(ideal_scenario(4, BARE), pin={"sharding": "none"}, topology=graph)
    graph.clear()
    assert found.rows[0]["step_time_s"] == step_s(4)
    assert simulate(found.best).step_time_s == step_s(4)


def test_a_comparison_runs_on_one_graph_or_on_one_each():
    scenario = ideal_scenario(4, BARE)
    sized = compare(scenario, vary={"cluster.gpus": [2, 4]}, topology=star(4))
    assert [row["step_time_s"] for row in sized.rows] == [step_s(2), step_s(4)]
    wired = compare(*(simulate(scenario, star(4, rate)).scenario for rate in (RATE, 2 * RATE)))
    assert [row["step_time_s"] for row in wired.rows] == [step_s(4), step_s(4, 2 * RATE)]
    assert not wired.to_dict()["same_network"]


def test_a_graph_is_surveyed_and_timed_without_a_job():
    assert load_topology(star(6)).to_dict()["bisection"]["bytes_per_s"] == 3 * RATE
    assert load_topology(star(6), gpus=4).to_dict()["gpus"] == 4
    assert load_topology(star(6), changes={"gpus": 2}).to_dict()["gpus"] == 2
    (row,) = collective(star(4), sizes=1e9, algorithm="ring").rows
    assert row["busbw_bytes_per_s"] == pytest.approx(RATE)


def test_an_endless_list_of_sizes_is_refused():
    with pytest.raises(InputError, match="gpus: is over the limit"):
        sweep(ideal_scenario(4), gpus=range(1, 10**12))
