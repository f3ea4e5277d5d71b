"""Slow GPUs, jitter, mixed devices, damaged links and other jobs, against closed forms and `detail: rank`."""

import networkx as nx
import numpy as np
import pytest
from ideal import BANDWIDTH, INSTANT, ideal_scenario

from simulator import InputError, InputWarning, load_scenario, simulate
from simulator.run.run import Run
from simulator.topology.graphs import as_topology

COMPUTE_S = 0.18
GRADIENT_BYTES = 1.2e9 * 4
FREE_LINKS = {"cluster.fabric.link": INSTANT}


def step_s(scenario):
    return Run(scenario).step.time_s


def small_llama(changes=None):
    """Eight nodes under four leaves per rail."""
    scenario = {
        "model": {"base": "llama3-8b", "layers": 16},
        "cluster": {"topology": "dgx_h100_infiniband", "gpus": 64, "fabric": {"nodes_per_leaf": 2, "radix": 8}},
        "training": {"seq_len": 4096, "global_batch": 32, "framework": "megatron-lm"},
    }
    return load_scenario(scenario, changes)


def two_leaves(faults=None, **changes):
    """Eight GPUs, four to a leaf, and two spines. The ring crosses between the leaves once each way."""
    fabric = {"cluster.fabric.nodes_per_leaf": 4, "cluster.fabric.radix": 4, "cluster.fabric.oversubscription": 4}
    return ideal_scenario(8, fabric | {"training.overlap": False, "faults": faults} | changes)


def two_spines():
    """Four GPUs, two to a leaf. Each link to a spine has half a GPU's bandwidth."""
    graph = nx.Graph()
    graph.add_nodes_from([f"gpu{i}" for i in range(4)], kind="accelerator")
    graph.add_nodes_from(["Leaf0", "Leaf1", "Spine-A", "Spine-B"], kind="switch")
    graph.add_edges_from([(f"gpu{i}", f"Leaf{i // 2}") for i in range(4)], bytes_per_s=BANDWIDTH)
    uplinks = [(leaf, spine) for leaf in ("Leaf0", "Leaf1") for spine in ("Spine-A", "Spine-B")]
    graph.add_edges_from(uplinks, bytes_per_s=BANDWIDTH / 2)
    return graph


def on_two_spines(faults, gpus=4):
    return Run(ideal_scenario(gpus, {"training.overlap": False, "faults": faults}).wired_as(as_topology(two_spines())))


def ring_s(ranks, bytes_per_s):
    return 2 * (ranks - 1) / ranks * GRADIENT_BYTES / bytes_per_s


@pytest.mark.parametrize("ranks", [3, "2-5", "0,6-7", "gpu4"])
def test_replicas_wait_for_the_slowest_gpu(ranks):
    slowed = ideal_scenario(8, FREE_LINKS | {"faults.slow_gpus": {ranks: 0.8}})
    assert step_s(slowed) == pytest.approx(COMPUTE_S / 0.8)


def test_a_range_can_be_set_as_a_dotted_key():
    run = Run(ideal_scenario(8, {"faults.slow_gpus.2-4": "50%"}))
    assert run.simulator.devices.slowdown.tolist() == [1, 1, 2, 2, 2, 1, 1, 1]


@pytest.mark.parametrize("replicas", [2, 16])
def test_slow_gpus_in_different_replicas_do_not_add_up(replicas):
    """GPipe takes the sum of its stages, and the slowest stage again for each further micro-batch."""
    speeds = np.ones((4, replicas))
    speeds[np.arange(replicas) % 4, np.arange(replicas)] = np.linspace(0.5, 0.7, replicas)
    changes = {
        "parallelism": {"pp": 4, "schedule": "gpipe"},
        "training.global_batch": 4 * replicas,
        "faults.slow_gpus": dict(enumerate(speeds.ravel().tolist())),
    }
    stages_s = COMPUTE_S / 4 / speeds
    expected_s = (stages_s.sum(axis=0) + 3 * stages_s.max(axis=0)).max()
    assert step_s(ideal_scenario(4 * replicas, FREE_LINKS | changes)) == pytest.approx(expected_s)


def test_a_spread_costs_the_expected_slowest_of_all():
    """The least of 1,000 normal draws lies 3.24 deviations below their mean."""
    scenario = ideal_scenario(1000, FREE_LINKS | {"faults.speed_spread": 0.02})
    times_s = [step_s(scenario.set({"simulation.seed": seed})) for seed in range(12)]
    assert np.mean(times_s) / COMPUTE_S - 1 == pytest.approx(3.24 * 0.02, rel=0.12)


@pytest.mark.parametrize("micro_batches", [4, 400])
def test_jitter_averages_out_over_a_long_step(micro_batches):
    """Replicas meet once a step, so the slowest of 64 is 2.34 deviations of a whole step's sum behind."""
    scenario = ideal_scenario(64, FREE_LINKS | {"faults.jitter": 0.1, "training.global_batch": 64 * micro_batches})
    times_s = np.array([step_s(scenario.set({"simulation.seed": seed})) for seed in range(12)])
    deviation = 0.1 * np.hypot(1 / 3, 2 / 3) / np.sqrt(micro_batches)
    excess = times_s / (COMPUTE_S * micro_batches) - 1
    assert excess.mean() == pytest.approx(2.34 * deviation, rel=0.2)
    assert excess.std() < deviation


def test_each_source_of_noise_has_its_own_stream():
    spread = ideal_scenario(64, FREE_LINKS | {"faults.speed_spread": 0.1})
    others = {"faults.jitter": 1e-9, "cluster.placement": "random"}
    assert step_s(spread.set(others)) == pytest.approx(step_s(spread), rel=1e-6)
    assert step_s(spread.set({"simulation.seed": 1})) != pytest.approx(step_s(spread), rel=1e-4)


def test_a_what_if_does_not_depend_on_what_was_simulated_before():
    scenario = small_llama({"parallelism": {"tp": 2, "pp": 4}, "faults": {"jitter": 0.1, "speed_spread": 0.05}})
    used = Run(scenario).simulator
    used.step()
    assert used.step({"compute": 2}).time_s == Run(scenario).simulator.step({"compute": 2}).time_s


LAYOUTS = {
    "tp and pp": {"parallelism": {"tp": 4, "pp": 4}},
    "extrapolated": {"parallelism": {"tp": 2, "pp": 4, "sharding": "zero1"}, "training.global_batch": 256},
    "interleaved": {"parallelism": {"tp": 2, "pp": 4, "virtual_stages": 2}},
    "zero3": {"parallelism.sharding": "zero3", "training.global_batch": 64, "model.layers": 8},
    "hybrid": {"parallelism.sharding": "hybrid", "training.global_batch": 64, "model.layers": 8},
    "experts": {"parallelism": {"ep": 8, "pp": 2}, "model": {"base": "mixtral-8x7b", "layers": 4}},
}
BAD_NVLINKS = [["gpu0", "nvswitch0", 0.1], ["gpu21", "nvswitch2", 0.1], ["gpu42", "nvswitch5", 0.15]]
FAULTS = {
    "slow GPUs": {"slow_gpus": {0: 0.6, 5: 0.8, 21: 0.7, 27: 0.55, 42: 0.5, 47: 0.9, 50: 0.6, 63: 0.65}},
    "slow links": {"degraded_links": [*BAD_NVLINKS, ["nic60", "leaf28", 0.1]]},
    "both": {"slow_gpus": {9: 0.6, 63: 0.7}, "degraded_links": BAD_NVLINKS[1], "failed_links": ["leaf0", "spine0"]},
    "spread": {"speed_spread": 0.05},
    "jitter": {"jitter": 0.1},
}


@pytest.mark.parametrize("faults", FAULTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_cohorts_stay_within_two_percent_of_ranks(layout, faults):
    run = Run(small_llama(LAYOUTS[layout] | {"faults": FAULTS[faults]}))
    assert run.step.time_s > 1.025 * run.healthy_step_time_s
    assert run.step.time_s == pytest.approx(step_s(run.scenario.set({"simulation.detail": "rank"})), rel=0.02)


def test_replicas_that_straddle_nodes_at_different_stages_do_not_wait_for_one_another():
    model = {"layers": 15, "hidden": 3072, "heads": 24, "vocab": 3072}
    changes = {"model": model, "cluster.gpus": 30, "parallelism": {"tp": 3, "pp": 5}, "training.global_batch": 8}
    scenario = small_llama(changes)
    assert step_s(scenario) == pytest.approx(step_s(scenario.set({"simulation.detail": "rank"})), rel=0.02)


def test_a_dead_link_inside_a_node_moves_no_rank_and_no_shard():
    scenario = small_llama(LAYOUTS["hybrid"] | {"cluster.placement": "random"})
    whole, broken = Run(scenario), Run(scenario.set({"faults.failed_links": ["gpu0", "nvswitch0"]}))
    assert broken.machine.vertex_of_rank.tolist() == whole.machine.vertex_of_rank.tolist()
    assert broken.memory == whole.memory and broken.step.time_s > whole.step.time_s


def test_noise_adds_no_cohorts_and_faults_a_bounded_number():
    layout = {"cluster.gpus": 1024, "cluster.fabric": {"link": "infiniband-ndr"}, "training.global_batch": 256}
    scenario = small_llama(layout | {"parallelism": {"tp": 4, "pp": 4}})
    noisy = scenario.set({"faults": {"speed_spread": 0.03, "jitter": 0.03}})
    links = [[f"gpu{rank}", f"nvswitch{rank // 8}", 0.2 + rank / 2000] for rank in range(0, 1024, 13)]
    assert len(Run(noisy).simulator.grouping.names) == 4
    assert len(Run(scenario.set({"faults.degraded_links": links})).simulator.grouping.names) == 64


def test_throttling_spares_memory_bound_work():
    one = small_llama({"cluster.gpus": 1, "training.global_batch": 1})
    throttled, slowed = (step_s(one.set({f"faults.{key}.0": 0.5})) for key in ("throttled_gpus", "slow_gpus"))
    assert step_s(one) < throttled < 0.95 * slowed
    assert slowed == pytest.approx(2 * step_s(one), rel=0.01)


def test_a_mixed_cluster_goes_at_the_pace_of_its_older_devices():
    two = small_llama({"cluster.gpus": 2, "cluster.node.link": INSTANT, "training.global_batch": 16})
    mixed = Run(two.set({"faults.mixed_devices.1": "a100-sxm-80gb"}))
    older = Run(two.set({"cluster.node.accelerator": "a100-sxm-80gb"}))
    assert mixed.step.time_s == pytest.approx(older.step.time_s, rel=0.02)
    assert mixed.mfu == pytest.approx(older.mfu * 2 * 312 / (312 + 989), rel=0.02)


def test_each_stage_must_fit_its_smallest_device():
    """The first stage is the fuller one, yet only the last has the small device."""
    scenario = small_llama({"cluster.gpus": 2, "parallelism": {"pp": 2, "layers_per_stage": [10, 6]}})
    small = {"base": "h100-sxm", "memory": "16 GiB"}
    plain, mixed = Run(scenario).memory, Run(scenario.set({"faults.mixed_devices.1": small})).memory
    assert plain.fits and plain.fullest_stage == 0
    assert not mixed.fits and mixed.capacity_bytes == 16 * 2**30
    assert mixed.peak_bytes == sum(plain.stages[1].values())


def test_a_degraded_link_sets_the_pace_of_the_ring():
    scenario = ideal_scenario(8, {"training.overlap": False, "faults.degraded_links": [["nic3", "leaf0", 0.25]]})
    assert step_s(scenario) == pytest.approx(COMPUTE_S + ring_s(8, BANDWIDTH / 4))


@pytest.mark.parametrize(
    ("faults", "share"),
    [
        ({}, 1),
        ({"failed_links": [["Leaf0", "Spine-A"]]}, 0.5),
        ({"failed_switches": "spine_a"}, 0.5),
        ({"degraded_links": [["Leaf0", "Spine-A", 0.5], ["Leaf1", "Spine-A", 0.5]]}, 0.75),
        ({"degraded_switches": {"Spine-A": 0.25, "Spine-B": 0.25}}, 0.25),
    ],
)
def test_traffic_reroutes_and_bisection_follows(faults, share):
    run = on_two_spines(faults)
    assert run.bisection.bytes_per_s == pytest.approx(share * BANDWIDTH)
    assert run.step.time_s == pytest.approx(COMPUTE_S + ring_s(4, share * BANDWIDTH))
    assert (run.healthy_step_time_s or run.step.time_s) == pytest.approx(COMPUTE_S + ring_s(4, BANDWIDTH))


def test_a_spine_that_a_small_fabric_lacks_draws_a_warning_and_leaves_the_other_faults():
    healthy = load_scenario("llama70b_128xh100")
    slow_nic = {"faults.degraded_links": [["nic3", "leaf3", 0.1]]}
    with pytest.warns(InputWarning, match="spine0 has no effect: at this size"):
        result = simulate(healthy.set(slow_nic | {"faults.failed_links": [["leaf0", "spine0"]]}))
    assert result.step_time_s == step_s(healthy.set(slow_nic)) > step_s(healthy)
    assert step_s(one_node := healthy.set({"cluster.gpus": 8})) == step_s(
        one_node.set({"faults.failed_switches": "leaf0"})
    )
    with pytest.raises(InputError, match="no 'laef0'"):
        Run(healthy.set({"faults.failed_links": [["laef0", "spine0"]]}))
    with pytest.raises(InputError, match="no 'spine99'"):
        Run(healthy.set({"cluster.gpus": 512, "faults.failed_switches": "spine99"}))


def test_slow_replicas_do_not_wait_for_the_collisions_of_the_others():
    fabric = {"routing": "ecmp", "nodes_per_leaf": 2, "oversubscription": 8}
    changes = {f"cluster.fabric.{key}": value for key, value in fabric.items()} | {"cluster.placement": "random"}
    slow = {rank: 0.5 + rank / 200 for rank in (3, 20, 37, 54, 61)}
    scenario = small_llama(changes | {"parallelism": {"pp": 4, "virtual_stages": 2}, "faults.slow_gpus": slow})
    assert step_s(scenario) == pytest.approx(step_s(scenario.set({"simulation.detail": "rank"})), rel=0.01)


def test_no_rank_starts_its_gradients_before_a_slow_gpu_of_its_tensor_parallel_group():
    changes = {"parallelism.tp": 2, "training.overlap": False, "faults.slow_gpus": {1: 0.5}, "cluster.gpus": 16}
    spans = Run(small_llama(changes | {"simulation.detail": "rank"})).spans
    slow_end_s = max(span.end_s for span in spans if span.cohort == 1 and span.activity == "backward")
    assert min(span.start_s for span in spans if span.cohort == 0 and span.activity == "dp") >= slow_end_s


def test_a_partition_names_who_is_cut_off():
    with pytest.raises(InputError, match=r"faults.*disconnected.*gpu2, gpu3"):
        on_two_spines({"failed_switches": ["Spine-A"], "failed_links": [["Leaf1", "Spine-B"]]})


@pytest.mark.parametrize("lost", ["nic3", "leaf3", "nvswitch0", "spine0"])
def test_a_job_survives_the_loss_of_a_part_that_others_can_stand_in_for(lost):
    run = Run(small_llama({"parallelism.tp": 8, "training.overlap": False, "faults.failed_switches": [lost]}))
    assert run.step.time_s >= run.healthy_step_time_s * (1 - 1e-9)


@pytest.mark.parametrize(("busy", "rings"), [(1, 2), (0, 1)])
def test_two_rings_share_the_uplinks_equally(busy, rings):
    """Both jobs span both leaves, whose uplinks are as wide as one GPU's link."""
    run = on_two_spines({"other_job": {"gpus": 2, "busy": busy}}, gpus=2)
    assert run.step.time_s == pytest.approx(COMPUTE_S + ring_s(2, BANDWIDTH / rings))


def test_a_job_under_other_leaves_costs_nothing():
    assert step_s(two_leaves({"other_job": {"gpus": 8, "placement": "apart"}})) == pytest.approx(step_s(two_leaves()))


def test_a_job_that_sends_half_the_time_costs_half_the_steps():
    rates = [1 / step_s(two_leaves({"other_job": {"gpus": 8, "busy": busy}})) for busy in (0, 0.5, 1)]
    assert rates[2] < 0.6 * rates[0]
    assert rates[1] == pytest.approx((rates[0] + rates[2]) / 2)


@pytest.mark.parametrize("op", ["all_reduce", "all_to_all"])
def test_cohorts_and_ranks_agree_beside_another_job(op):
    changes = {"parallelism": {"tp": 4, "pp": 2}, "cluster.fabric.oversubscription": 8, "training.overlap": False}
    run = Run(small_llama(changes | {"faults.other_job": {"gpus": 64, "op": op}}))
    assert run.step.time_s > 1.05 * run.healthy_step_time_s
    assert run.step.time_s == pytest.approx(step_s(run.scenario.set({"simulation.detail": "rank"})), rel=0.02)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("slow_gpus: {8: 0.5}", "faults.slow_gpus.8: the ranks run from 0 to 7"),
        ("slow_gpus: {5-2: 0.5}", "names no ranks"),
        ("slow_gpus: {1: 80}", "at most 2"),
        ("jitter: 5", "at most 0.5"),
        ("failed_links: [gpu0]", "needs a list like [[leaf0, spine0]]"),
        ("failed_links: [[gpu0, gpu1]]", "no link joins gpu0 and gpu1"),
        ("failed_switches: [nvswich0]", "Did you mean 'nvswitch0'"),
        ("failed_switches: [gpu1]", "is an accelerator"),
        ("degraded_links: [[gpu0, nvswitch0, 0]]", "more than 0"),
        ("mixed_devices: {1: v100-sxm-32gb}", "faults.mixed_devices.1: v100-sxm-32gb has no bf16"),
    ],
)
def test_a_bad_fault_is_located(cli, tmp_path, line, message):
    path = tmp_path / "bad.yaml"
    path.write_text(f"model: bert-base\ncluster: {{topology: dgx_h100_infiniband, gpus: 8}}\nfaults:\n  {line}\n")
    finished = cli(path)
    assert finished.code == 2
    assert "bad.yaml:4" in finished.err and message in finished.err


def test_two_jobs_must_both_fit_a_graph():
    with pytest.raises(InputError, match="cannot hold jobs of 3 and 2"):
        on_two_spines({"other_job": {"gpus": 2}}, gpus=3)
