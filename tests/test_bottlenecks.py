"""Links in depth, against closed forms and against what a user gets by running again."""

import csv

import networkx as nx
import pytest
from ideal import BANDWIDTH, ideal_scenario

from simulator import load_scenario, simulate

pytestmark = pytest.mark.filterwarnings("ignore::simulator.InputWarning")
GRADIENT_BYTES = 1.2e9 * 4
COMPUTE_S = 0.180


def ring_bytes(gpus):
    """What each rank sends in a ring all-reduce of the gradients."""
    return 2 * (gpus - 1) / gpus * GRADIENT_BYTES


def two_leaves(oversubscription, changes=None):
    """Eight GPUs under two leaves. The ring leaves each leaf once, over 4 / oversubscription cables."""
    fabric = {"cluster.fabric.nodes_per_leaf": 4, "cluster.fabric.oversubscription": oversubscription}
    return ideal_scenario(8, {"training.overlap": False, **fabric, **(changes or {})})


def test_each_nic_carries_a_ring_share_and_is_full_while_it_does():
    result = simulate(ideal_scenario(4, {"training.overlap": False}))
    nics, sending_s = result.links.query("tier == 'nic'"), ring_bytes(4) / BANDWIDTH
    assert len(nics) == 8
    assert nics["carried_bytes"].tolist() == nics["dp_bytes"].tolist() == pytest.approx([ring_bytes(4)] * 8)
    assert nics["full_s"].tolist() == pytest.approx([sending_s] * 8, rel=1e-3)
    assert nics["load"].tolist() == pytest.approx([sending_s / (COMPUTE_S + sending_s)] * 8, rel=1e-3)
    assert nics["tp_bytes"].sum() == 0


def test_the_links_across_the_cut_add_up_to_the_bisection():
    result = simulate(two_leaves(8))
    across = result.links.query("crosses_bisection")
    assert set(across["tier"]) == {"uplinks"}
    assert across["bytes_per_s"].sum() / 2 == pytest.approx(BANDWIDTH / 2)
    assert result.link_study.to_dict()["links"]["cut"][0]["bytes_per_s"] == pytest.approx(BANDWIDTH / 2)


def test_the_one_slow_link_of_a_graph_is_named_first():
    graph = nx.star_graph(["switch", "a", "b", "slow", "d"])
    nx.set_node_attributes(graph, {name: "switch" if name == "switch" else "accelerator" for name in graph}, "kind")
    nx.set_edge_attributes(graph, BANDWIDTH, "bytes_per_s")
    graph.edges["switch", "slow"]["bytes_per_s"] = BANDWIDTH / 4
    result = simulate(ideal_scenario(4), topology=graph)
    slow, others = result.link_study.to_dict()["links"]["hottest"]
    assert {slow["source"], slow["target"]} == {"slow", "switch"}
    assert (slow["alike"], others["alike"], others["full_s"]) == (1, 5, 0)
    assert slow["load"] == pytest.approx(4 * others["load"])
    assert slow["mostly"] == {"traffic": "dp", "op": "all_reduce", "share": 1}
    assert slow["when_full"] == {"traffic": "dp", "op": "all_reduce", "share": pytest.approx(1)}
    assert others["when_full"] is None
    assert "slow" in set(result.links.iloc[0][["source", "target"]])


def test_a_full_link_shared_with_another_job_is_half_this_job_s():
    hottest = simulate(two_leaves(8, {"faults.other_job": {"gpus": 8, "placement": "interleaved"}})).link_study
    uplink = next(link for link in hottest.to_dict()["links"]["hottest"] if link["tier"] == "uplinks")
    assert uplink["mostly"]["share"] == 1
    assert uplink["when_full"]["share"] == pytest.approx(0.5)


def test_every_saving_is_that_of_a_rerun_where_flows_collide():
    changes = {
        "placement": "random",
        "fabric.routing": "ecmp",
        "fabric.nodes_per_leaf": 2,
        "fabric.oversubscription": 4,
    }
    scenario = load_scenario("llama70b_tp8_pp4_128xh100", {f"cluster.{key}": value for key, value in changes.items()})
    result = simulate(scenario)
    assert {row["saved_s"] == 0 for row in result.bottlenecks} == {True, False}
    for row in result.bottlenecks:
        again = simulate(scenario.set({"what_if": {row["resource"]: 2}}))
        assert again.step_time_s == pytest.approx(result.step_time_s - row["saved_s"], rel=1e-9)


@pytest.mark.parametrize("what_if", [{}, {"uplinks": 0.5}])
def test_the_top_saving_is_what_halving_the_oversubscription_gives(what_if):
    result = simulate(two_leaves(16, {"what_if": what_if}))
    top, halved = result.bottlenecks[0], simulate(two_leaves(8, {"what_if": what_if}))
    assert top["resource"] == "uplinks"
    assert top["saved_s"] == pytest.approx(result.step_time_s - halved.step_time_s)
    assert top["saved_s"] == pytest.approx(2 * ring_bytes(8) / BANDWIDTH / what_if.get("uplinks", 1), rel=1e-3)
    uplinks = next(tier for tier in result.link_study.to_dict()["links"]["tiers"] if tier["tier"] == "uplinks")
    assert simulate(result.scenario.set(uplinks["set"])).step_time_s == pytest.approx(halved.step_time_s)


@pytest.mark.parametrize("name", ["llama70b_tp8_pp4_128xh100", "resnet50_32xa100_ethernet"])
def test_every_saving_is_what_a_second_run_gives(name):
    scenario = load_scenario(name)
    result = simulate(scenario)
    for row in result.bottlenecks:
        doubled = simulate(scenario.set({f"what_if.{row['resource']}": 2}))
        assert row["saved_s"] == pytest.approx(result.step_time_s - doubled.step_time_s, abs=1e-8)


@pytest.mark.parametrize("oversubscription", [1, 16])
def test_the_least_bisection_follows_from_the_ring(oversubscription):
    """With no limit the NICs set the pace. Uplinks of b bytes a second, slower than a NIC, take ring_bytes / b."""
    scenario = two_leaves(oversubscription)
    unlimited_s = COMPUTE_S + ring_bytes(8) / BANDWIDTH
    exact = ring_bytes(8) / (1.01 * unlimited_s - COMPUTE_S)
    least = simulate(scenario).least_bisection
    assert exact * 0.999 <= least["bytes_per_s"] <= exact * 1.025
    again = simulate(scenario.set(least["set"]))
    assert again.step_time_s == pytest.approx(least["step_time_s"])
    assert again.to_dict()["bisection"]["bytes_per_s"] == pytest.approx(least["bytes_per_s"])


def test_one_gpu_needs_no_bisection(cli):
    assert simulate(ideal_scenario(1)).least_bisection is None
    assert "No link carries anything" in cli("bert_base_1xrtx4090", "--links").out


def test_traffic_hidden_behind_compute_is_busy_but_not_limiting():
    slow_compute = {"model.forward_time": "1 s", "model.backward_time": "2 s", "model.layers": 96}
    said = " ".join(repr(simulate(ideal_scenario(4, slow_compute)).link_study).split())
    assert "Limiting No link" in said
    assert "Only busy Doubling the NICs saves under 1%, though a link there is full for 24% of the step." in said


def test_a_limiting_link_is_named_with_the_flag_that_checks_it():
    said = " ".join(repr(simulate(two_leaves(16)).link_study).split())
    assert (
        "Limiting The leaf uplinks. leaf0 -> spine0, like 3 more one-way links, is full for 94.9% of the step" in said
    )
    assert "100% of it dp all-reduce" in said
    assert "--set what_if.uplinks=2" in said


def test_depth_is_shown_only_when_asked_for(cli):
    plain, deep = (cli("llama70b_tp8_pp4_128xh100", "--json", *flag).json for flag in ([], ["--links"]))
    assert "links" not in plain
    assert {tier["tier"] for tier in deep.pop("links")["tiers"]} == {"scale_up", "pcie", "nic"}
    assert deep == plain


def test_the_csv_has_every_link_and_no_formula(tmp_path):
    graph = nx.Graph([("=1+1", "b, c")])
    nx.set_node_attributes(graph, "accelerator", "kind")
    nx.set_edge_attributes(graph, BANDWIDTH, "bytes_per_s")
    simulate(ideal_scenario(2), topology=graph).write_links(tmp_path / "links.csv")
    rows = list(csv.DictReader((tmp_path / "links.csv").read_text().splitlines()))
    assert [(row["source"], row["target"]) for row in rows] == [("'=1+1", "b, c"), ("b, c", "'=1+1")]
    assert [float(row["carried_bytes"]) for row in rows] == pytest.approx([ring_bytes(2)] * 2)


def test_spans_show_the_pipeline_fill():
    changes = {"parallelism.pp": 4, "training.global_batch": 8, "model.boundary": "1 B"}
    result = simulate(ideal_scenario(4, changes))
    forward = result.spans.query("kind == 'forward'").groupby("stage")
    assert forward["start_s"].min().tolist() == pytest.approx([0, 0.015, 0.030, 0.045], abs=1e-6)
    assert forward["duration_s"].sum().tolist() == pytest.approx([8 * 0.015] * 4)
    assert result.spans["end_s"].max() == pytest.approx(result.step_time_s)
