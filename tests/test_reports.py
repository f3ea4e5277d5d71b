"""What the terminal reports say, and that every command keeps the same manners."""

import csv

import pytest
from ideal import ideal_scenario

from simulator import compare, load_scenario, search, simulate

HEADLINE = "llama70b_128xh100"
PIPED = "llama70b_tp8_pp4_128xh100"
SMALL = ("--set", "model=llama3-8b", "--set", "cluster.gpus=8", "--set", "training.global_batch=8")
COMMANDS = {
    "run": (PIPED, "--links"),
    "sweep": ("sweep", HEADLINE, "--gpus", "8,128,256,1024"),
    "search": ("search", HEADLINE, *SMALL, "--pin", "cp=1", "--pin", "pp=1", "--top", "2"),
    "compare": ("compare", HEADLINE, "--vary", "cluster.topology=dgx_h100_infiniband,dgx_b200_infiniband"),
    "collective": ("collective", "dgx_h100_infiniband", "--gpus", "16"),
    "topology": ("topology", "dgx_h100_infiniband", "--gpus", "512"),
    "validate": ("validate", "--source", "aws-p5-efa"),
    "list": ("list",),
}


def said(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("arguments", COMMANDS.values(), ids=COMMANDS)
def test_every_report_fits_80_columns_with_no_figure_cut(cli, monkeypatch, arguments):
    monkeypatch.setenv("COLUMNS", "80")
    finished = cli(*arguments)
    assert finished.code == 0 and max(map(len, finished.out.splitlines())) <= 80
    assert "\N{HORIZONTAL ELLIPSIS}" not in finished.out


@pytest.mark.parametrize("command", ["sweep", "search", "compare", "collective", "validate"])
def test_a_csv_has_the_rows_of_the_json_and_no_range_in_one_cell(cli, tmp_path, command):
    rows = cli(*COMMANDS[command], "--csv", tmp_path / "rows.csv", "--json").json["rows"]
    written = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert len(written) == len(rows)
    if "step_time_range_s" in rows[0]:
        assert [float(written[0][f"step_time_range_{end}_s"]) for end in ("low", "high")] == [
            *rows[0]["step_time_range_s"]
        ]


@pytest.mark.parametrize("command", ["run", "sweep", "collective", "topology", "validate", "calibrate"])
def test_a_bad_image_name_is_refused_before_the_input_is_read(cli, command):
    finished = cli(command, "no_such_input", "--plot", "figure.pgn")
    assert finished.code == 2 and "image suffix" in finished.err


def test_a_mistyped_command_is_named_unless_it_is_a_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Did you mean `simulate sweep`?" in cli("swep", HEADLINE).err
    (tmp_path / "swep").write_text("model: gpt2\ncluster: {topology: dgx_h100_infiniband}\n")
    assert cli("swep", "--json").json["gpus"] == 8


def test_a_name_that_states_the_cluster_is_followed_by_what_was_changed():
    changed = load_scenario(HEADLINE, {"cluster.gpus": 256, "model": "llama3-8b"})
    assert simulate(changed).to_dict()["name"] == "Llama 3 70B on 128 H100 (now llama3-8b, 256 GPUs)"
    assert simulate(changed.set({"name": "Mine"})).to_dict()["name"] == "Mine"
    assert simulate(load_scenario(HEADLINE, {"training.seq_len": 4096})).to_dict()["name"].endswith("H100")


def test_a_long_run_says_how_many_gpus_would_take_90_days():
    # 4 GPUs take 360.4 days for a sample each every 180 ms, over a network that costs nothing.
    changes = {"training.samples": 692e6, "training.global_batch": 4000, "reliability.node_mtbf": "1e9 years"}
    assert "90 days would take 17 GPUs" in said(simulate(ideal_scenario(4, changes)))
    assert simulate(ideal_scenario(4, changes | {"training.samples": 1e6})).to_dict()["sooner"] is None


def test_a_pipeline_shows_each_stage_and_blames_a_large_bubble():
    chunked = {"parallelism.schedule": "interleaved", "parallelism.virtual_stages": 2}
    split = chunked | {"parallelism.layers_per_stage": [8, 10, 10, 10, 10, 11, 11, 10]}
    result = simulate(load_scenario(PIPED, split))
    assert "80 over 4 stages: 18 on stage 0, 21 on 1-2, 20 on 3; 2 chunks a stage" in said(result)
    assert "limited most by compute" in said(result)
    assert "Its pipeline is idle for 7" in said(simulate(load_scenario(PIPED, {"training.global_batch": 4})))


def test_the_bytes_that_a_gpu_sends_are_those_of_a_ring():
    scenario = ideal_scenario(4)
    ring_bytes = 2 * 3 / 4 * 4.8e9
    assert simulate(scenario).link_study.to_dict()["links"]["sent_per_gpu_bytes"]["nic"]["dp"] == pytest.approx(
        ring_bytes
    )
    rows = compare(scenario, vary={"cluster.gpus": [2, 4]}).rows
    assert [row["sent_per_gpu_bytes"]["nic"] for row in rows] == pytest.approx([4.8e9, ring_bytes])


def test_options_that_are_level_have_no_winner_and_networks_come_with_their_caveat():
    report = said(compare(HEADLINE, vary={"cluster.fabric.nodes_per_leaf": [16, 32]}))
    assert "Fastest: all are level." in report and "PFC" in report
    assert "PFC" not in said(compare(HEADLINE, vary={"training.precision": ["bf16", "fp8"]}))


def test_a_search_gives_settings_that_the_framework_can_run_even_if_the_best_is_not_among_them():
    scenario = load_scenario(HEADLINE, {"model": "llama3-8b", "cluster.gpus": 8, "training.global_batch": 8})
    found = search(
        scenario, 2, pin={"tp": 2, "cp": 1, "pp": 4, "virtual_stages": 1, "schedule": ["zero-bubble", "gpipe"]}
    )
    assert found.rows[0]["layout"]["schedule"] == "zero-bubble"
    assert "Cannot express the best" in said(found) and "pipeline_parallel_degree = 4" in said(found)


@pytest.mark.parametrize(
    ("topology", "words"), [("trainium", "for want of their own fit"), ("dgx_h100_roce", "their fitted")]
)
def test_a_device_without_fitted_kernels_says_whose_it_takes(topology, words):
    assumed = simulate(load_scenario(HEADLINE, {"cluster.topology": topology})).to_dict()["assumptions"]
    assert any(sentence.startswith("Kernels") and words in sentence for sentence in assumed)


def test_a_job_that_barely_fits_is_called_tight():
    peak_bytes = simulate(HEADLINE).to_dict()["memory"]["peak_bytes"]
    for spare, tight in ((1.01, True), (1.1, False), (0.99, False)):
        scenario = load_scenario(HEADLINE, {"cluster.node.accelerator.memory": f"{round(spare * peak_bytes)} B"})
        assert ("a tight fit" in said(simulate(scenario))) == tight


def test_a_narrow_terminal_drops_columns_before_it_breaks_a_name(cli, monkeypatch):
    arguments = ("sweep", HEADLINE, "--vary", "cluster.topology=dgx_h100_infiniband,rtx4090_pcie")
    monkeypatch.setenv("COLUMNS", "100")
    assert "tokens/s" in cli(*arguments).out
    monkeypatch.setenv("COLUMNS", "80")
    narrow = cli(*arguments).out
    assert "\ndgx_h100_infiniband " in narrow and "tokens/s" not in narrow and "speedup" in narrow


def test_slow_nics_under_one_switch_are_not_excused():
    report = said(simulate(ideal_scenario(4, {"training.overlap": False})))
    assert "Doubling the NICs saves" in report and "not your bottleneck" not in report


def test_a_comparison_takes_more_tables_before_it_breaks_a_name(cli, monkeypatch):
    names = ("dgx_h100_infiniband", "dgx_b200_infiniband", "dgx_a100_infiniband")
    arguments = ("compare", HEADLINE, "--vary", f"cluster.topology={','.join(names)}", "--budget", "5M")
    for columns, tables in ((80, 2), (100, 1)):
        monkeypatch.setenv("COLUMNS", str(columns))
        lines = cli(*arguments).out.splitlines()
        headers = [
            lines[index - 1] for index, line in enumerate(lines) if line.startswith("\N{BOX DRAWINGS LIGHT HORIZONTAL}")
        ]
        assert (len(headers), tuple(" ".join(headers).split())) == (tables, names)


def test_a_price_that_turns_the_winner_is_given_only_where_devices_or_prices_differ():
    assert "loses above" in said(compare(HEADLINE, vary={"cluster.node.accelerator": ["h100-sxm", "h200-sxm"]}))
    alike = said(compare(HEADLINE, vary={"training.overlap": [True, False]}))
    assert "Fastest: overlap true, " in alike and "loses above" not in alike and "breaks even" not in alike


def test_an_example_price_is_marked_beside_one_of_ones_own():
    scenario = load_scenario(HEADLINE, {"cost.usd_per_gpu_hour": 2})
    assert "in write-off and power (example prices)" in said(simulate(scenario))
    assert "are examples" in said(compare(scenario, vary={"cluster.gpus": [64, 128]}))
    assert "example" not in said(simulate(scenario.set({"cost.usd_per_gpu": 30_000})))


def test_the_time_that_is_paid_for_is_given_beside_the_undisturbed_one():
    result = simulate(load_scenario(HEADLINE, {"cost.usd_per_gpu_hour": 2, "reliability.start": "2030-01-01"}))
    run = result.to_dict()
    assert run["cost"]["usd"] == pytest.approx(2 * 128 * run["expected_time_s"] / 3600)
    assert run["expected_time_range_s"][0] < run["training_time_s"] < run["expected_time_s"]
    assert "to train, failures included" in said(result) and "90th percentile 203" in said(result)
    unfailing = said(simulate(result.scenario.set({"reliability.failures_per_1000_node_days": 0})))
    assert "failures" not in unfailing and "Finish 203" in unfailing


def test_overlap_is_no_weighty_assumption_where_the_gpus_wait_for_data():
    assert "Traffic overlaps" not in said(simulate("llama13b_finetune_4xa100"))
