"""Prices, parts and power by arithmetic, and comparisons by running them again at the prices that they name."""

import csv

import pytest
from ideal import INSTANT, ideal_scenario

from simulator import InputError, compare, load_scenario
from simulator.catalog.tables import table
from simulator.run.run import Run
from simulator.scenario.planning import read_dollars
from simulator.studies.cost import cost

HEADLINE = "llama70b_128xh100"
DEVICES = {"cluster.node.accelerator": ["h100-sxm", "b200"]}


def hundred_hours(prices, **changes):
    """Eight nodes of one GPU under one switch. A step takes 0.18 s, for 8 samples of 1,000 tokens."""
    run = {"training.steps": 2_000_000, "training.seq_len": 1000, "reliability.failures_per_1000_node_days": 0}
    return cost(Run(ideal_scenario(8, {"cluster.fabric.link": INSTANT, "cost": prices} | run | changes)))


def test_rent_is_gpus_times_hours_times_price():
    found = hundred_hours({"usd_per_gpu_hour": "$2.50", "spare_gpus": 2})
    assert (found["gpu_hours_useful"], found["gpu_hours_billed"]) == pytest.approx((800, 1000))
    assert (found["usd"], found["usd_per_step"]) == pytest.approx((2500, 2500 / 2e6))
    assert found["usd_per_million_tokens"] == pytest.approx(2500 / 16_000)
    assert found["example_prices"] is None


def test_owning_is_the_purchase_written_off_and_the_electricity():
    parts = {"usd_per_gpu": "30k", "usd_per_switch": 20_000, "usd_per_optic": 250, "lifetime": "10000 h"}
    power = {"node_power": "1 kW", "switch_power": "840 W", "optic_power": "10 W", "pue": 1.5, "usd_per_kwh": 0.2}
    found = hundred_hours(parts | power | {"utilization": "50%"})
    purchase = 8 * 30_000 + 20_000 + 16 * 250
    assert (found["basis"], found["owned"]["purchase_usd"]) == ("owned", purchase)
    assert (found["power"]["total_kw"], found["energy_mwh"]) == pytest.approx((13.5, 1.35))
    assert found["usd"] == pytest.approx(purchase * 100 / 5000 + 1350 * 0.2)


def test_time_lost_to_checkpoints_is_billed_but_not_useful():
    found = hundred_hours(
        {}, reliability={"failures_per_1000_node_days": 0, "checkpoint_interval": "10 h", "checkpoint_time": "1 h"}
    )
    assert (found["gpu_hours_useful"], found["gpu_hours_billed"]) == pytest.approx((800, 8 * 109))


@pytest.mark.parametrize(("ratio", "spines"), [(1, 16), (2, 8), (4, 4)])
def test_parts_are_those_of_a_superpod(ratio, spines):
    """1,024 GPUs have 32 leaves and, at full bisection, 16 spines."""
    changes = {"cluster.gpus": 1024, "training.global_batch": 1024, "cluster.fabric.oversubscription": ratio}
    found = cost(Run(load_scenario(HEADLINE, changes)))
    assert (found["switches"], found["optics"]) == (32 + spines, 2 * (1024 + 1024 // ratio))
    assert found["power"]["node_kw"] == pytest.approx(10.2)


def test_broken_parts_were_bought_all_the_same():
    scenario = load_scenario(HEADLINE, {"cluster.gpus": 512})
    broken = scenario.set({"faults": {"failed_switches": ["spine0"], "degraded_switches": {"leaf1": 0.5}}})
    assert cost(Run(broken))["owned"]["purchase_parts_usd"] == cost(Run(scenario))["owned"]["purchase_parts_usd"]


def test_mixed_devices_have_their_own_prices():
    prices = table("prices")["device"]
    found = hundred_hours({}, faults={"mixed_devices": {"0-1": "b200"}})
    expected = 2 * prices["b200"]["usd_per_gpu_hour"] + 6 * prices["h100-sxm"]["usd_per_gpu_hour"]
    assert found["usd_per_hour"] == pytest.approx(expected) and found["example_prices"]


def test_no_price_is_made_up_for_an_unknown_device():
    device = {"bf16": "100 TFLOP/s", "memory": "80 GB", "memory_bandwidth": "1 TB/s"}
    found = hundred_hours({}, **{"cluster.node.accelerator": device})
    assert (found["usd"], found["owned"]["usd"], found["energy_mwh"]) == (None, None, None)
    assert found["gpu_hours_billed"] == pytest.approx(800)


def test_every_priced_device_is_in_the_catalog():
    assert set(table("prices")["device"]) <= set(table("accelerators"))


@pytest.mark.parametrize("written", ["2,95", "-1", "nan", "inf", "1e99", "3 EUR", "", "$", True])
def test_an_unclear_amount_is_refused(written):
    with pytest.raises(InputError, match="no amount of dollars"):
        read_dollars(written)


def test_llama_2_70b_takes_the_published_gpu_hours():
    """The paper gives the batch, length and hours but no layout. This is the one assumed in docs/planning.md."""
    scenario = {
        "model": "llama2-70b",
        "cluster": {"topology": "dgx_a100_infiniband", "gpus": 2048},
        "parallelism": {"tp": 8, "pp": 4, "sharding": "zero1", "sequence_parallel": True},
        "training": {"seq_len": 4096, "global_batch": 1024, "framework": "megatron-lm", "tokens": 2e12},
    }
    run = Run(load_scenario(scenario))
    assert run.memory.fits
    assert cost(run)["gpu_hours_billed"] == pytest.approx(1_720_320, rel=0.15)


@pytest.mark.parametrize(("basis", "price"), [("rental", "usd_per_gpu_hour"), ("owned", "usd_per_gpu")])
def test_the_winner_changes_at_the_price_named(basis, price):
    first = compare(HEADLINE, vary=DEVICES)
    rows, cheapest = {row["name"]: row for row in first.to_dict()["rows"]}, first.to_dict()["cheapest"][basis]
    for name, rival in (DEVICES["cluster.node.accelerator"], DEVICES["cluster.node.accelerator"][::-1]):
        for factor, winner in ((0.99, name), (1.01, rival)):
            changes = {"name": name, f"cost.{price}": factor * rows[name][f"break_even_{price}"]}
            again = compare(first.scenarios[name].set(changes), first.scenarios[rival].set({"name": rival}))
            assert again.to_dict()["cheapest"][basis]["name"] == winner
    assert cheapest["name"] == min(rows, key=lambda name: rows[name][f"{basis}_usd_per_million_tokens"])


@pytest.mark.parametrize(("speed", "winner"), [(1, "pp 4"), (20, "pp 1")])
def test_two_layouts_cross_where_the_gradients_take_as_long_as_the_bubble(speed, winner):
    changes = {"training.overlap": False, "training.global_batch": 4, "model.boundary": "1 B", "what_if.nic": speed}
    result = compare(ideal_scenario(4, changes), vary={"parallelism.pp": [1, 4]})
    ring_s, bubble_s = 2 * 3 / 4 * 4.8e9 / 10e9, 3 * 0.18 / 4
    crossover = result.to_dict()["crossover"]
    assert result.to_dict()["fastest"]["name"] == winner
    assert crossover["set"] == {"what_if.nic": pytest.approx(ring_s / bubble_s, rel=0.025)}
    assert crossover["nic_bytes_per_s"] == pytest.approx(10e9 * ring_s / bubble_s, rel=0.025)
    assert "They cross with links between nodes" in str(result)


def test_layouts_that_never_cross_say_so_and_other_options_have_no_crossover():
    scenario = ideal_scenario(4, {"training.global_batch": 4, "model.boundary": "1 B", "what_if.nic": 1000})
    assert compare(scenario, vary={"parallelism.pp": [1, 4]}).to_dict()["crossover"]["factor"] is None
    assert compare(ideal_scenario(4), vary={"training.overlap": [True, False]}).to_dict()["crossover"] is None


def test_a_layout_that_wins_by_its_goodput_alone_has_no_crossover():
    scenario = ideal_scenario(4, {"training.overlap": False, "training.global_batch": 4})
    failing = {"parallelism.pp": 4, "model.boundary": "1 B", "communication": None, "reliability.node_mtbf": "20 min"}
    data = compare(scenario.set({"name": "steady"}), scenario.set(failing)).to_dict()
    assert data["fastest"]["name"] == "steady" and data["rows"][0]["step_time_s"] > data["rows"][1]["step_time_s"]
    assert data["crossover"] is None


def test_a_key_draws_a_warning_only_if_no_option_needs_it(cli):
    one_leaf = ["compare", "llama70b_128xh100", "--vary"]
    assert "oversubscription has no effect" in cli(*one_leaf, "cluster.fabric.oversubscription=1,4").err
    assert not cli(*one_leaf, "cluster.gpus=128,512", "--set", "cluster.fabric.oversubscription=4").err


def test_a_row_is_what_the_scenario_gives_alone(cli, tmp_path):
    out = tmp_path / "rows.csv"
    found = cli("compare", HEADLINE, "--vary", "cluster.gpus=64,128", "--budget", "1M", "--csv", out, "--json").json
    alone, row = cli(HEADLINE, "--json").json, found["rows"][1]
    assert (row["step_time_s"], row["rental_usd"]) == (alone["step_time_s"], alone["cost"]["usd"])
    assert row["rental_tokens_in_budget"] == pytest.approx(15e12 * 1e6 / alone["cost"]["usd"], rel=1e-4)
    assert found["fastest"]["name"] == "gpus 128"
    assert [line["name"] for line in csv.DictReader(out.read_text("utf-8-sig").splitlines())] == ["gpus 64", "gpus 128"]


def test_what_cannot_run_or_does_not_fit_wins_nothing_and_loses_no_other_row():
    result = compare(HEADLINE, vary={"cluster.gpus": [8, 100, 128]})
    found, report = result.to_dict(), " ".join(repr(result).split())
    assert [row["fits"] for row in found["rows"]] == [False, False, True]
    assert found["cheapest"] == {"rental": None, "owned": None}
    assert "Only gpus 128 fits" in report and "gpus 100 cannot run" in report and "not a multiple" in report


def test_best_searches_each_options_layout():
    scenario = {"model": "llama3-8b", "cluster": {"topology": "dgx_h100_infiniband"}, "training": {"global_batch": 4}}
    options = {"vary": {"cluster.gpus": [2, 4]}, "progress": False}
    assert not compare(scenario, **options).table["fits"].any()
    assert compare(scenario, best_layout=True, jobs=1, **options).table["fits"].iloc[1]


def test_best_layout_keeps_a_varied_degree_and_stops_at_ctrl_c(cli, monkeypatch):
    small = ["--set", "model=llama3-8b", "--set", "cluster.gpus=8", "--set", "training.global_batch=8"]
    arguments = ["compare", HEADLINE, *small, "--vary", "parallelism.tp=2,8", "--best-layout", "--pin", "pp=1"]
    rows = cli(*arguments, "--jobs", "1", "--json").json["rows"]
    assert [(row["layout"]["tp"], row["layout"]["pp"]) for row in rows] == [(2, 1), (8, 1)]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("simulator.studies.search.layouts.LayoutSearch.run", interrupt)
    assert cli(*arguments, "--jobs", "1")[:2] == (130, "")


def test_names_stay_apart_and_stay_text():
    named = load_scenario(HEADLINE, {"name": "[red]x\x1b[0m"})
    report = repr(compare([named, named]))
    assert "[red]x" in report and "(2)" in report and "\x1b" not in report


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "two options or more"),
        (("--vary", "cluster.gpu=1,2"), "Did you mean"),
        ((HEADLINE, "--budget", "lots"), "budget"),
    ],
)
def test_a_bad_comparison_is_a_message(cli, arguments, message):
    finished = cli("compare", HEADLINE, *arguments)
    assert finished.code == 2 and message in finished.err
