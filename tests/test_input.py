"""Scenario and topology files as people save, type and mistype them."""

import json
import math
import random
import subprocess
import sys

import networkx as nx
import pytest

from simulator import InputError, InputWarning, load_scenario, load_topology, simulate
from simulator.scenario.mistakes import schema_keys
from simulator.scenario.plain import from_yaml
from simulator.scenario.scenario import Scenario
from simulator.scenario.yaml_text import dumped
from simulator.topology.graphs import as_topology

CLEAN = """\
name: Trial
model: llama3-8b
cluster:
  topology: net/t.yaml
  gpus: 1024
  fabric:
    oversubscription: 4
training:
  tokens: 15000000000000
  overlap: true
  recompute: none
"""
TOPOLOGY = "node:\n  accelerator: h100-sxm\nfabric:\n  link: {bandwidth: 400 Gb/s}\n"


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "net").mkdir()
    (tmp_path / "net" / "t.yaml").write_text(TOPOLOGY)

    def save(content):
        (path := tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def meaning(scenario):
    return scenario.model_dump(exclude={"cluster": {"topology"}})


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("  ", "\t"),
        f"```yaml\n{CLEAN}```\n",
        CLEAN.replace(": ", ":\t").replace("\n", "\t\n\t\n"),
        CLEAN.replace("  ", "\N{NO-BREAK SPACE}" * 2),
        CLEAN.replace("gpus", "GPUs").replace("training", "Training").replace("llama3-8b", "Llama3_8B"),
        CLEAN.replace("1024", "1_024").replace("15000000000000", "15T").replace(": 4", ": 4:1"),
        CLEAN.replace("1024", "'1,024'").replace("15000000000000", "1.5e13").replace(": 4", ": [4]"),
        CLEAN.replace("true", "yes").replace("none", "off"),
        CLEAN.replace("true", "On").replace("none", "false"),
        CLEAN.replace("net/t", ".\\net\\t"),
        CLEAN.replace("  fabric:\n    over", "  fabric.over").replace("  gpus: 1024\n", "") + "cluster.gpus: 1024\n",
        CLEAN + "parallelism:\nfaults: {}\nwhat_if: ~\n",
        "x-base: &base {tokens: 15T, overlap: false}\n" + CLEAN.replace("tokens: 15000000000000", "<<: *base"),
        "%YAML 1.1\n---\n" + CLEAN.replace(": 4", ": 4:1") + "...\n",
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved, typed):
    assert meaning(load_scenario(saved(typed))) == meaning(load_scenario(saved(CLEAN)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gpus:", "gpsu:", "s.yaml:5: cluster.gpsu: unknown key. Did you mean 'gpus'?"),
        ("overlap: true", "tp: 2", "s.yaml:10: training.tp: unknown key here. Did you mean parallelism.tp?"),
        ("1024", "-8", "s.yaml:5: cluster.gpus: must be more than 0, not -8."),
        ("1024", "2M", "s.yaml:5: cluster.gpus: must be at most 1,048,576, not '2M'."),
        ("1024", ".nan", "s.yaml:5: cluster.gpus: nan is not a finite number."),
        ("1024", "1024\n  GPUs: 8", "s.yaml:6: cluster.gpus: is given twice."),
        ("none", "none\ncluster.gpus: 8", "s.yaml:12: cluster.gpus: is given twice"),
        ("true", "maybe", "s.yaml:10: training.overlap: must be true or false, not 'maybe'."),
        (
            "oversubscription: 4",
            "link: {bandwidth: 0 GB/s}",
            "s.yaml:7: cluster.fabric.link.bandwidth: must be at least 1 B/s",
        ),
        ("    oversub", "    - oversub", "Leave out the dashes."),
        ("oversubscription: 4", "oversubscription:4", "Put a colon and a space after each key."),
        (
            "oversubscription: 4",
            "torus",
            "s.yaml:6: cluster.fabric: must hold `key: value` lines, not 'torus'. It takes kind",
        ),
        (
            "  tokens",
            "\ttokens",
            "s.yaml:9: is not valid YAML: found character that cannot start any token. Indent",
        ),
        ("net/t.yaml", '"C:\\Users\\t.yaml"', "Put a Windows path in single quotes"),
        (
            "net/t.yaml",
            "net/u.yaml",
            "s.yaml:4: cluster.topology: no file or shipped name 'net/u.yaml'. Did you mean 't.yaml'?",
        ),
        ("training:", "reliability: {start: 04/03/2027}\ntraining:", "no date in the order of year, month and day"),
        ("training:", "reliability: {start: 86400}\ntraining:", "s.yaml:8: reliability.start: 86400 is no date"),
        ("net/t.yaml", "s.yaml", "s.yaml: is a scenario, not a topology."),
        ("  topology: net/t.yaml\n", "", "s.yaml:3: cluster: needs a `topology`"),
        ("Trial", "!!python/object/apply:os.getcwd []", "s.yaml:1: name: YAML tags are not read."),
        ("Trial", "&loop [*loop]", "over the limit of 20 levels"),
        (CLEAN, TOPOLOGY, "s.yaml: is a topology, not a scenario."),
        (CLEAN, "# nothing\n", "s.yaml: is empty."),
    ],
)
def test_a_mistake_is_named_with_file_line_key_and_fix(cli, saved, old, new, message):
    finished = cli(saved(CLEAN.replace(old, new)))
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err


def test_a_mistake_in_a_topology_is_placed_in_that_file(saved, tmp_path):
    (tmp_path / "net" / "t.yaml").write_text(TOPOLOGY.replace("Gb/s", "gb/s"))
    with pytest.raises(InputError, match=r"t\.yaml:4: cluster\.fabric\.link\.bandwidth: .* bits or bytes"):
        load_scenario(saved(CLEAN))


def test_a_topology_edited_between_two_loads_is_read_again(saved, tmp_path):
    scenario = load_scenario(saved(CLEAN))
    (tmp_path / "net" / "t.yaml").write_text(TOPOLOGY.replace("400", "200"))
    assert scenario.set({}).cluster.fabric.link.bandwidth == 25e9


def test_changes_never_leak_into_the_scenario_that_they_came_from(saved):
    scenario = load_scenario(saved(CLEAN))
    before = meaning(scenario)
    changed = scenario.set({"cluster.node.accelerator.memory": "1 GB", "cluster.fabric.link.latency": "1 s"})
    assert (changed.cluster.node.accelerator.memory, changed.cluster.fabric.link.bandwidth) == (1e9, 50e9)
    assert meaning(scenario.set({})) == meaning(load_scenario(saved(CLEAN))) == before


@pytest.mark.parametrize("name", ["Run #3: more", "[red]x", "=1+1", "*", "50%", "a, b", "2024-01-01", "C:\\new"])
def test_text_given_to_set_stays_text(cli, name):
    assert cli("bert_base_1xrtx4090", "--set", f"name={name}", "--json").json["name"] == name


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("gpus=8", "Did you mean cluster.gpus?"),
        ("cluster..gpus=8", "is not a dotted key"),
        ("cluster.gpus.x=8", "has no keys"),
        ("cluster.gpus", "needs KEY=VALUE"),
        ("parallelism.order=[tp,,]", "not valid YAML"),
    ],
)
def test_a_bad_set_is_refused(cli, assignment, message):
    finished = cli("llama70b_128xh100", "--set", assignment)
    assert finished.code == 2
    assert message in finished.err


def _nest(first, then):
    return f"a0: &a0 {first}\n" + "".join(f"a{i + 1}: &a{i + 1} {then % ','.join([f'*a{i}'] * 9)}\n" for i in range(12))


def test_files_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    texts = [_nest("[1]", "[%s]"), _nest("{k: 1}", "{<<: [%s]}"), "a: " + "[" * 99_999, "a: [" + "1," * 120_000 + "]"]
    long_key, long_text = f"? {'k' * 10**5}\n: [{'1,' * 50_000}]", f"a: &a {'x' * 10**5}\nb: [{'*a,' * 40_000}]"
    for index, text in enumerate([*texts, long_key, long_text, "- " * 99_999, "#" * 2**20]):
        (tmp_path / f"{index}.yaml").write_text(text)
    program = """
import pathlib, resource, sys
from simulator import InputError, load_scenario
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        load_scenario(path)
    except InputError as refusal:
        print(refusal)
"""
    printed = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True)
    assert printed.stdout.count("over the limit") == 8


def test_thousands_of_dotted_keys_each_reach_their_place(saved):
    slow = "".join(f"faults.slow_gpus.{rank}: 0.5\n" for rank in range(5000))
    assert load_scenario(saved(CLEAN + slow)).faults.slow_gpus == {str(rank): 0.5 for rank in range(5000)}


@pytest.mark.parametrize("text", ["007", "no", "1e3", "0x1F", "4:1", "2024-01-01", "~", "1_0", "a: b", "#", "<<", "\n"])
def test_text_that_looks_like_something_else_is_written_and_read_back_as_text(text):
    data = {"key": text, "list": [text]}
    assert from_yaml(dumped(data), None)[0] == from_yaml(dumped(data, one_line=True), None)[0] == data


def test_plain_values_are_read_as_people_mean_them():
    written = "[1e12, 1.5E-3, -.5, 1_024, 0x1F, 0o17, 010, 4:1, no, True, ~, 2024-01-01, -.inf]"
    meant = [1e12, 0.0015, -0.5, 1024, 31, 15, "010", "4:1", "no", True, None, "2024-01-01", -math.inf]
    assert from_yaml(written, None)[0] == meant


def test_a_graph_needs_an_accelerator_only_for_a_job(cli, tmp_path):
    graph = tmp_path / "g.graphml"
    generated = cli("topology", "dgx_h100_infiniband", "--gpus", 16, "--graphml", graph, "--json").json
    assert cli("topology", graph, "--json").json["bisection"] == generated["bisection"]
    assert cli("collective", graph, "--gpus", 16, "--op", "all_reduce", "--bytes", "1GiB", "--json").json["rows"]
    with pytest.raises(InputError, match=r"cluster\.node\.accelerator: is missing"):
        load_scenario({"model": "gpt2", "cluster": {"topology": graph}})


def test_graphml_never_reads_another_file_or_expands_without_bound(tmp_path):
    (tmp_path / "secret").write_text("accelerator")
    laughs = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(11))
    for entities in (f'<!ENTITY e11 SYSTEM "{tmp_path / "secret"}">', f'<!ENTITY e0 "ha">{laughs}'):
        (tmp_path / "g.graphml").write_text(
            f'<!DOCTYPE graphml [{entities}]><graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
            '<key id="k" for="node" attr.name="kind" attr.type="string"/>'
            '<graph><node id="a"><data key="k">&e11;</data></node></graph></graphml>'
        )
        with pytest.raises(InputError, match=r"g\.graphml"):
            load_topology(tmp_path / "g.graphml", changes={"node.accelerator": "h100-sxm"})


_GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ('<key id="k" for="edge" attr.name="links" attr.type="int"><default/></key><graph/>', "not valid GraphML"),
        ('<graph><node id="a" yfiles.foldertype="group">' * 999 + "</node></graph>" * 999, "not valid GraphML"),
        ("<d>accelerator</d>" * (2**20 + 1), "1,048,577 accelerators are over the limit"),
    ],
    ids=["empty default", "nested", "large"],
)
def test_graphml_that_networkx_cannot_take_is_refused(tmp_path, inside, message):
    (tmp_path / "g.graphml").write_text(_GRAPHML.format(inside))
    with pytest.raises(InputError, match=rf"g\.graphml: .*{message}"):
        load_topology(tmp_path / "g.graphml")


def pair_joined_by(**edge):
    graph = nx.Graph()
    graph.add_nodes_from("ab", kind="accelerator")
    graph.add_edge("a", "b", **({"bytes_per_s": 1e9} | edge))
    return as_topology(graph).edges["a", "b"]


def test_an_edge_may_give_its_figures_with_units():
    typed = pair_joined_by(bytes_per_s="400Gbps", latency_s="2 us", efficiency="95%", links="2")
    assert typed == pair_joined_by(bytes_per_s=50e9, latency_s=2e-6, efficiency=0.95, links=2)


@pytest.mark.parametrize("rate", [10**400, True, "400 gb/s", "nan", "inf", 0, -1])
def test_an_edge_with_no_rate_to_speak_of_is_refused(rate):
    with pytest.raises(InputError, match="the edge 'a' - 'b' has `bytes_per_s`"):
        pair_joined_by(bytes_per_s=rate)


@pytest.mark.filterwarnings("error")
def test_only_a_technology_that_is_nearly_of_the_catalog_is_told():
    assert all(pair_joined_by(technology=name) for name in ("nvlink", "pcie", "xgmi", "optical", "InfiniBand_NDR"))
    with pytest.warns(InputWarning, match="Did you mean 'infiniband-ndr'"):
        pair_joined_by(technology="infinband-ndr")


def test_a_dragonfly_of_too_many_groups_is_refused_before_it_is_built():
    with pytest.raises(InputError, match=r"switches_per_group: 4,096 routers in groups of 1 make over the limit"):
        load_topology(
            "dgx_h100_infiniband", 2**20, changes={"fabric.kind": "dragonfly", "fabric.switches_per_group": 1}
        )


SMALL = {
    "model": {"base": "gpt2", "layers": 2},
    "cluster": {"topology": "dgx_h100_infiniband", "gpus": 16, "fabric": {"nodes_per_leaf": 1}},
    "training": {"tokens": 1e9},
}
KEYS = sorted({key for key, _ in schema_keys(Scenario)} | {"what_if.compute", "what_if.latency", "faults.slow_gpus.0"})


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "-1 s", "-1 GB/s", 10**40])
def test_no_key_takes_a_negative_or_endless_figure(value):
    def is_taken(key):
        try:
            scenario = load_scenario(SMALL, {key: value})
        except InputError:
            return False
        for part in key.split("."):
            scenario = scenario.get(part) if isinstance(scenario, dict) else getattr(scenario, part, None)
        return isinstance(scenario, int | float)

    assert list(filter(is_taken, KEYS)) == []


@pytest.mark.filterwarnings("ignore::simulator.errors.InputWarning", "error::RuntimeWarning")
def test_an_extreme_value_gives_a_finite_result_or_a_refusal_by_key():
    values = [0, 1, 1e-9, 1e-300, 10**9, 1e18, True, "x", [], [0], "1e20 years", "1e-12 s", "1 B/s", "1e14 PB/s", "1 B"]
    cases, results = [(key, value) for key in KEYS for value in values], 0
    for key, value in random.Random(0).sample(cases, 600):
        try:
            json.dumps(simulate(load_scenario(SMALL, {key: value})).to_dict(), allow_nan=False)
            results += 1
        except InputError as refusal:
            assert refusal.key or refusal.where, (key, value)
        except Exception as crash:
            pytest.fail(f"{key}={value!r}: {crash!r}")
    assert results > 20


@pytest.mark.parametrize(
    ("key", "written", "fix"),
    [
        ("cluster.fabric.link", "infiniband-400g", "infiniband-edr, infiniband-hdr, infiniband-ndr, infiniband-xdr."),
        ("cluster.fabric.link", "nvlink", "nvlink2, nvlink3, nvlink4, nvlink5, nvlink-c2c."),
        ("cluster.fabric.link", "infiniband-ndrr", "Did you mean 'infiniband-ndr'?"),
        ("cluster.node.accelerator", "H100", "h100-sxm, h100-pcie, h100-96gb-hbm2e."),
        ("cluster.fabric.link", "NDR", "Did you mean 'infiniband-ndr'?"),
        ("cluster.node.interconnect", "nvlink", "nvswitch, full-mesh, cube-mesh, mi250x, nvlink-pairs, pcie, torus."),
        ("profile.link.infiniband.efficiency", 85, "Write a share like 0.85 or 85%."),
        ("model", "llama2", "llama2-7b, llama2-13b, llama2-70b."),
    ],
)
def test_the_name_of_a_family_is_answered_with_its_members_and_not_with_a_guess(key, written, fix):
    with pytest.raises(InputError) as refusal:
        load_scenario("llama70b_128xh100", {key: written})
    assert refusal.value.message.endswith(fix)


@pytest.mark.parametrize("name", ["net/config.json", "./net", "x" * 300 + "/config.json"])
def test_a_missing_configuration_is_blamed_on_the_line_that_names_it(saved, name):
    with pytest.raises(InputError, match=r"s\.yaml:2: model: .*no such file"):
        load_scenario(saved(CLEAN.replace("llama3-8b", name)))


def test_an_empty_name_is_that_of_the_file(saved):
    assert load_scenario(saved(CLEAN.replace(" Trial", ""))).name == "s"
