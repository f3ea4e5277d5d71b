"""Routes, fair shares and users' own graphs."""

import networkx as nx
import numpy as np
import pytest
from networks import GIB, RATE, grid, ideal, own, shipped

from simulator import load_scenario, simulate
from simulator.errors import InputError
from simulator.network import sharing
from simulator.network.classes import LinkClasses
from simulator.network.fairness import max_min_rates
from simulator.network.network import CORE, UPLINKS
from simulator.run.survey import survey
from simulator.topology.edges import TIERS
from simulator.topology.graphs import read_graphml, write_graphml

PORTS = 16
TWO_LEAVES = {"nodes_per_leaf": PORTS, "radix": 2 * PORTS}
DRAGONFLY = {"kind": "dragonfly", "nodes_per_leaf": 4, "switches_per_group": 8}


def uplink_loads(seed, **fabric):
    """Flows on each of one leaf's uplinks, when each of its nodes sends to one under the other leaf."""
    built = ideal(2 * PORTS, fabric=TWO_LEAVES | fabric, simulation={"seed": seed})
    route, network = built.route(np.arange(PORTS), PORTS + np.arange(PORTS)), built.network
    up = (network.tier[route.links] == UPLINKS) & (network.tail[route.links] == network.index["leaf0"])
    return route.share[up] / network.line_rate[route.links[up]] * RATE


def test_ecmp_loses_what_balls_in_bins_says():
    loads = [uplink_loads(seed, routing="ecmp") for seed in range(200)]
    assert np.mean([len(each) for each in loads]) / PORTS == pytest.approx(1 - (1 - 1 / PORTS) ** PORTS, abs=0.015)
    thrown = np.random.default_rng(0).multinomial(PORTS, np.full(PORTS, 1 / PORTS), 100_000)
    assert np.mean([each.max() for each in loads]) == pytest.approx(thrown.max(axis=1).mean(), rel=0.05)


def test_more_flows_per_connection_lose_less():
    worst = np.mean([uplink_loads(seed, routing="ecmp", flows_per_connection=16).max() for seed in range(40)])
    thrown = np.random.default_rng(0).multinomial(16 * PORTS, np.full(PORTS, 1 / PORTS), 100_000)
    assert worst == pytest.approx(thrown.max(axis=1).mean() / 16, rel=0.05)


def test_adaptive_routing_loses_nothing_and_a_seed_repeats():
    assert uplink_loads(0, routing="adaptive") == pytest.approx(1)
    assert uplink_loads(0, routing="adaptive", oversubscription=3) == pytest.approx(3)
    assert uplink_loads(5, routing="ecmp").tolist() == uplink_loads(5, routing="ecmp").tolist()


def test_pxn_keeps_traffic_between_rails_off_the_spines():
    for pxn in (True, False):
        built = shipped("dgx_h100_infiniband", 32, {"fabric.tiers": 2, "fabric.pxn": pxn})
        assert (UPLINKS in built.network.tier[built.route([0], [9]).links]) != pxn


def test_a_dragonfly_detours_when_whole_groups_send_to_their_neighbours():
    ranks, rates = np.arange(9 * 32), {}
    for routing in ("adaptive", "ecmp"):
        built = ideal(len(ranks), fabric=DRAGONFLY | {"routing": routing})
        rates[routing] = built.capacities.rate_alone(built.route(ranks, (ranks + 32) % len(ranks))) / RATE
    # A pair of the 9 groups has an eighth of a group's global links. A detour crosses two, so about half is left.
    assert rates["ecmp"] <= 1 / 8
    assert 0.5 <= rates["adaptive"] <= 9 / 16 + 1e-9


def test_a_dragonfly_takes_no_needless_detour():
    built = ideal(9 * 32, fabric=DRAGONFLY)
    route = built.route([0], [100])
    assert route.share[built.network.tier[route.links] == CORE].sum() == pytest.approx(1)


def test_a_dragonfly_routes_round_failed_links():
    whole = ideal(9 * 32, fabric=DRAGONFLY)
    far = next((a, b) for a, b, tier in whole.machine.graph().edges(data="tier") if tier == "core")
    broken = ideal(9 * 32, fabric=DRAGONFLY, faults={"failed_links": [["router0", "router1"], list(far)]})
    ranks = np.arange(9 * 32)
    before, after = (each.capacities.rate_alone(each.route(ranks, np.roll(ranks, -32))) for each in (whole, broken))
    assert 0.6 * before < after <= before


def test_a_torus_routes_in_dimension_order_and_round_a_failed_link():
    def hops(built):
        names, network = built.network.names, built.network
        return {(names[network.tail[i]], names[network.head[i]]) for i in built.route([0], [21]).links}

    assert hops(grid("torus", [5, 5])) == {("gpu0", "gpu1"), ("gpu1", "gpu21")}
    assert len(hops(grid("mesh", [5, 5]))) == 5
    broken = grid("torus", [5, 5], faults={"failed_links": [["gpu0", "gpu1"]]})
    assert ("gpu0", "gpu1") not in hops(broken)
    assert broken.time_s("all_reduce") > grid("torus", [5, 5]).time_s("all_reduce")


@pytest.mark.parametrize(
    ("name", "gpus", "links"), [("tpu_v4", 64, 3 * 64), ("tpu_v4", 32, 64), ("tpu_v5e", 256, 512), ("tpu_v5e", 64, 112)]
)
def test_a_slice_wraps_only_where_the_hardware_does(name, gpus, links):
    assert shipped(name, gpus).machine.graph().number_of_edges() == links


@pytest.mark.parametrize("seed", range(20))
def test_fair_shares_leave_every_flow_a_full_link_on_which_it_is_the_fastest(seed):
    rng = np.random.default_rng(seed)
    uses = rng.random((30, 12)) < 0.2
    uses[np.arange(30), rng.integers(12, size=30)] = True
    capacity, (flow, link) = rng.uniform(1, 10, 12), np.nonzero(uses)
    rates = max_min_rates(flow, link, np.ones(len(flow)), np.ones(len(flow)), capacity)
    assert (rates @ uses <= capacity * (1 + 1e-9)).all()
    fastest = rates[:, None] >= (rates[:, None] * uses).max(axis=0) * (1 - 1e-9)
    assert (uses & fastest & np.isclose(rates @ uses, capacity)).any(axis=1).all()


@pytest.mark.parametrize("seed", range(20))
def test_coupled_transfers_leave_no_capacity_that_one_could_use(seed):
    rng = np.random.default_rng(seed)
    uses = rng.random((8, 10)) < 0.6
    uses[:, 0] = True
    capacity, (owner, link) = rng.uniform(1, 10, 10), np.nonzero(uses)
    share, connections = rng.uniform(0.2, 2, (2, len(owner)))
    carried = np.bincount(link, max_min_rates(owner, link, share, connections, capacity)[owner] * share, 10)
    assert (carried <= capacity * (1 + 1e-9)).all()
    assert (uses & np.isclose(carried, capacity)).any(axis=1).all()


STAR = [(f"g{i}", "s0") for i in range(4)]
STAR_RING_S = 2 * 3 / 4 * GIB / RATE


def test_parallel_links_add_up_however_they_are_written():
    doubled = [own(STAR * 2, nx.MultiGraph), own([(a, b, {"links": 2}) for a, b in STAR])]
    doubled.append(own(STAR + [(a, "s1") for a, _ in STAR]))
    doubled.append(own((STAR + [(b, a) for a, b in STAR]) * 2, nx.MultiDiGraph))
    assert [each.time_s("all_reduce", GIB, "ring") for each in doubled] == pytest.approx([STAR_RING_S / 2] * 4)


def test_a_directed_graph_gives_each_link_once_or_twice_alike():
    for edges in (STAR, STAR + [(b, a) for a, b in STAR]):
        assert own(edges, nx.DiGraph).time_s("all_reduce", GIB, "ring") == pytest.approx(STAR_RING_S)
    with pytest.raises(InputError, match="full duplex"):
        own([*STAR, ("s0", "g0", {"bytes_per_s": 1e9})], nx.DiGraph)


def test_nics_may_be_cabled_back_to_back():
    slow = {"bytes_per_s": RATE / 4}
    pair = own([("g0", "n0"), ("n0", "n1", slow), ("n1", "g1")])
    assert pair.time_s("all_reduce", GIB, "ring") == pytest.approx(GIB / (RATE / 4))
    slots = [(f"g{i}", f"n{i}{side}") for i in range(3) for side in "ab"]
    triangle = own(slots + [(f"n{i}a", f"n{(i + 1) % 3}b", slow) for i in range(3)])
    assert triangle.time_s("send_recv") == pytest.approx(GIB / (RATE / 4))
    assert triangle.time_s("all_to_all") == pytest.approx(GIB / 3 / (RATE / 4))


@pytest.mark.parametrize("dropped", [("tier",), ("tier", "technology")])
@pytest.mark.parametrize("name", ["dgx_h100_infiniband", "aws_p4d", "mi300x_roce", "rtx4090_pcie"])
def test_tiers_are_inferred_from_a_graphs_shape(name, dropped):
    graph = shipped(name, 96, {"fabric.nodes_per_leaf": 1, "fabric.radix": 8, "fabric.tiers": 3}).machine.graph()
    tiers = {frozenset(ends): tier for *ends, tier in graph.edges(data="tier")}
    for *_, data in graph.edges(data=True):
        for key in dropped:
            del data[key]
    inferred = ideal(None, graph=graph).machine.graph()
    assert {frozenset(ends): tier for *ends, tier in inferred.edges(data="tier")} == tiers


@pytest.mark.parametrize(("name", "gpus"), [("dgx_h100_infiniband", 264), ("tpu_v4", 64), ("rtx4090_pcie", 12)])
def test_graphml_gives_back_the_same_network(name, gpus, tmp_path):
    built = shipped(name, gpus)
    write_graphml(built.machine.graph(), tmp_path / "network.graphml")
    back = ideal(None, graph=read_graphml(tmp_path / "network.graphml"))
    assert survey(back.machine, back.capacities) == survey(built.machine, built.capacities)
    assert back.time_s("all_reduce") == pytest.approx(built.time_s("all_reduce"))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("g0", "s0"), ("g1", "s0"), ("g2", "s1")], "no path joins g2"),
        ([("g0", "g1", {"bytes_per_s": "fast"})], "has `bytes_per_s` 'fast'"),
        ([("g0", "g1", {"bytes_per_s": float("nan")})], "needs a number"),
        ([("g0", "g1", {"efficiency": 95})], "from 1e-06 to 1"),
        ([("s0", "s1")], "no node of kind `accelerator`"),
    ],
)
def test_a_bad_graph_is_named(edges, message):
    with pytest.raises(InputError, match=message):
        own(edges)


@pytest.mark.parametrize("attribute", [{"rail": "x"}, {"rail": 1e29}, {"rail": -1}, {"coords": "1,a"}, {"coords": ""}])
def test_a_bad_place_is_named(attribute):
    graph = own(STAR).machine.graph()
    graph.nodes["g2"].update(attribute)
    with pytest.raises(InputError, match="graph node 'g2' has"):
        ideal(None, graph=graph)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_graphml_may_be_saved_again_by_an_editor(encoding, tmp_path):
    path, graph = tmp_path / "star.graphml", own(STAR).machine.graph()
    write_graphml(graph, path)
    path.write_text("\n" + path.read_text("utf-8"), encoding, newline="\r\n")
    assert nx.utils.edges_equal(read_graphml(path).edges(data=True), graph.edges(data=True))


def test_the_survey_counts_every_nvlink():
    built = shipped("dgx_h100_infiniband", 16)
    links = {row["tier"]: row["links"] for row in survey(built.machine, built.capacities)["tiers"]}
    assert links == {"scale_up": 16 * 18, "pcie": 16, "nic": 16}
    assert set(links) < set(TIERS)


def test_scattered_nodes_under_thin_uplinks_blame_the_uplinks():
    changes = {"gpus": 1024, "placement": "random", "fabric.oversubscription": 8}
    changes = {f"cluster.{key}": value for key, value in changes.items()} | {"training.global_batch": 1024}
    result = simulate(load_scenario("llama70b_128xh100", changes))
    assert result.to_dict()["bottlenecks"][0]["resource"] == "uplinks"


def scattered_routes(seed, count, flows):
    """Routes of a few flows each, of unequal sizes, on a thin fabric with hashed paths."""
    machine = ideal(128, fabric={"routing": "ecmp", "nodes_per_leaf": 16, "oversubscription": 2}).machine
    rng, gpus = np.random.default_rng(seed), machine.vertex_of_rank
    ends = [rng.choice(gpus, (2, flows), replace=False) for _ in range(count)]
    return machine.network, [machine.router.route(*pair, rng.uniform(0.1, 1, flows)) for pair in ends]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("count", "flows"), [(200, 1), (12, 40)])
def test_solving_a_few_links_at_a_time_gives_the_shares_of_all_at_once(seed, count, flows, monkeypatch):
    monkeypatch.setattr(sharing, "FIRST_LINKS", 1 - count)
    network, routes = scattered_routes(seed, count, flows)
    classes, in_flight = LinkClasses(network, routes), (*range(count), 0)
    flying = [routes[index] for index in in_flight]
    owner = np.repeat(np.arange(len(flying)), [len(route.links) for route in flying])
    link, share = (np.concatenate([getattr(route, name) for route in flying]) for name in ("links", "share"))
    connections = share / np.array([route.flows.share.mean() for route in flying])[owner]
    expected = max_min_rates(owner, link, share, connections, network.line_rate)
    rates, full = sharing.Sharing(classes).at(network.line_rate[classes.example])(in_flight)
    assert rates == pytest.approx(expected)
    filled = np.bincount(link, expected[owner] * share, network.link_count) > network.line_rate * (1 - 1e-6)
    assert set(full) == set(classes.class_of[filled])
    assert len(np.unique(np.round(rates))) > 5


def test_shares_do_not_depend_on_what_was_solved_before():
    network, routes = scattered_routes(0, 12, 40)
    classes, rng = LinkClasses(network, routes), np.random.default_rng(0)
    capacity = network.line_rate[classes.example]
    used = sharing.Sharing(classes).at(capacity)
    for _ in range(40):
        in_flight = tuple(np.flatnonzero(rng.random(12) < 0.8).tolist())
        assert used(in_flight).rates == sharing.Sharing(classes).at(capacity)(in_flight).rates
