"""Reading nccl-tests and rccl-tests logs, and inferring the hardware that they ran on."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nccl_logs import PROGRAMS, SIZES, STYLES, linear_times, log

from simulator.errors import InputError
from simulator.scenario.scenario import load_hardware
from simulator.studies.calibration.log_hardware import catalog_device, hardware_of
from simulator.studies.calibration.log_lines import printouts
from simulator.studies.calibration.logs import Given, read_log

TIMES = linear_times(100e9)
DEBUG = "host0:77:81 [3] NCCL INFO Channel 00/04 : 0 1 2 3\n"
quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)


def read(text, file="test.log", **given):
    return read_log(text, file, Given(**given), [])


def cluster_of(text, own=None, **given):
    return hardware_of(read(text, **given), own, Given(**given), [])[0].cluster


LAUNCHERS = {
    "none": lambda text: text,
    "mpirun": lambda text: re.sub("(?m)^", "[1,0]<stdout>:", text).replace("host1", "ho[1,0]<stdout>:st1", 1),
    "srun": lambda text: re.sub("(?m)^", " 0: ", text),
    "kubectl": lambda text: re.sub("(?m)^", "2026-03-01T10:11:12.131415Z ", text),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "colour": lambda text: re.sub("(?m)^(.*)$", "\x1b[32m\\1\x1b[0m", text),
    "debug": lambda text: text.replace("\n", f"\n{DEBUG}"),
}


@quick
@given(
    op=st.sampled_from(list(PROGRAMS)),
    style=st.sampled_from(STYLES),
    hosts=st.integers(1, 5),
    per_host=st.sampled_from([2, 3, 8]),
    launcher=st.sampled_from(list(LAUNCHERS)),
    bytes_per_s=st.floats(1e8, 2e12),
    latency_s=st.floats(2e-6, 1e-2),
)
def test_what_was_printed_is_read_back(op, style, hosts, per_host, launcher, bytes_per_s, latency_s):
    times_s = linear_times(bytes_per_s, [size * hosts * per_host for size in SIZES], latency_s)
    (test,) = read(LAUNCHERS[launcher](log(times_s, op, hosts, per_host, style=style)))
    assert (test.op, test.ranks, test.ranks_per_host) == (op, hosts * per_host, per_host)
    assert dict(test.times_s) == pytest.approx(times_s, rel=3e-3)


@quick
@given(data=st.data())
def test_a_log_cut_anywhere_gives_only_true_times(data):
    text = log(TIMES, style=data.draw(st.sampled_from(STYLES)))
    with contextlib.suppress(InputError):
        for size, time_s in read(text[: data.draw(st.integers(0, len(text)))])[0].times_s:
            assert time_s == pytest.approx(TIMES[size], rel=1e-3)


@quick
@given(data=st.data())
def test_a_damaged_log_gives_positive_times_or_a_message(data):
    words = log(TIMES, device=data.draw(st.sampled_from([None, "A GPU"])), style="unnamed").split(" ")
    for _ in range(data.draw(st.integers(1, 40))):
        junk = st.sampled_from(["0", "0.00", "-1", "nan", "inf", "1e+99", "9" * 400, "\n", "N/A"]) | st.text(max_size=3)
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(junk)
    with contextlib.suppress(InputError):
        for test in read(" ".join(words)):
            assert test.ranks >= 2
            assert all(size > 0 and 0 < time_s < 1e12 for size, time_s in test.times_s)


def test_a_row_broken_by_a_debug_message_is_joined():
    broken = log(TIMES).replace("      -1", f"      -1{DEBUG}", 1)
    assert read(broken) == read(log(TIMES))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("device", [None, "NVIDIA B200"])
def test_tests_in_one_file_are_kept_apart(style, device):
    ops = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
    tests = read("".join(log(TIMES, op, 2**number, device=device, style=style) for number, op in enumerate(ops)))
    assert [(test.op, test.ranks, len(test.times_s)) for test in tests] == [
        (op, 8 * 2**number, len(SIZES)) for number, op in enumerate(ops)
    ]


@pytest.mark.parametrize("hosts", [1, 2, 3, 8])
def test_ranks_follow_from_the_ratio_of_the_bandwidths(hosts):
    assert read(log(TIMES, hosts=hosts, device=None))[0].ranks == 8 * hosts


def test_ranks_are_asked_for_where_rounding_hides_them():
    text = log(linear_times(5e9), hosts=128, device=None)
    with pytest.raises(InputError, match="--gpus"):
        read(text)
    assert read(text, gpus=1024)[0].ranks == 1024


def test_an_unchecked_all_gather_is_named_by_option_command_or_file():
    text = re.sub(r"       0(?=  |\n)", "     N/A", log(TIMES, "all_gather", style="unnamed"))
    with pytest.raises(InputError, match="--op all_gather or --op all_to_all"):
        read(text)
    assert read(text, op="alltoall")[0].op == "all_to_all"
    assert read(text, "logs/AllGather-8.txt")[0].op == "all_gather"
    assert read(f"$ ./build/alltoall_perf -c 0\n{text}")[0].op == "all_to_all"


def test_a_cold_first_size_is_left_out():
    assert [size for size, _ in read(log(TIMES | {SIZES[0]: 1e-3}))[0].times_s] == SIZES[1:]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0 OK", "12 FAILED", "wrong values"),
        ("all_reduce_perf", "hypercube_perf", "hypercube is not simulated"),
        ("Rank  3 Group  0", "Rank  3 Group  1", "split into groups"),
        ("  time  ", "  cputime  ", "without -C"),
        ("host0 device  7", "host1 device  7", "7 ranks on host0 but 1 on host1"),
        ("float", "words", "no rows"),
    ],
)
def test_a_log_that_cannot_be_used_says_why(old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(log(TIMES).replace(old, new))


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        ("Tesla V100-SXM2-16GB", "v100-sxm-16gb"),
        ("Tesla V100-PCIE-32GB", "v100-pcie"),
        ("NVIDIA A100-SXM4-80GB", "a100-sxm-80gb"),
        ("A100-PCIE-40GB", "a100-pcie-40gb"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA H200", "h200-sxm"),
        ("NVIDIA GB200", "gb200"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("AMD Instinct MI300X", "mi300x"),
        ("AMD Instinct MI250X/MI250", "mi250x-gcd"),
        ("NVIDIA Graphics Device", None),
    ],
)
def test_devices_are_known_by_their_drivers_names(printed, name):
    assert catalog_device(printed) == name


@pytest.mark.parametrize(
    ("busbw", "link"), [(370e9, "infiniband-ndr"), (180e9, "infiniband-hdr"), (90e9, "infiniband-edr")]
)
def test_the_link_is_the_one_that_the_bandwidth_nearly_fills(busbw, link):
    cluster = cluster_of(log(linear_times(busbw), "all_gather", hosts=16))
    assert (cluster.fabric.link.name, cluster.node.nic_count) == (link, 8)


@pytest.mark.parametrize(
    ("message", "family", "nics"),
    [
        ("NET/IB : Using [0]mlx5_0:1/RoCE [RO]; OOB eth0", "roce", 8),
        ("NET/OFI Selected Provider is efa", "efa", 32),
        ("Using network Socket", "tcp", 1),
    ],
)
def test_debug_lines_name_the_kind_of_network(message, family, nics):
    cluster = cluster_of(f"host0:1:1 [0] NCCL INFO {message}\n" + log(linear_times(2e9), hosts=2))
    assert (cluster.fabric.link.family, cluster.node.nic_count) == (family, nics)


def test_the_option_may_name_only_the_kind_of_network():
    assert cluster_of(log(linear_times(180e9), "all_gather", hosts=16), link="RoCE").fabric.link.name == "roce-200g"


def test_the_hosts_of_a_rack_share_one_nvlink_domain():
    assert cluster_of(log(TIMES, hosts=18, per_host=4, device="NVIDIA GB200")).node.gpus == 72


def test_a_topology_keeps_its_fabric_and_loses_the_gpus_that_took_no_part():
    own = load_hardware("dgx_h100_infiniband", {"fabric.oversubscription": 4}).cluster
    cluster = cluster_of(log(TIMES, hosts=6, per_host=2), own)
    assert (cluster.gpus, cluster.node.gpus, cluster.node.nic_count, cluster.fabric.oversubscription) == (
        12,
        2,
        2,
        (4,),
    )
    with pytest.raises(InputError, match="ran on 'NVIDIA B200', but the cluster has h100-sxm"):
        cluster_of(log(TIMES, device="NVIDIA B200"), own)


@pytest.mark.parametrize(
    ("name", "ops", "ranks", "rows", "last_s", "link"),
    [
        ("allreduce_a100_8gpu", ["all_reduce"], 8, 28, 8139.2e-6, None),
        ("allreduce_a100_128gpu", ["all_reduce"], 128, 22, 69831e-6, "infiniband-hdr"),
        ("h100-1node-all-reduce-mpi-tagged", ["all_reduce"], 8, 32, 62239e-6, None),
        ("v100-2node-efa-all-reduce-debug-lines", ["all_reduce"], 2, 29, 842028e-6, "efa-v0"),
        ("h100-10node-five-collectives", sorted(set(PROGRAMS) - {"broadcast"}), 10, 10, 691104e-6, "infiniband-ndr"),
    ],
)
def test_real_logs(samples, name, ops, ranks, rows, last_s, link):
    text = (samples / "nccl_tests" / f"{name}.log").read_text()
    tests = read(text)
    assert sorted(test.op for test in tests) == ops
    assert {(test.ranks, len(test.times_s)) for test in tests} == {(ranks, rows)}
    assert tests[-1].times_s[-1][1] == pytest.approx(last_s)
    assert link is None or cluster_of(text).fabric.link.name == link


def test_a_log_is_refused_at_its_first_row_over_the_limit(monkeypatch):
    monkeypatch.setattr("simulator.studies.calibration.log_lines.MOST_ROWS", 3)
    row = "1048576 262144 float sum -1 100.0 10.49 18.35 0 100.0 10.49 18.35 0\n"
    assert len(printouts(row * 3, "a.log")[0].timings) == 3
    with pytest.raises(InputError, match=r"a\.log: .*over the limit of 3"):
        printouts(f"{row * 2}# Using devices\n{row * 2}", "a.log")
