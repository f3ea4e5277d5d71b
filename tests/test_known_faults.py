"""Faults that other simulators and trainers have been reported to have, one test for each kind."""

import networkx as nx
import numpy as np
import pytest
from ideal import BANDWIDTH, ideal_scenario
from shapes import DENSE, HIDDEN, SEQ_LEN, SPARSE, parallel, shape_run

from simulator import load_scenario, simulate
from simulator.catalog.tables import entry, table
from simulator.errors import InputError, InputWarning
from simulator.run.run import Run
from simulator.scenario.references import shipped_files
from simulator.scenario.scenario import load_hardware

pytestmark = pytest.mark.filterwarnings("ignore:.*the graph gives the wiring")
UNOVERLAPPED = {"training.overlap": False}
H100S = {"topology": "dgx_h100_infiniband"}


def graph_of(cables, graph_type=nx.Graph):
    graph = graph_type()
    for end in sorted({end for a, b, _ in cables for end in (a, b)}):
        graph.add_node(end, kind="accelerator" if end.startswith("gpu") else "switch")
    graph.add_edges_from((a, b, {"bytes_per_s": rate}) for a, b, rate in cables)
    return graph


def reduce_s(graph, gpus):
    return simulate(ideal_scenario(gpus, UNOVERLAPPED), graph).breakdown_s["dp"]


def test_grouped_query_attention_is_counted_with_its_own_heads():
    def parameters(model):
        return Run(load_scenario({"model": model, "cluster": H100S})).parameters

    assert parameters("llama2-70b") == 68_976_648_192
    assert parameters({"base": "llama2-70b", "kv_heads": 64}) - 68_976_648_192 == 80 * 2 * 8192 * (8192 - 1024)


@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_layers_that_do_not_divide_are_all_placed_and_shown_and_the_slowest_stage_sets_the_pace():
    def on(micro_batches):
        changes = {"model.layers": 30, "model.boundary": "1 B", "training.global_batch": micro_batches}
        return simulate(ideal_scenario(4, changes | parallel(pp=4)))

    assert on(40).run.job.layers_per_chunk == [7, 7, 8, 8]
    assert "7 on stages 0-1, 8 on 2-3" in repr(on(40))
    assert on(41).step_time_s - on(40).step_time_s == pytest.approx(0.18 * 8 / 30)


def test_units_are_required_and_bits_are_not_bytes():
    def step_s(bandwidth):
        return Run(ideal_scenario(2, UNOVERLAPPED | {"cluster.fabric.link.bandwidth": bandwidth})).step.breakdown_s[
            "dp"
        ]

    assert step_s("400 Gb/s") == pytest.approx(step_s("50 GB/s")) == pytest.approx(4.8e9 / 50e9)
    assert step_s("50 GiB/s") == pytest.approx(4.8e9 / (50 * 2**30))
    with pytest.raises(InputError, match="unit"):
        step_s(400)


def test_presets_cite_their_sources_and_racks_of_gb200_have_the_reference_bandwidth():
    assert all(entry("link", name)["source"] for name in table("links"))
    assert all(entry("accelerator", name).keys() & {"sources", "unverified"} for name in table("accelerators"))
    for name, path in shipped_files("topologies").items():
        assert any(words in path.read_text("utf-8") for words in ("Source", "An example")), name
    cluster = load_hardware("gb200_nvl72").cluster
    assert cluster.fabric.link.bandwidth * cluster.node.nic_count / cluster.node.gpus == pytest.approx(50e9)


def test_tensor_and_pipeline_groups_on_32_gpus_cover_every_rank_and_finish():
    run = shape_run(32, parallel(tp=4, pp=2) | {"simulation.detail": "rank", "training.global_batch": 8})
    groups = np.concatenate([run.job.layout.groups("tp", stage) for stage in range(2)])
    assert sorted(groups.ravel()) == list(range(32))
    assert run.step.breakdown_s["bubble"] > 0


def test_experts_can_be_split_without_tensor_parallelism_and_groups_of_one_cost_nothing():
    spent = shape_run(4, parallel(tp=1, cp=1, pp=1, ep=4), SPARSE).step.breakdown_s
    assert spent["ep"] > 0 == spent["tp"] == spent["cp"] == spent["pp"] == spent["bubble"]


def test_ranks_that_have_run_different_numbers_of_collectives_still_meet():
    """The last stage's head makes it run more of them than the first, before the two sum their tied tables."""
    changes, model = parallel(tp=4, pp=2), DENSE | {"vocab": 4000, "tied_embeddings": True}
    by_rank = shape_run(8, changes | {"simulation.detail": "rank"}, model)
    assert by_rank.step.time_s == pytest.approx(shape_run(8, changes, model).step.time_s)


def test_a_graph_without_switches_runs_and_one_in_pieces_names_who_is_cut_off():
    ring = [(f"gpu{i}", f"gpu{(i + 1) % 8}", BANDWIDTH) for i in range(8)]
    one_way_s = 2 * 7 / 8 * 4.8e9 / BANDWIDTH
    assert one_way_s / 2 * 0.999 <= reduce_s(graph_of(ring), 8) <= one_way_s * 1.001
    with pytest.raises(InputError, match=r"gpu\d.*gpu\d"):
        reduce_s(graph_of(ring[:3] + ring[4:7]), 8)


def test_collectives_of_terabytes_take_their_closed_form():
    run = Run(ideal_scenario(4, UNOVERLAPPED | {"model.parameters": 3.3e12}))
    assert run.step.breakdown_s["dp"] == pytest.approx(2 * 3 / 4 * 4 * 3.3e12 / BANDWIDTH)


def test_a_batch_that_23_replicas_cannot_share_is_refused_with_those_that_they_can():
    changes = {"cluster.gpus": 1472, "parallelism.pp": 8, "training.global_batch": 32}
    scenario = load_scenario("llama70b_tp8_pp4_128xh100", changes)
    with pytest.raises(InputError, match="Try 23 or 46"):
        Run(scenario)
    assert Run(scenario.set({"training.global_batch": 46})).step.time_s > 0


def test_twice_the_bytes_take_twice_as_long_and_an_input_that_cannot_matter_is_told():
    half, whole = (
        Run(ideal_scenario(4, UNOVERLAPPED | {"communication.gradient_precision": precision}))
        for precision in ("bf16", "fp32")
    )
    assert whole.step.breakdown_s["dp"] == pytest.approx(2 * half.step.breakdown_s["dp"])
    assert [row["group_size"] for row in whole.traffic.collectives()] == [4]
    with pytest.warns(InputWarning) as told:
        simulate(ideal_scenario(1))
    assert any("gradient_precision has no effect: there is one replica" in str(each.message) for each in told)


def test_two_ranks_on_two_hosts_go_no_faster_than_the_cable_between_them():
    def reduce_on(node):
        cluster = H100S | {"gpus": 2, "node": node}
        return Run(ideal_scenario(2, UNOVERLAPPED | {"cluster": cluster})).step.breakdown_s["dp"]

    assert reduce_on({"gpus": 1, "nics": 1}) >= 4.8e9 / 50e9 > 4 * reduce_on({"gpus": 2, "nics": 2})


def test_backward_sums_as_much_between_tensor_parallel_ranks_as_forward_does():
    def sums(layers):
        run = shape_run(2, UNOVERLAPPED | parallel(tp=2), DENSE | {"layers": layers})
        forward_ends_s = max(span.end_s for span in run.spans if span.activity == "forward")
        spans = [span for span in run.spans if span.activity == "tp"]
        seconds = np.bincount([s.start_s >= forward_ends_s for s in spans], [s.end_s - s.start_s for s in spans])
        return seconds * BANDWIDTH / (2 * SEQ_LEN * HIDDEN)

    assert sums(3) - sums(2) == pytest.approx([2, 2])


def test_parallel_switches_and_parallel_cables_add_up():
    def star(switches, rate):
        return [(f"gpu{gpu}", switch, rate) for gpu in range(8) for switch in switches]

    merged_s = reduce_s(graph_of(star(["hub"], 450e9)), 8)
    assert merged_s == pytest.approx(2 * 7 / 8 * 4.8e9 / 450e9)
    assert reduce_s(graph_of(star("abcd", 450e9 / 4)), 8) == pytest.approx(merged_s)
    assert reduce_s(graph_of(star(["hub"] * 4, 450e9 / 4), nx.MultiGraph), 8) == pytest.approx(merged_s)


def test_traffic_that_is_absent_is_zero_and_never_nan(cli):
    report = cli("bert_base_1xrtx4090", "--json").json
    assert [report["breakdown_s"].get(kind, 0) for kind in ("tp", "cp", "ep", "dp", "pp")] == [0] * 5
    assert report["bisection"]["traffic_bytes"] == 0
