"""Made-up clusters are printed in each format, imported, and compared with what went in."""

import itertools
import random
from collections import Counter

import networkx as nx
import pytest
from captures import ibnetdiscover, nccl_xml, rail_cables, smi_matrix, switched_node
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from simulator import InputError, InputWarning, import_topology, load_topology

seeded = settings(
    derandomize=True, max_examples=30, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
SLURM = "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b\n"
NDR = 50e9
pytestmark = pytest.mark.filterwarnings("ignore::simulator.errors.InputWarning")


@pytest.fixture
def imported(tmp_path):
    """Imports texts, and returns the report's data with the graph of the file that was written."""

    def run(*texts, gpus=None, **options):
        files = [tmp_path / f"file{i}" for i in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        result = import_topology(files, tmp_path / "out.yaml", **({"accelerator": "h100-sxm"} | options))
        return result.to_dict() | {"text": result.text}, load_topology(tmp_path / "out.yaml", gpus).graph

    return run


def rates(graph, *tiers):
    return {
        frozenset((a, b)): pytest.approx(data["bytes_per_s"] * data["links"])
        for a, b, data in graph.edges(data=True)
        if data["tier"] in tiers
    }


@seeded
@given(gpus=st.integers(2, 8), seed=st.integers(0, 999), gap=st.sampled_from(["\t", " ", "    ", " | "]))
def test_any_direct_nvlink_wiring_arrives_link_for_link(imported, gpus, seed, gap):
    rng = random.Random(seed)
    links = {pair: rng.choice([0, 0, 1, 2]) for pair in itertools.combinations(range(gpus), 2)}
    matrix = smi_matrix(gpus, 0, lambda a, b: f"NV{n}" if (n := links[a[1], b[1]]) else "PHB", gap=gap)
    report, graph = imported(matrix)
    assert report["gpus"] == gpus
    assert rates(graph, "scale_up") == {frozenset((f"gpu{a}", f"gpu{b}")): n * 25e9 for (a, b), n in links.items() if n}


@seeded
@given(places=st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 1)), min_size=2, max_size=8))
def test_any_pcie_tree_gives_back_its_matrix(imported, places):
    """A place is a socket, an upper switch and a lower switch."""

    def cell(a, b):
        shared = sum(places[a[1]][:depth] == places[b[1]][:depth] for depth in (1, 2, 3))
        return ["SYS", "NODE", "PXB", "PIX"][shared]

    _, graph = imported(smi_matrix(len(places), 0, cell, lambda i: str(places[i][0])), accelerator="l40s")
    for a, b in itertools.combinations(range(len(places)), 2):
        between = nx.shortest_path(graph, f"gpu{a}", f"gpu{b}")[1:-1]
        cpus = sum(graph.nodes[vertex]["kind"] == "cpu" for vertex in between)
        expected = cell(("GPU", a), ("GPU", b))
        assert cpus == {"SYS": 2, "NODE": 1}.get(expected, 0)
        assert expected != "PIX" or len(between) == 1


@pytest.mark.parametrize(
    ("gpus", "links", "device", "wiring", "per_pair"),
    [
        (4, 6, "h100-sxm", "full-mesh", 6),
        (4, 4, "a100-sxm-80gb", "full-mesh", 4),
        (4, 18, "h100-sxm", "nvswitch", 18),
        (3, 8, "h800-sxm", "nvswitch", 8),
    ],
)
def test_a_uniform_matrix_is_a_mesh_only_if_the_links_suffice(imported, gpus, links, device, wiring, per_pair):
    report, graph = imported(switched_node(gpus, links), accelerator=device)
    assert f"interconnect: {wiring}" in report["text"]
    assert all(rate == per_pair * 25e9 for rate in rates(graph, "scale_up").values())


def test_a_gpu_that_lost_nvlinks_is_named_and_simulated(imported):
    report, graph = imported(smi_matrix(4, 0, lambda a, b: "NV16" if ("GPU", 2) in (a, b) else "NV18"))
    assert report["problems"] == ["Fewer than the usual 18 NVLinks reach gpu2."]
    assert [graph.edges[f"gpu{i}", "nvswitch0"]["links"] for i in range(4)] == [18, 18, 16, 18]


def test_nics_beside_no_gpu_are_no_rails(imported):
    report, _ = imported(switched_node(storage_nics=4), SLURM, link="infiniband-ndr")
    assert (report["gpus"], report["nics"], report["files"][0]["counts"]["nics"]) == (32, 32, 12)
    assert report["bisection"]["bytes_per_s"] == 16 * NDR
    assert "mlx5_[8-11]" in report["ignored"][0]


def test_nics_on_one_side_stay_there(imported):
    def cell(a, b):
        return "NV18" if b[0] == "GPU" else "PIX" if a == ("GPU", b[1]) else "SYS"

    _, graph = imported(smi_matrix(4, 2, cell), SLURM, link="infiniband-ndr")
    host = graph.edge_subgraph((a, b) for a, b, tier in graph.edges(data="tier") if tier == "pcie")
    assert nx.has_path(host, "n1/gpu1", "n1/nic1")
    assert "n1/gpu2" not in host


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: "\N{BYTE ORDER MARK}" + text.replace("\n", "\n\n"),
        lambda text: "$ nvidia-smi topo -m\n```\n" + text.expandtabs() + "```\n",
        lambda text: text.replace("GPU0", "\x1b[4mGPU0", 1).replace("Affinity", "Affinity\x1b[0m"),
        lambda text: text.replace("GPU0", "[4mGPU0", 1).replace("SYS", "SOC").lstrip(),
    ],
)
def test_a_pasted_matrix_gives_the_same_file(imported, paste):
    matrix = switched_node(storage_nics=2)
    assert imported(paste(matrix))[0]["text"] == imported(matrix)[0]["text"]


def test_an_nccl_dump_needs_no_options(imported):
    dump = nccl_xml([(i // 2, [3 - i], [400_000]) for i in range(4)] + [(0, [], [100_000, 100_000])])
    report, graph = imported(dump, accelerator=None, gpus=8)
    assert (report["accelerator"], report["nics_per_node"]) == ("h100-sxm", 4)
    assert report["files"][0]["counts"] == {"gpus": 4, "nics": 6, "nvlinks": 72}
    assert list(rates(graph, "nic").values()) == [NDR] * 8


def test_nccl_nvlinks_listed_from_both_ends_count_once(imported):
    dump = nccl_xml([(0, [0, 1], []), (1, [2, 3], [])], nvlinks=lambda gpu: [(f"gpu-{gpu ^ 1}", 12, "0x030200")])
    _, graph = imported(dump)
    assert rates(graph, "scale_up") == {frozenset(("gpu0", "gpu1")): 300e9, frozenset(("gpu2", "gpu3")): 300e9}


def test_a_narrow_slot_is_a_slow_link(imported):
    dump = nccl_xml([(0, [0, 1, 2], [])], nvlinks=lambda gpu: [], width=lambda gpu: 4 if gpu == 1 else 16)
    report, graph = imported(dump)
    assert [(row["ends"][0], row["bytes_per_s"]) for row in report["slow_links"]] == [("gpu1", 63e9 / 4)]
    assert graph.edges["gpu1", "pcie0"]["bytes_per_s"] == 63e9 / 4


def test_the_file_wins_over_each_option_with_a_warning(imported):
    dump = nccl_xml([(0, [i], [400_000]) for i in range(4)])
    with pytest.warns(InputWarning) as warned:
        report, _ = imported(dump, accelerator="b200", link="roce-100g", gpus_per_node=8)
    overruled = {str(each.message).split()[0] for each in warned if "overruled" in str(each.message)}
    assert overruled == {"--accelerator", "--link", "--gpus-per-node"}
    assert (report["accelerator"], report["gpus"]) == ("h100-sxm", 4)
    assert "link: infiniband-ndr" in report["text"]


@seeded
@given(sizes=st.lists(st.integers(1, 5), min_size=2, max_size=5), spines=st.integers(1, 3), seed=st.integers(0, 99))
def test_any_slurm_tree_keeps_its_hosts_and_does_not_block(imported, sizes, spines, seed):
    lines = [f"SwitchName=l{i} Nodes=r{i}n[01-{size:02}] # a=b" for i, size in enumerate(sizes)]
    lines += [f"switchname=s{s}\tSWITCHES=l[0-{len(sizes) - 1}] LinkSpeed=9" for s in range(spines)]
    random.Random(seed).shuffle(lines)
    report, graph = imported("\n".join(lines), link="400Gbps", gpus_per_node=2)
    assert (report["gpus"], report["switches"]) == (2 * sum(sizes), len(sizes) + spines)
    for i, size in enumerate(sizes):
        assert {v for v in graph[f"l{i}"] if "/" in v} == {
            f"r{i}n{n + 1:02}/nic{j}" for n in range(size) for j in (0, 1)
        }
        uplinks = [graph.edges[f"l{i}", f"s{s}"] for s in range(spines)]
        assert sum(each["bytes_per_s"] * each["links"] for each in uplinks) == pytest.approx(2 * size * NDR)


@pytest.mark.parametrize(
    "text",
    [
        'SwitchName = a Nodes="n1,n2"\nSwitchName=b \\\n  Nodes=n[3,4]\nSwitchName=top Switches=a,b',
        "# old Mac line ends\r" + SLURM.replace("\n", "\r"),
        "SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=b Level=0 Nodes=n[3-4] Switches=(null)\n"
        "SwitchName=top Level=1 Nodes=n[1-4] Switches=a,b",
    ],
)
def test_other_spellings_of_a_slurm_tree(imported, text):
    assert imported(text, link="roce-400g")[0]["text"] == imported(SLURM, link="roce-400g")[0]["text"]


SLURM_YAML = """\
---
- topology: racks
  cluster_default: true
  block:
    block_sizes: [2, 4]
    blocks:
      - {block: a, nodes: "n[1-2]"}
      - {block: b, nodes: "n[3-4]"}
- topology: anywhere
  flat: true
- topology: fabric
  tree:
    switches:
      - switch: a
        nodes: n[1-2]  # a comment
      - switch: b
        nodes: n3,n4
      - switch: top
        children: a,b
"""


def test_slurms_yaml_gives_what_its_conf_gives(imported):
    report, _ = imported(SLURM_YAML, link="roce-400g")
    assert report["text"] == imported(SLURM, link="roce-400g")[0]["text"]
    assert report["ignored"] == ["Every topology but 'fabric': racks, anywhere."]
    blocks = imported(SLURM_YAML.partition("- topology: fabric")[0], link="roce-400g")[0]["text"]
    assert blocks == imported("BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[3-4]", link="roce-400g")[0]["text"]


def test_of_several_trees_the_default_one_is_read(imported):
    default = "- topology: small\n  cluster_default: true\n  tree: {switches: [{switch: s, nodes: n1}]}\n"
    assert imported(SLURM_YAML + default, link="roce-400g")[0]["gpus"] == 8


def test_an_rccl_dump_keeps_the_mesh_of_its_devices(imported):
    dump = nccl_xml([(0, [0, 1], []), (1, [2, 3], [])]).replace("<nvlink", "<xgmi").replace("0x2330", "0x74a1")
    assert "interconnect: full-mesh" in imported(dump, accelerator="mi300x")[0]["text"]


def test_a_host_under_several_leaves_has_rails(imported):
    _, graph = imported("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[1-2]", link="roce-400g", gpus_per_node=4)
    assert set(graph["b"]) == {"n1/nic1", "n1/nic3", "n2/nic1", "n2/nic3"}


def test_hosts_on_an_island_are_named_and_left_out(imported):
    report, _ = imported(SLURM + "SwitchName=far Nodes=x[1-3]", link="roce-400g")
    assert report["gpus"] == 32
    assert "x[1-3]" in report["problems"][0]


@seeded
@given(hosts=st.integers(2, 12), rails=st.integers(1, 4), seed=st.integers(0, 999))
def test_any_infiniband_fabric_arrives_cable_for_cable(imported, hosts, rails, seed):
    rng, speeds = random.Random(seed), {"4xNDR": NDR, "2xNDR": NDR / 2, "4xEDR": NDR / 4}
    cables = [(a, b, rng.choice([*speeds, *["4xNDR"] * 9])) for a, b, _ in rail_cables(hosts, rails, uplinks=3)]
    cables = [cable for cable in cables if cable[1] != "spine1" or rng.random() < 0.7]
    rng.shuffle(cables)
    report, graph = imported(ibnetdiscover(cables), gpus_per_node=rails)
    expected = Counter()
    for a, b, speed in cables:
        expected[frozenset((a if isinstance(a, str) else a[1].replace(" mlx5_", "/nic"), b))] += speeds[speed]
    assert rates(graph, "nic", "uplinks") == expected
    assert sum(tier["links"] for tier in report["tiers"] if tier["tier"] in ("nic", "uplinks")) == len(cables)
    assert report["files"][0]["counts"]["links"] == len(cables)
    assert report["gpus"] == hosts * rails


def test_each_kind_of_fault_in_a_fabric_is_named(imported):
    cables = rail_cables(hosts=16, hosts_per_leaf=8)
    cables.remove(("leaf3", "spine1", "4xNDR"))
    cables.remove((("5.1", "gpu05 mlx5_1"), "leaf1", "4xNDR"))
    cables[cables.index(("leaf6", "spine0", "4xNDR"))] = ("leaf6", "spine0", "1xNDR")
    cables[0] = (cables[0][0], "leaf2", "4xNDR")
    cables += [
        (("in", "Mellanox Technologies Aggregation Node"), "leaf0", "4xNDR"),
        (("m", "login mlx5_0"), "leaf0", ""),
    ]
    report, graph = imported(ibnetdiscover(cables))
    assert report["uneven_uplinks"] == [{"switch": "leaf3", "uplinks": 3, "usual": 4, "missing": {"spine1": 1}}]
    assert [(row["ends"], row["bytes_per_s"]) for row in report["slow_links"]] == [(["leaf6", "spine0"], NDR / 4)]
    assert report["problems"] == [
        "No cable at nic1 of 1 host: gpu05.",
        "Cabled to the leaf of another rail: gpu00/nic0.",
    ]
    assert (report["gpus"], report["nics"]) == (128, 64)
    assert graph.has_edge("gpu05/nic2", "leaf2")
    assert "login/gpu0" not in graph


@pytest.mark.parametrize("default", ["MT4129 ConnectX7   Mellanox Technologies", "localhost HCA-{}", "ubuntu mlx5_{}"])
def test_adapters_without_a_host_name_are_grouped_as_their_neighbours_are(imported, default):
    cables = [
        ((a[0], default.format(a[0][-1])) if a[0][:2] in ("1.", "2.", "6.") else a, b, speed)
        for a, b, speed in rail_cables()
    ]
    report, graph = imported(ibnetdiscover(cables))
    assert report["nodes"] == 8
    assert [next(v for v in graph[f"unnamed003/nic{j}"] if "leaf" in v) for j in range(4)] == [
        f"leaf{4 + j}" for j in range(4)
    ]


def test_a_node_file_tells_which_adapters_of_a_fabric_serve_gpus(imported):
    report, graph = imported(ibnetdiscover(rail_cables(rails=3)), switched_node(gpus=2, storage_nics=1))
    assert (report["gpus"], report["nics"]) == (16, 16)
    assert not [vertex for vertex in graph["leaf2"] if "/" in vertex]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([""], "file0: is empty"),
        (["hello"], "none of the formats"),
        ([SLURM, SLURM], "file1: describes a fabric, as .*file0 does"),
        ([SLURM.replace("a,b", "a,c")], "file0:3: the switch 'c' is not defined"),
        ([SLURM + "SwitchName=a Nodes=x"], "file0:4: 'a' is already defined"),
        ([SLURM.replace("Nodes=n[1-2]", "Switches=top")], "lies below itself"),
        ([SLURM.replace("Nodes=n[3", "Node=n[3")], "file0:2: Node: unknown key. Did you mean 'Nodes'"),
        ([SLURM.replace("3-4", "0-99999999999")], "file0:2: .* over the limit of 1,048,576 names"),
        ([SLURM.replace("3-4", "3-200000")], "over the limit of 1,048,576"),
        ([SLURM + "Include more.conf"], "file0:4: Include is not followed"),
        ([SLURM_YAML.replace("a,b", "a,c")], "file0:18: the switch 'c' is not defined"),
        ([SLURM_YAML.replace("children", "childs")], "file0:19: .*childs: unknown key. Did you mean 'children'"),
        ([SLURM_YAML.replace("n3,n4", "n[3-")], "file0:17: .*do not pair up"),
        (["- topology: t\n  ring: {rings: []}"], "has no `tree` or `block`"),
        (["RingName=r Nodes=n[1-4]"], "rings are not imported"),
        ([switched_node().replace("NV18", "NV12", 1)], "file0:3: GPU1 to GPU0 is NV18, but the way back is NV12"),
        ([switched_node().replace("NV18\t", "", 1)], "file0:2: row GPU0 has '0-15' under NIC7"),
        (["\n".join(switched_node().splitlines()[:5])], "the column GPU4 has no row"),
        ([switched_node() * 2], "a second matrix"),
        ([nccl_xml([(0, [0], [])])[:-12]], r"file0:\d: is not valid XML"),
        ([nccl_xml([(0, [], [1])])], "needs a GPU"),
        (['<!DOCTYPE s [<!ENTITY e SYSTEM "out.yaml">]><system>&e;</system>'], "DOCTYPE"),
        (['<!DOCTYPE s [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><system>&b;</system>'], "DOCTYPE"),
        (["<system>" + "<pci>" * 9999], "over the limit"),
        ([ibnetdiscover(rail_cables()) + '[9]\t"S-00'], "not a whole line"),
        ([ibnetdiscover(rail_cables()) + ibnetdiscover(rail_cables()[::-1])], "has two cables"),
    ],
)
def test_bad_files_are_refused_by_place_and_leave_no_output(imported, tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        imported(*texts, link="infiniband-ndr")
    assert not (tmp_path / "out.yaml").exists()


CLEAN = [
    switched_node(4, storage_nics=1),
    SLURM,
    SLURM_YAML,
    ibnetdiscover(rail_cables(4, 2, 2)),
    nccl_xml([(0, [0, 1], [400_000]), (1, [2], [200_000])]),
]


@settings(seeded, max_examples=150)
@given(text=st.sampled_from(CLEAN), seed=st.integers(0, 10**6))
def test_a_damaged_file_imports_or_is_refused(imported, text, seed):
    rng = random.Random(seed)
    start = rng.randrange(len(text))
    end = start + rng.choice([0, 1, 2, 10, 80, 9999])
    try:
        report, graph = imported(text[:start] + rng.choice(["", *'0 9"[],=#\n/x']) + text[end:], link="roce-400g")
    except InputError as refusal:
        assert "file0" in str(refusal) or "accelerator" in str(refusal)
    else:
        assert report["gpus"] == sum(kind == "accelerator" for _, kind in graph.nodes(data="kind")) > 0


def test_the_command_asks_for_what_is_missing_and_guards_its_input(cli, tmp_path):
    (conf := tmp_path / "topology.conf").write_text(SLURM)
    asked = cli("import", conf, "-o", tmp_path / "out.yaml")
    assert asked.code == 2
    assert "--accelerator" in asked.err
    assert "--link" in asked.err
    assert "simulate import" in cli("topology", conf).err
    options = ["--accelerator", "H100_SXM", "--link", "infiniband-ndr"]
    assert cli("import", conf, "-o", conf, *options).code == 2
    assert conf.read_text() == SLURM
    report = cli("import", conf, "-o", tmp_path / "out.yaml", *options, "--json").json
    again = cli("topology", tmp_path / "out.yaml", "--json").json
    assert (report["gpus"], report["bisection"]) == (again["gpus"], again["bisection"])
    assert report["bisection"]["bytes_per_s"] == 16 * NDR


def test_names_stay_text_in_the_file_and_the_terminal(cli, tmp_path):
    (conf := tmp_path / "[red]a: #b\n.conf").write_text("SwitchName=1.10 Nodes=010,null,*x,a:b,{c}")
    finished = cli("import", conf, "-o", tmp_path / "out.yaml", "--accelerator", "l40s", "--link", "roce-100g")
    assert "[red]a:" in finished.out
    hosts = {vertex.partition("/")[0] for vertex in load_topology(tmp_path / "out.yaml").graph["1.10"]}
    assert hosts == {"010", "null", "*x", "a:b", "{c}"}
