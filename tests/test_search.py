import itertools
import math
import shlex

import pytest

from simulator import InputError, load_scenario, search, simulate
from simulator.report.words import set_flags
from simulator.run import step
from simulator.run.run import Run
from simulator.studies.search import layouts
from simulator.studies.search.space import Space, read_pins
from simulator.studies.search.tree import Tree

pytestmark = pytest.mark.filterwarnings("error::simulator.InputWarning")

MODEL = {"layers": 6, "hidden": 4096, "heads": 32, "vocab": 32000}
EXPERTS = MODEL | {"experts": 4, "experts_per_token": 2, "ffn_hidden": 4096}


def small(changes=None, memory="80 GB"):
    """Two nodes of two GPUs, joined by a network slow enough to make every setting matter."""
    scenario = {
        "model": MODEL,
        "cluster": {
            "gpus": 4,
            "node": {"accelerator": {"base": "h100-sxm", "memory": memory}, "gpus": 2, "nics": 1},
            "fabric": {"link": {"bandwidth": "200 Gb/s", "latency": "2 us"}},
        },
        "training": {"seq_len": 2048, "global_batch": 4, "framework": "megatron-core"},
    }
    return load_scenario(scenario, changes)


def every_time_s(scenario):
    """The step time of everything that runs and fits, found with no help from the search."""
    pipelines = [("1f1b", 1), *itertools.product(["zero-bubble", "gpipe"], [1, 3]), ("interleaved", 3)]
    for tp, pp, sharding, micro_batch, recompute in itertools.product(
        [1, 2, 4], [1, 2], ["none", "zero1", "zero2", "zero3", "hybrid"], [1, 2, 4], ["none", "full"]
    ):
        for schedule, chunks in pipelines if pp > 1 else pipelines[:1]:
            layout = {"tp": tp, "pp": pp, "sharding": sharding, "schedule": schedule, "virtual_stages": chunks}
            changes = {"training.micro_batch": micro_batch, "training.recompute": recompute}
            if tp * pp <= 4 and micro_batch <= tp * pp and (tp * pp < 4 or sharding == "none"):
                run = Run(scenario.set({"parallelism": layout | {"sequence_parallel": tp > 1}} | changes))
                if run.memory.fits:
                    yield run.step.time_s


@pytest.mark.parametrize(
    ("memory", "changes"),
    [("80 GB", {}), ("11 GB", {"training.framework": "torchtitan"}), ("14 GB", {"faults.slow_gpus": {3: 0.6}})],
)
def test_the_best_is_that_of_trying_everything(memory, changes):
    scenario = small(changes, memory)
    found = search(scenario, 1, pin={"cp": 1, "pp": [1, 2], "recompute": ["none", "full"]}).to_dict()
    assert found["rows"][0]["step_time_s"] == pytest.approx(min(every_time_s(scenario)), rel=1e-9)
    assert found["counts"]["simulated"] < found["counts"]["layouts"] / 4
    assert (found["counts"]["memory"] > 0) == (memory != "80 GB")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"training.framework": "megatron-lm", "cluster.fabric.added_latency": "3 ms", "training.global_batch": 64},
        {"model": EXPERTS, "training.framework": "torchtitan", "communication.ep_overlap": True},
        {"model.layers": 7, "training.seq_len": 512, "training.overlap": False, "what_if": {"compute": 3}},
        {"faults": {"slow_gpus": {2: 1.4}, "throttled_gpus": {1: 0.5}}, "training.loader": {"samples_per_s": 30}},
        {
            "cluster.gpus": 6,
            "cluster.placement": "random",
            "cluster.fabric.routing": "ecmp",
            "training.global_batch": 6,
        },
    ],
)
def test_no_floor_is_above_the_simulated_time(changes):
    space = Space(small(changes), {})
    leaves = list(Tree(space, lambda choice: math.inf))
    assert [leaf.floor_s for leaf in leaves] == sorted(leaf.floor_s for leaf in leaves)
    sample = leaves[:: len(leaves) // 25]
    shares = [leaf.floor_s / Run(space.scenario_of(leaf.choice)).step.time_s for leaf in sample]
    assert max(shares) <= 1 + 1e-9
    assert sorted(shares)[len(shares) // 2] > 0.7


def test_the_top_rows_are_those_of_simulating_every_layout_that_fits():
    scenario = small(memory="12 GB")
    space = Space(scenario, read_pins(scenario, {"cp": 1}))
    times_s = sorted(Run(space.scenario_of(leaf.choice)).step.time_s for leaf in Tree(space, lambda _: math.inf))
    found = search(scenario, 8, pin={"cp": 1}).to_dict()
    assert [row["step_time_s"] for row in found["rows"]] == pytest.approx(times_s[:8], rel=1e-9)
    counts = found["counts"]
    assert counts["simulated"] + counts["memory"] + counts["slower"] == counts["layouts"]


def test_each_row_reproduces_without_warnings_whatever_the_file_sets(cli, tmp_path):
    path = tmp_path / "fussy.yaml"
    path.write_text(
        "model: {layers: 6, hidden: 2048, heads: 16}\n"
        "cluster: {topology: dgx_h100_infiniband, gpus: 4}\n"
        "parallelism: {tp: 2, pp: 2, dp: 1, layers_per_stage: [4, 2], tp_overlap: true, sharding: hybrid,"
        " shard_size: 1, sequence_parallel: true}\n"
        "training: {seq_len: 1024, micro_batch: 4, recompute: full, recompute_layers: 1}\n"
        "communication: {prefetch: 2}\n"
    )
    searched = cli("search", path, "--top", 1, "--pin", "cp=1", "--json")
    found = searched.json
    rows = found["rows"] + list(found["best_of_kind"].values())
    assert not searched.err
    assert {(row["layout"]["tp"], row["layout"]["pp"]) for row in rows} != {(2, 2)}
    assert {row["layout"]["recompute"] for row in rows} == {"none"}
    for row in rows[-3:]:
        again = cli(path, "--json", *shlex.split(set_flags(row["set"])))
        assert not again.err
        assert again.json["step_time_s"] == pytest.approx(row["step_time_s"], rel=1e-9)
        assert again.json["memory"]["peak_bytes"] == row["peak_bytes"]
        assert again.json["layout"]["global_batch"] == 4


def test_the_best_of_each_kind_is_that_of_a_search_pinned_to_it():
    scenario = small({"training.global_batch": 16, "cluster.fabric.link.bandwidth": "800 Gb/s"})
    kinds = search(scenario, 1, pin={"cp": 1}).to_dict()["best_of_kind"]
    pins = {"data parallel": {"tp": 1, "pp": 1}, "tensor parallel": {"tp": [2, 4], "pp": 1}, "pipeline": {"pp": [2, 4]}}
    for kind, pin in pins.items():
        assert kinds[kind]["step_time_s"] == search(scenario, 1, pin=pin | {"cp": 1}).rows[0]["step_time_s"]


def test_pins_hold_and_a_searched_key_given_with_set_is_a_pin(cli):
    arguments = ["--pin", "pp=1,2", "--pin", "sharding=FSDP", "--set", "parallelism.tp=2", "--set", "cluster.gpus=8"]
    smaller = ["--set", "model=llama3-8b", "--set", "training.global_batch=8"]
    rows = cli("search", "llama70b_128xh100", *smaller, *arguments, "--pin", "cp=1", "--json").json
    assert {(row["layout"]["tp"], row["layout"]["sharding"]) for row in rows["rows"]} == {(2, "zero3")}
    assert {row["layout"]["pp"] for row in rows["rows"]} <= {1, 2}


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ({"pin": {"tpp": 2}}, "Did you mean 'tp'"),
        ({"pin": {"tp": 3}}, "multiple of 3 GPUs"),
        ({"pin": {"tp": 0}}, "than 0"),
        ({"pin": {"tp": []}}, "needs a value"),
        ({"pin": {"ep": 2}}, "no experts"),
        ({"pin": {"micro_batch": 3}}, "no layout on 4 GPUs"),
        ({"pin": {"schedule": "1fb1"}}, "Did you mean '1f1b'"),
        ({"pin": {"pp": 2, "virtual_stages": 9}}, "too many"),
        ({"top": 0}, "from 1 to 100"),
        ({"objective": "cheap"}, "Did you mean 'cheapest'"),
        ({"runs_on": "deepspeed"}, "megatron-lm"),
        ({"gpus": []}, "GPU counts"),
    ],
)
def test_a_mistake_is_named(wanted, words):
    with pytest.raises(InputError, match=words):
        search(small(), **wanted)


def test_when_nothing_fits_the_result_says_so():
    found = search(small(memory="2 GB"))
    assert not found.rows
    assert found.to_dict()["counts"]["memory"] == found.to_dict()["counts"]["layouts"]
    assert "No layout fits in memory" in repr(found)


def test_cheapest_weighs_gpu_counts_and_fastest_does_not():
    scenario, wanted = (
        small({"cost.usd_per_gpu_hour": 3, "training.global_batch": 8}),
        {"gpus": [1, 2, 4], "pin": {"cp": 1}},
    )
    fastest, cheapest = (search(scenario, 1, objective=name, **wanted) for name in ("fastest", "cheapest"))
    sizes = {size["gpus"]: size["row"]["step_time_s"] for size in fastest.to_dict()["best_of_size"]}
    assert fastest.rows[0]["gpus"] == 4
    assert cheapest.rows[0]["gpus"] == min(sizes, key=lambda gpus: gpus * sizes[gpus]) != 4
    row = cheapest.rows[0]
    assert row["usd_per_step"] == pytest.approx(3 * row["gpus"] * row["step_time_s"] / 3600)
    assert Run(cheapest.best).gpus == row["gpus"]


def test_ties_are_the_rows_within_three_per_cent_of_the_best():
    rows = search(small(), 60, pin={"cp": 1}).rows
    high_s = 1.03 * rows[0]["step_time_s"]
    assert [row["tied"] for row in rows] == [row["step_time_s"] <= high_s for row in rows]
    assert rows[1]["tied"] and not rows[-1]["tied"]


def test_a_measured_model_keeps_the_micro_batch_that_it_was_timed_at():
    timed = {"parameters": "1B", "layers": 8, "forward_time": "60 ms", "backward_time": "120 ms"}
    rows = search(small({"model": timed, "training.micro_batch": 2, "training.global_batch": 32})).rows
    assert {(row["layout"]["micro_batch"], row["layout"]["pp"]) for row in rows} == {(2, 1)}


def test_a_search_that_is_cut_short_says_what_it_may_have_missed(monkeypatch):
    best_s = search(small(), 1).rows[0]["step_time_s"]
    monkeypatch.setattr(layouts, "MAX_SIMULATIONS", 2)
    found = search(small())
    assert len(found.rows) == 2 and not found.to_dict()["complete"]
    assert min(found.to_dict()["unexamined_floor_s"], found.rows[0]["step_time_s"]) <= best_s
    assert "Stopped early" in repr(found)


def test_a_layout_that_fails_loses_no_other_and_ctrl_c_keeps_the_rows(monkeypatch):
    real, calls = layouts._simulate, itertools.count()

    def flaky(scenario):
        if (call := next(calls)) in (0, 3):
            raise KeyboardInterrupt if call else MemoryError
        return real(scenario)

    monkeypatch.setattr(layouts, "_simulate", flaky)
    with pytest.warns(UserWarning, match="Ctrl-C"):
        found = search(small())
    assert len(found.rows) == 2 and found.interrupted
    assert found.to_dict()["failures"] == ["MemoryError"]


def test_a_layout_over_a_limit_loses_no_other(monkeypatch):
    monkeypatch.setattr(step, "MAX_INSTRUCTIONS", 40)
    found = search(small(), top=20).to_dict()
    assert found["rows"] and "over the limit" in found["failures"][0]


def test_runs_on_keeps_to_what_the_framework_can_express():
    found = search(small(), 10, pin={"pp": 2}, runs_on="megatron").to_dict()
    assert found["counts"]["unrunnable"] > 0
    assert all(row["launch"]["megatron-lm"]["settings"] for row in found["rows"])
    assert {row["layout"]["schedule"] for row in found["rows"]} <= {"1f1b", "interleaved"}


def test_the_report_says_what_the_settings_need_besides():
    assert "export CUDA_DEVICE_MAX_CONNECTIONS=1" in repr(
        search(small(), 1, pin={"tp": 2, "pp": 2}, runs_on="megatron")
    )


def test_the_result_is_a_table_and_its_best_a_scenario():
    found = search(small({"name": "[bold]mine"}), 3)
    assert list(found.table["step_time_s"]) == sorted(found.table["step_time_s"])
    assert {"tp", "sharding", "headroom_bytes", "bubble_s", "set"} <= set(found.table)
    assert simulate(found.best).step_time_s == pytest.approx(found.rows[0]["step_time_s"])
    assert repr(found).startswith("[bold]mine\nFastest: ")
