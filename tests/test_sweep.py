import csv
import json
import shlex
from datetime import timedelta

import numpy as np
import pytest
from ideal import BANDWIDTH, INSTANT, ideal_scenario

from simulator import InputError, InputWarning, load_scenario, search, simulate, sweep
from simulator.report.words import set_flags

pytestmark = pytest.mark.filterwarnings("error::simulator.InputWarning")

HEADLINE = "llama70b_128xh100"
SMALL = {"model": "llama3-8b", "cluster.gpus": 8, "training.global_batch": 32}


def step_s(gpus, batch):
    """Micro-batches of 180 ms, then a ring all-reduce of 4.8 GB."""
    return batch / gpus * 0.18 + 2 * (gpus - 1) / gpus * 4.8e9 / BANDWIDTH


@pytest.mark.parametrize("weak", [False, True])
def test_speedup_efficiency_and_loss_equal_their_closed_forms(weak):
    scenario = ideal_scenario(2, {"training.global_batch": 16, "training.overlap": False, "parallelism.dp": 2})
    for row in sweep(scenario, [1, 2, 8, 16], weak=weak).rows:
        gpus, batch = row["gpus"], 8 * row["gpus"] if weak else 16
        efficiency = 0.18 * batch / gpus / step_s(gpus, batch)
        assert row["step_time_s"] == pytest.approx(step_s(gpus, batch), rel=1e-3)
        assert (row["speedup"], row["efficiency"]) == pytest.approx((efficiency * gpus, efficiency), rel=1e-3)
        assert row["loss"] == pytest.approx(dict.fromkeys(row["loss"], 0) | {"dp": 1 - efficiency}, abs=1e-3)


def test_a_pipeline_loses_to_its_bubble_and_a_fixed_update_to_the_batch_limit():
    changes = {"training.global_batch": 16, "cluster.fabric.link": INSTANT}
    piped = sweep(ideal_scenario(4, changes | {"parallelism.pp": 4, "model.boundary": "1 MB"}), [4, 16]).rows[1]
    assert piped["loss"]["bubble"] == pytest.approx(1 - (19 / 16) / (7 / 4), abs=1e-3)
    updated = sweep(ideal_scenario(1, changes | {"model.optimizer_time": "180 ms"}), [1, 16]).rows[1]
    assert updated["loss"]["batch_limit"] == pytest.approx(1 - 17 / 32, abs=1e-3)


def test_points_that_do_not_fit_or_run_out_of_batch_are_kept_and_are_no_baseline(cli):
    data = cli("sweep", HEADLINE, "--gpus", "8,128,1024,256", "--json").json
    unfit, baseline, too_many, last = data["rows"]
    assert data["baseline"] == {"gpus": 128} and baseline["speedup"] == 1 and last["speedup"] > 1.5
    assert not unfit["fits"] and "error" not in unfit
    assert "has run out" in too_many["error"] and too_many["step_time_s"] is None and not too_many["fits"]
    text = cli("sweep", HEADLINE, "--gpus", "8,128,1024").out
    assert "does not fit" in text and "has run out" in text


def test_a_row_reproduces_with_its_set(cli):
    arguments = [HEADLINE, "--set", "parallelism.dp=128", "--json"]
    row = cli("sweep", *arguments, "--gpus", "64", "--weak", "--vary", "parallelism.tp=2").json["rows"][0]
    again = cli(*arguments, *shlex.split(set_flags(row["set"]))).json
    assert (again["step_time_s"], again["layout"]["global_batch"]) == (row["step_time_s"], 256)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--gpus", "1,024"], "Write 1024"),
        (["--gpus", "512,1,024,2,048"], "Write 1024"),
        (["--gpus", "16,384"], "Write 16384, or '16, 384'"),
        (["--vary", "training.global_batch=512,8,192"], "Write 8192"),
        (["--gpus", "8,0"], "than 0"),
        (["--gpus", "8,many"], "gpus"),
        (["--gpus", ""], "one or more"),
        (["--gpus", "8", "--vary", "cluster.gpus=16"], "Keep one"),
        (["--vary", "training.precison=bf16"], "Did you mean 'precision'"),
        (["--vary", "training.precision=bf16,bf17"], "bf17"),
        (["--vary", "cluster.fabric.shape=[4,4"], "no list of values"),
        (["--vary", "communication.bucket_size=25,50"], "needs a unit"),
        (["--vary", "training.precision"], "KEY=VALUE"),
        (["--deadline", "90"], "such as '90 days'"),
        (["--deadline", "90d", "--set", "training.tokens=null"], "length of the run"),
        (["--pin", "tp=8"], "--best-layout"),
        (["--jobs", "2", "--scheduler", "tcp://127.0.0.1:1"], "cannot be combined"),
        (["--plot", "curve.pgn"], "image suffix"),
        (["--report", "missing/report.html"], "does not exist"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, monkeypatch, tmp_path, arguments, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("simulator.studies.parallel.Workers.each_finished", lambda *_: pytest.fail("work began"))
    finished = cli("sweep", HEADLINE, *arguments)
    assert (finished.code, finished.out) == (2, "") and words in finished.err


def test_too_many_points_are_refused():
    with pytest.raises(InputError, match="over the limit"):
        sweep(HEADLINE, range(1, 200), {"simulation.seed": range(10**12)})


def test_varied_values_may_have_units_or_be_lists(cli):
    link = "cluster.fabric.link={bandwidth: 100 Gb/s},{bandwidth: 12.5 GB/s},{bandwidth: 10 Gb/s}"
    rows = cli("sweep", HEADLINE, "--gpus", "64,512", "--vary", link, "--json").json["rows"]
    assert rows[0]["step_time_s"] == rows[2]["step_time_s"] < rows[4]["step_time_s"]
    torus = ["--set", "cluster.fabric.kind=torus", "--set", "cluster.gpus=null"]
    rows = cli("sweep", HEADLINE, *torus, "--vary", "cluster.fabric.shape=[2,4],[4, 4]", "--json").json["rows"]
    assert [(row["cluster.fabric.shape"], row["gpus"], row["fits"]) for row in rows] == [
        ([2, 4], 64, True),
        ([4, 4], 128, True),
    ]


def test_numpy_values_give_plain_json_and_repeats_run_once():
    result = sweep(ideal_scenario(2), np.array([2, 4, 2]), {"what_if.nic": np.array([1.0, 2.0])})
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["rows"]) == 4


def test_a_torus_of_fixed_shape_keeps_it_at_its_own_size_and_grows_at_others():
    fabric = {"kind": "torus", "link": {"bandwidth": "10 GB/s"}}
    scenario = ideal_scenario(None, {"cluster.fabric": fabric | {"shape": [2, 8]}, "training.global_batch": 64})
    rows = sweep(scenario, [4, 16, 64]).rows
    square = simulate(scenario.set({"cluster.fabric": fabric | {"shape": [8, 8]}}))
    assert rows[1]["step_time_s"] == simulate(scenario).step_time_s
    assert rows[2]["step_time_s"] == square.step_time_s and rows[0]["fits"]


def test_only_keys_with_no_effect_at_any_point_draw_a_warning():
    thin = load_scenario(HEADLINE, {"cluster.fabric.oversubscription": 8})
    sweep(thin, [128, 512])
    sweep(HEADLINE, [128, 512], {"cluster.fabric.oversubscription": [1, 8]})
    for scenario, varied in ((thin, {}), (HEADLINE, {"cluster.fabric.oversubscription": [1, 8]})):
        with pytest.warns(InputWarning, match="oversubscription has no effect: every node") as caught:
            sweep(scenario, [64, 128], varied)
        assert len(caught) == 1
    with pytest.warns(InputWarning, match="seed has no effect at any point"):
        sweep(HEADLINE, vary={"simulation.seed": [0, 1]})


def test_the_best_layout_at_each_size_is_the_one_that_a_search_finds():
    scenario, pin = load_scenario(HEADLINE, SMALL), {"cp": 1, "pp": 1}
    rows = sweep(scenario, [1, 8, 64], best_layout=True, pin=pin).rows
    assert "fits in memory" in rows[0]["error"]
    assert rows[2]["layout"]["tp"] > 1  # a batch of 32 has run out
    for row in rows[1:]:
        assert row["step_time_s"] == search(scenario, 1, pin=pin, gpus=row["gpus"]).rows[0]["step_time_s"]
        assert simulate(scenario.set(row["set"])).step_time_s == row["step_time_s"]
    varied = sweep(scenario, vary={"parallelism.tp": [2, 8]}, best_layout=True, pin=pin).rows
    assert [row["layout"]["tp"] for row in varied] == [2, 8]


@pytest.mark.parametrize(("weak", "sizes"), [(False, [1, 2, 3, 4, 6, 8, 12, 16, 24, 48]), (True, range(1, 49))])
@pytest.mark.parametrize("deadline_s", [190, 400, 2000])
def test_a_deadline_finds_the_fewest_gpus_that_trying_every_size_does(weak, sizes, deadline_s):
    changes = {
        "training": {"global_batch": 48, "samples": 9600, "overlap": False},
        "reliability.node_mtbf": "1e9 years",
    }

    def time_s(gpus):
        batch = 12 * gpus if weak else 48
        return -(-9600 // batch) * step_s(gpus, batch)

    result = sweep(ideal_scenario(4, changes), weak=weak, deadline=timedelta(seconds=deadline_s))
    assert result.fewest_gpus == next((gpus for gpus in sizes if time_s(gpus) <= deadline_s), None)
    assert ("No point finishes" in repr(result)) == (result.fewest_gpus is None)


def test_a_batch_too_small_for_the_deadline_gets_the_answer_of_weak_scaling():
    training = {"global_batch": 4, "samples": 9600, "overlap": False}
    scenario = ideal_scenario(1, {"training": training, "reliability.node_mtbf": "1e9 years"})
    fewest = next(n for n in range(1, 99) if -(-9600 // (4 * n)) * step_s(n, 4 * n) <= 200)
    result = sweep(scenario, deadline="200 s")
    larger = result.to_dict()["deadline"]["with_more_batch"]
    assert result.fewest_gpus is None and (larger["gpus"], larger["global_batch"]) == (fewest, 4 * fewest)
    assert f"if the global batch grows to {4 * fewest}" in " ".join(repr(result).split())


def test_the_report_says_where_more_gpus_stop_paying():
    sizes = [1, 2, 4, 8, 16, 32]
    result = sweep(ideal_scenario(1, {"training.global_batch": 32, "training.overlap": False}), sizes)
    last = max(gpus for gpus in sizes if step_s(1, 32) / step_s(gpus, 32) / gpus >= 0.8)
    assert result.to_dict()["efficient"] == [{"least": 0.8, "up_to_gpus": last, "falls_at_gpus": 2 * last}]
    assert f"up to {last} GPUs" in repr(result) and "'DP'" in repr(result)


def test_seeds_are_summed_up_for_each_other_setting():
    fabric = {"nodes_per_leaf": 2, "oversubscription": 4}
    scenario = load_scenario(HEADLINE, {f"cluster.fabric.{key}": value for key, value in fabric.items()})
    result = sweep(scenario, vary={"cluster.placement": ["packed", "random"], "simulation.seed": range(3)})
    packed, random = result.to_dict()["over_seeds"]
    assert packed["seeds"] == 3 and packed["least_s"] == packed["most_s"]
    times_s = sorted(row["step_time_s"] for row in result.rows[3:])
    assert [random[key] for key in ("least_s", "median_s", "most_s")] == times_s and times_s[0] < times_s[2]


@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_a_varied_file_is_an_input(cli, tmp_path, command):
    own = tmp_path / "own.yaml"
    own.write_text("node: {accelerator: h100-sxm, gpus: 8}\n")
    finished = cli(command, HEADLINE, "--vary", f"cluster.topology={own},dgx_h100_roce", "--csv", own)
    assert finished.code == 2 and "is an input" in finished.err and own.read_text().startswith("node")


def test_a_deadline_with_the_best_layout_goes_past_the_end_of_the_batch():
    scenario = load_scenario(HEADLINE, SMALL | {"training.global_batch": 8, "training.tokens": 1e9})
    wanted = {"best_layout": True, "pin": {"cp": 1, "pp": 1, "sharding": "zero1"}, "jobs": 1}
    times_s = {row["gpus"]: row["expected_time_s"] for row in sweep(scenario, [8, 16, 32], **wanted).rows}
    assert times_s[32] < times_s[16] < times_s[8]
    assert sweep(scenario, deadline=timedelta(seconds=1.01 * times_s[32]), **wanted).fewest_gpus == 32


def test_a_deadline_among_given_counts_passes_over_those_that_do_not_fit():
    result = sweep(HEADLINE, [8, 64, 128], deadline="1000 years")
    assert result.fewest_gpus == 64
    assert list(result.table["meets_deadline"]) == [False, True, True]


def test_files_hold_the_rows_and_their_costs(cli, tmp_path):
    paths = {option: tmp_path / f"out.{end}" for option, end in (("csv", "csv"), ("plot", "png"), ("report", "html"))}
    outputs = [word for option, path in paths.items() for word in (f"--{option}", path)]
    prices = ["--set", "cost.usd_per_gpu_hour=2", "--set", "name=<b>mine"]
    rows = cli("sweep", HEADLINE, "--gpus", "64,128,1024", *prices, *outputs, "--json").json["rows"]
    written = list(csv.DictReader(paths["csv"].read_text().splitlines()))
    assert float(written[1]["usd_per_step"]) == pytest.approx(2 * 128 * rows[1]["step_time_s"] / 3600)
    assert float(written[1]["loss_dp"]) == rows[1]["loss"]["dp"] and "run out" in written[2]["error"]
    assert paths["plot"].read_bytes().startswith(b"\x89PNG")
    assert "&lt;b&gt;mine" in paths["report"].read_text()


def test_a_heat_map_has_a_cell_for_each_point():
    result = sweep(ideal_scenario(2, {"training.global_batch": 8}), [2, 4, 8], {"what_if.nic": [1, 2]})
    cells = result.plot_heat_map("speedup").collections[0].get_array()
    assert cells.ravel().tolist() == list(result.table["speedup"])


def test_throughput_is_compared_in_tokens_where_samples_differ_in_length():
    short, long = sweep(HEADLINE, vary={"training.seq_len": [4096, 8192]}).rows
    assert long["speedup"] == pytest.approx(2 * short["step_time_s"] / long["step_time_s"])
    assert sum(long["loss"].values()) == pytest.approx(1 - long["efficiency"])


def test_series_with_long_names_that_read_alike_each_keep_their_curve_and_the_axis_names_the_baseline():
    names = [f"{'x' * 30}{middle}{'y' * 30}" for middle in "ab"]
    with pytest.warns(InputWarning, match="no effect"):
        ax = sweep(HEADLINE, gpus=[64, 128], vary={"name": names}).plot_speedup()
    assert len(ax.lines) == 3 and ax.get_ylabel().startswith("speedup against 64 GPUs\n(xxx")


@pytest.mark.parametrize("command", ["sweep", "compare"])
def test_a_file_that_a_varied_file_names_is_not_overwritten(cli, tmp_path, command):
    graph, topology = tmp_path / "wiring.graphml", tmp_path / "ours.yaml"
    graph.write_text("kept")
    topology.write_text("graph: wiring.graphml\nnode: {accelerator: h100-sxm}\n")
    finished = cli(command, HEADLINE, "--vary", f"cluster.topology={topology},dgx_h100_roce", "--csv", graph)
    assert (finished.code, graph.read_text()) == (2, "kept") and "is an input" in finished.err


def test_each_of_a_few_series_is_told_how_far_it_scales_against_the_one_baseline():
    links = {"cluster.fabric.link": ["infiniband-ndr", "ethernet-25g"]}
    report = " ".join(str(sweep(HEADLINE, gpus=[64, 128], vary=links)).split())
    assert "up to 128 GPUs with link infiniband-ndr; at no size with link ethernet-25g." in report
    assert "every series against the smallest point that fits: 64 GPUs, link infiniband-ndr." in report
