"""Collectives against published nccl-tests timings, and the command that prints them."""

import numpy as np
import pytest

from simulator import collective
from simulator.catalog.constants import Constants, shipped
from simulator.errors import InputError
from simulator.studies.fitting import network
from simulator.studies.validation.collective_runs import collective_hardware, collective_predictor
from simulator.studies.validation.hardware import table_cluster
from simulator.studies.validation.score import error, score

ROW = {"accelerator": "a100-sxm-80gb", "ranks": "16", "collective": "all_reduce", "bytes": "1073741824"}


def test_the_score_on_measured_collectives_holds():
    constants = Constants()
    errors = [(each.source, error(each.predict(constants), each.measured)) for each in network.observations()]
    systems = [(source.rpartition(" ")[0], each) for source, each in errors]
    assert score((source, each) for source, each in errors if source.endswith("(large)")) < 0.072
    assert score(systems) < 0.115
    assert np.percentile([each for _, each in errors], 90) < 0.35


def test_every_link_constant_has_a_prior_and_a_meaning():
    assert {name.rpartition(".")[2] for name in network.PRIORS} == set(network.MEANINGS)
    assert set(network.PRIORS) <= set(shipped())


@pytest.mark.parametrize(
    "cells",
    [
        {},
        {"nodes": "2", "ranks": "", "gpus_per_node": "8.0", "nic_gbps": "200"},
        {"accelerator": "V100_PCIe", "nodes": "4", "intra_node": "pcie3", "inter_node": "omnipath"},
        {"accelerator": "tpu-v6e", "gpus_per_node": "8", "intra_node": "ici", "inter_node": "dcn"},
        {"inter_node": "tcp", "nics_per_node": "1", "nic_gbps": "2.5", "algorithm": "Tree"},
    ],
)
def test_a_users_row_needs_only_what_it_knows(cells):
    assert 1e-3 < collective_predictor(ROW | cells)(Constants()) < 30


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"ranks": ""}, "needs `ranks`"),
        ({"ranks": "1"}, "at least two ranks"),
        ({"bytes": "nan"}, "bytes: needs a positive number"),
        ({"bytes": "0"}, "needs `bytes`, above zero"),
        ({"nodes": "0"}, "nodes: needs a positive number"),
        ({"nics_per_node": "0"}, "nics_per_node: needs a positive number"),
        ({"nic_gbps": "0"}, "rate is 0, but there are several nodes"),
        ({"nodes": "3", "gpus_per_node": "8"}, "do not make 16 ranks"),
        ({"inter_node": "infiniban"}, "Did you mean 'infiniband'"),
        ({"inter_node": "none"}, "several nodes"),
        ({"algorithm": "nvls"}, "cannot run"),
    ],
)
def test_a_row_that_cannot_run_says_why(cells, message):
    with pytest.raises(InputError, match=message):
        collective_predictor(ROW | cells)


def test_only_the_nics_beside_the_gpus_in_use_count():
    row = ROW | {"gpus_per_node": "2", "nics_per_node": "8", "nic_gbps": "200"}
    assert collective_hardware(row).cluster.node.nics == 2


@pytest.mark.parametrize(
    ("device", "gpus", "network_name", "node_gbps"),
    [("gb200", 64, "infiniband", 25600), ("gaudi2", 8, "roce", 2400), ("v100-sxm-16gb", 1, "tcp", 2)],
)
def test_a_nodes_nics_total_its_rate(device, gpus, network_name, node_gbps):
    cluster = table_cluster(device, 2 * gpus, gpus, "", network_name, None, node_gbps)
    assert cluster["node"]["nics"] * float(cluster["fabric"]["link"]["bandwidth"].split()[0]) == node_gbps


def test_the_command_prints_a_table_and_a_plot(cli, tmp_path):
    finished = cli("collective", "dgx_h100_infiniband", "--gpus", 16, "--plot", tmp_path / "busbw.png")
    assert finished.code == 0
    assert "busbw GB/s" in finished.out
    assert "nvls-tree" in finished.out
    assert (tmp_path / "busbw.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_takes_sizes_an_algorithm_and_changes(cli):
    link = "fabric.link={bandwidth: 80 Gb/s}"
    options = ["--gpus", 4, "--op", "AllGather", "--bytes", "1GB, 2000000000", "--algorithm", "ring", "--json"]
    rows = cli(
        "collective", "dgx_h100_infiniband", *options, "--set", link, "--set", "node.gpus=1", "--set", "node.nics=1"
    )
    assert [row["bytes"] for row in rows.json["rows"]] == [10**9, 2 * 10**9]
    assert [row["time_s"] for row in rows.json["rows"]] == pytest.approx([0.075, 0.15])
    assert [row["busbw_bytes_per_s"] for row in rows.json["rows"]] == pytest.approx([10e9, 10e9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bytes", "1G"], "unit"),
        (["--bytes", "0"], "between 1 byte"),
        (["--op", "all_gater"], "all_gather"),
        (["--algorithm", "tree", "--op", "broadcast"], "Choose from auto, ring"),
    ],
)
def test_a_mistake_is_named(cli, options, message):
    finished = cli("collective", "dgx_h100_infiniband", *options)
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err


def test_the_result_is_a_table_in_python():
    result = collective("aws_p5", 16, sizes=["1 MiB", 2**30])
    assert result.table["bytes"].tolist() == [2**20, 2**30]
    assert result.plot().get_ylabel() == "bus bandwidth (GB/s)"
