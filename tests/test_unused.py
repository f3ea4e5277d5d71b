"""Key by key through the schema: a change shows in the result, or draws the warning, and never both."""

import functools

import pytest
from keys import CLUSTERS, JOBS, OTHER_VALUES

from simulator import InputError, load_scenario
from simulator.run.machine import machine_for
from simulator.run.run import Run
from simulator.run.unused import unused_by_key, unused_hardware_keys, unused_keys
from simulator.scenario.export import resolved_yaml
from simulator.scenario.mistakes import schema_keys
from simulator.scenario.references import SHIPPED, shipped_files
from simulator.scenario.scenario import Scenario, load_hardware
from simulator.studies.cost import cost
from simulator.studies.goodput import goodput

_OF_CLUSTER = ("cluster", "what_if", "simulation")
_OF_JOB = ("model", "parallelism", "training", "communication", "simulation")
_OF_PLAN = ("faults", "cost", "reliability")
CASES = {
    **{f"cluster, {name}": (given, _OF_CLUSTER) for name, given in CLUSTERS.items()},
    **{f"job, {name}": (given, _OF_JOB) for name, given in JOBS.items()},
    "plan, replicas": (JOBS["replicas"], _OF_PLAN),
    "plan, one GPU": (JOBS["one GPU"], _OF_PLAN),
    "plan, loader": (JOBS["sharded"], ("what_if.input",)),
}
# These keys are read, but what they change does not set the pace in that small scenario.
NOT_LIMITING = {
    "cluster, one GPU": "gpus",
    "cluster, one leaf": "sharp pxn",
    "cluster, two tiers": "sharp placement",
    "cluster, three tiers": "scale_up rail_optimized",
    "cluster, rail-only": "sharp pxn leaves_per_pod",
    "cluster, torus": "sharp pxn routing",
    "cluster, mesh": "sharp pxn routing",
    "cluster, dragonfly": "sharp pxn",
    "cluster, cables": "sharp pxn",
    "cluster, PCIe": "sharp nodes_per_leaf",
    "job, measured": "split_by_cost",
    "job, experts": "order overlap",
    "job, adapters": "overlap overlap_reduce bucket_size",
    "job, ResNet": "overlap overlap_reduce bucket_size",
}


def outcome(run):
    figures = run.step.time_s, run.memory.stages, run.parameters, run.mfu, run.tokens_per_s, run.training_steps
    return *figures, run.bisection.bytes_per_s, cost(run), goodput(run)


def value_at(scenario, key):
    return functools.reduce(lambda section, name: getattr(section, name, None), key.split("."), scenario)


@functools.cache
def trials(case):
    """For each key that the scenario can take, whether another value changed the result, and whether it was told."""
    given, sections = CASES[case]
    scenario, found = load_scenario(given), {}
    before = outcome(Run(scenario))
    for key, values in OTHER_VALUES.items():
        others = [value for value in values if value != value_at(scenario, key)]
        for value in others if key.startswith(sections) else ():
            try:
                run = Run(scenario.set({key: value}))
                changed = outcome(run) != before
            except InputError:
                continue
            told = any(f"{key} has no effect" in sentence for sentence in unused_keys(run))
            found[key] = changed, told
            if told and changed:
                # The scenario's own value mattered, and this one does as little as none.
                assert outcome(Run(scenario.set({key: None}))) == outcome(run), key
            if changed or told:
                break
    return found


@pytest.mark.parametrize("case", CASES)
def test_a_key_changes_the_result_or_draws_a_warning(case):
    silent = {key for key, (changed, told) in trials(case).items() if not changed and not told}
    assert silent <= {key for key in OTHER_VALUES if key.rpartition(".")[2] in NOT_LIMITING.get(case, "").split()}


def test_no_key_is_dead():
    alive = {key for case in CASES for key, (changed, told) in trials(case).items() if changed and not told}
    assert sorted(set(OTHER_VALUES) - alive) == []


def test_every_key_of_the_schema_is_tried():
    # Labels, paths and figures of the catalog, and keys that have tests of their own.
    elsewhere = """name model.name model.source model.left_out profile cluster.topology cluster.description
        cluster.graph cluster.node.accelerator cluster.fabric.cables cluster.fabric.other_hosts
        cluster.fabric.switches. faults.failed_ faults.degraded_ simulation.detail
        parallelism.dp training.framework.name training.framework.family training.framework.source"""
    keys = {key for key, _ in schema_keys(Scenario) if not f"{key}.".startswith(tuple(elsewhere.split()))}
    untried = {key for key in keys if not any(f"{key}.".startswith(f"{tried}.") for tried in OTHER_VALUES)}
    assert untried == {key for key in untried if any(tried.startswith(f"{key}.") for tried in OTHER_VALUES)}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {}) for name in shipped_files("scenarios") if "16384" not in name and "2048" not in name),
        *(("bert_base_1xrtx4090", {"cluster.topology": name}) for name in shipped_files("topologies")),
    ],
)
def test_a_written_out_scenario_draws_no_warning(tmp_path, name, changes):
    (again := tmp_path / "again.yaml").write_text(resolved_yaml(scenario := load_scenario(name, changes)))
    assert unused_by_key(Run(scenario)) == unused_by_key(Run(load_scenario(again))) == {}


def test_a_copy_of_a_shipped_topology_is_told_only_of_its_own_changes(tmp_path):
    text = (SHIPPED / "topologies" / "meta_24k_roce.yaml").read_text()
    (copy := tmp_path / "ours.yaml").write_text(f"{text}  added_latency: 1 ms\n")
    run = Run(load_scenario({"model": "gpt2", "cluster": {"topology": copy, "gpus": 8}}))
    assert list(unused_by_key(run)) == ["cluster.fabric.added_latency"]


def test_the_keys_of_a_config_json_are_not_the_users_own(tmp_path):
    config = '{"model_type": "mixtral", "hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 8}'
    (path := tmp_path / "config.json").write_text(config)
    scenario = load_scenario(JOBS["replicas"] | {"model": path})
    assert scenario.model.dense_ffn_hidden and not unused_keys(Run(scenario))
    assert list(unused_by_key(Run(scenario.set({"model.dense_ffn_hidden": 64})))) == ["model.dense_ffn_hidden"]


@pytest.mark.parametrize(
    ("given", "changes", "sentence"),
    [
        (CLUSTERS["two tiers"], {"cluster.fabric.oversubscription": [2, 4]}, "only the first figure counts"),
        (CLUSTERS["two tiers"], {"cluster.fabric.oversubscription": [1, 4]}, "there are only two tiers"),
        (CLUSTERS["slice"], {"cluster.fabric.shape": [2, 2]}, "use cluster.node.shape"),
        (CLUSTERS["one leaf"], {"cluster.fabric.kind": "dragonfly", "cluster.fabric.tiers": 2}, "is a dragonfly"),
        (
            CLUSTERS["dragonfly"],
            {"cluster.fabric.switches_per_group": 4, "cluster.fabric.oversubscription": 2},
            "one group",
        ),
        (JOBS["pipeline"], {"parallelism.schedule": "interleaved"}, "Give `virtual_stages`"),
        (JOBS["replicas"], {"parallelism.tp": 4, "parallelism.sharding": "hybrid"}, "Give `shard_size`"),
        (JOBS["measured"], {"training.offload_optimizer": True, "model.optimizer_time": "1 s"}, "is offloaded"),
        (JOBS["one GPU"], {"reliability": {"checkpoint_time": "1 s", "storage_bandwidth": "1 GB/s"}}, "is given"),
        (JOBS["one GPU"], {"reliability": {"failures_per_1000_node_days": 0, "restart": "1 h"}}, "nothing fails"),
    ],
)
def test_a_key_that_another_makes_idle_is_told_why(given, changes, sentence):
    assert sentence not in " ".join(unused_keys(Run(load_scenario(given))))
    assert sentence in " ".join(unused_keys(Run(load_scenario(given, changes))))


def test_without_a_job_its_keys_are_told():
    changes = {"gpus": 16, "faults.slow_gpus.0": 0.5, "what_if.compute": 2, "what_if.nic": 2, "simulation.seed": 1}
    hardware = load_hardware("dgx_h100_infiniband", changes)
    told = {sentence.split()[0] for sentence in unused_hardware_keys(hardware, machine_for(hardware))}
    assert told == {"faults.slow_gpus", "what_if.compute", "simulation.seed"}


def test_a_resnet_is_told_what_it_cannot_select():
    selective = load_scenario(JOBS["ResNet"], {"training.recompute": "selective"})
    assert not unused_keys(Run(selective))
    assert list(unused_by_key(Run(selective.set({"training.framework": "megatron-lm"})))) == ["training.recompute"]


def test_one_key_of_the_default_framework_keeps_its_others():
    scenario = load_scenario(JOBS["one GPU"])
    changed = scenario.set({"training.framework.loss": "fused"})
    assert changed.training.framework == scenario.training.framework.model_copy(update={"loss": "fused"})


def test_a_constant_of_nothing_is_told_but_not_one_of_other_hardware():
    profile = {"link.infinband-ndr.efficiency": 0.5, "device.mi300x.sustained": 0.5, "link.roce.efficiency": 0.5}
    (told,) = unused_keys(Run(load_scenario(JOBS["replicas"], {"profile": profile})))
    assert told.endswith("nothing is called 'infinband-ndr'. Did you mean 'infiniband-ndr'?")


def test_a_batch_that_was_given_in_tokens_is_told():
    (told,) = unused_keys(Run(load_scenario(JOBS["replicas"], {"training.global_batch": "4M"})))
    assert told == "training.global_batch counts sequences, not tokens: a step has 16.4B tokens."


def test_null_takes_an_entry_out_of_a_table():
    scenario = load_scenario(JOBS["one GPU"], {"what_if": {"nic": 2, "compute": 2}, "faults.slow_gpus.0": 0.5})
    changed = scenario.set({"what_if.nic": None, "faults.slow_gpus.0": None})
    assert (changed.what_if, changed.faults.slow_gpus) == ({"compute": 2}, {})


@pytest.mark.parametrize(
    ("job", "changes", "words"),
    [
        ("ViT", {"model.patch_size": 256}, "model.patch_size: must be at most image_size, 224"),
        ("ViT", {"model.image_size": 0}, "model.image_size: must be more than 0"),
        ("ResNet", {"model.blocks": [257]}, "model.blocks.0: must be at most 256"),
        ("ResNet", {"model.blocks": [1] * 9}, "model.blocks: must hold at most 8"),
        ("ResNet", {"model.blocks": []}, "model.blocks: must hold at least 1"),
    ],
)
def test_image_models_keep_to_their_bounds(job, changes, words):
    with pytest.raises(InputError, match=words):
        load_scenario(JOBS[job], changes)
