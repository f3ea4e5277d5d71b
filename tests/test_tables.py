"""Tables of measurements as people and spreadsheets save them."""

import pytest

from simulator.catalog.tables import DATA
from simulator.errors import InputError, InputWarning
from simulator.studies.validation.tables import read_table, shipped_rows, table_rows
from simulator.studies.validation.training_runs import training_scenario

CLEAN = "id,accelerator,gpus,hidden,gated_ffn,step_time_s\na,h100-sxm,8,4096,true,1.25\nb,b200,16,8192,false,\n"
ROWS = [
    {"id": "a", "accelerator": "h100-sxm", "gpus": "8", "hidden": "4096", "gated_ffn": "true", "step_time_s": "1.25"},
    {"id": "b", "accelerator": "b200", "gpus": "16", "hidden": "8192", "gated_ffn": "false", "step_time_s": ""},
]
SAVED = {
    "clean": CLEAN,
    "windows": "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "german": "sep=;\n" + CLEAN.replace(",", ";").replace("1.25", "1,25").replace("4096", "4.096"),
    "french": CLEAN.replace(",", ";").replace("1.25", "1,25").replace("4096", "4\N{NARROW NO-BREAK SPACE}096"),
    "thousands": CLEAN.replace("4096", '"4,096"'),
    "title and gaps": "Runs of March, by job\n,,,\n\n" + CLEAN.replace("\nb", "\n,,,,,\n\nb"),
    "headings": CLEAN.replace("gpus", " GPUs ").replace("step_time_s", "Step time (s)"),
    "spreadsheet values": CLEAN.replace("true", "TRUE").replace("false", "No").replace(",8,", ",8.0,"),
    "units": CLEAN.replace("\na", "\n,,-,-,,s\na").replace("1.25", "1.25 s"),
    "no value": CLEAN.replace("false,", "false,n/a"),
    "short row": CLEAN.replace("false,", "false"),
    "other columns": "\n".join(f'"x, y",{line},' for line in CLEAN.splitlines()),
    "total and note": f"{CLEAN}Total,,24,,,1.25\nMeasured in 2026\n",
    "header again": CLEAN.replace("\nb", f"\n{CLEAN.splitlines()[0]}\nb"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "t.csv").write_bytes(SAVED[saved].encode())
    assert read_table(tmp_path / "t.csv") == ROWS


def test_rows_know_their_lines():
    assert [row.where for row in table_rows(SAVED["title and gaps"], "t.csv")] == ["t.csv:5", "t.csv:8"]


@pytest.mark.parametrize(("other", "value"), [("2,5", "1.234"), ("2.5", "1234")])
def test_the_rest_of_a_column_says_what_a_comma_is(other, value):
    text = f"accelerator;bytes;time_us\nb200;8;1,234\nb200;8;{other}"
    assert table_rows(text, "t.csv")[0]["time_us"] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("accelerator;bytes;time_us\nb200;8;1,234", r"t.csv:2: time_us: '1,234' could be 1.234 or 1234"),
        (CLEAN.replace("1.25", "1,25"), "t.csv:2: has 7 cells under 6 columns"),
        (CLEAN.replace("hidden", "GPUs"), "t.csv:1: two columns are named 'gpus'"),
        (CLEAN.replace("\na,", '\n"a,'), "t.csv:2: .*quotation mark"),
        (CLEAN.splitlines()[0], "has no rows"),
        (CLEAN + "c,b200,8\n" * 50_000, "over the limit of 50,000 rows"),
        ("", "no header"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_ambiguous_or_broken_is_named(text, message):
    with pytest.raises(InputError, match=message):
        table_rows(text, "t.csv")


def test_a_misspelt_column_is_not_dropped_in_silence():
    with pytest.warns(InputWarning, match="'hiden' is not read. Did you mean 'hidden'"):
        table_rows(CLEAN.replace("hidden", "hiden"), "t.csv")


def test_an_unknown_framework_is_not_replaced_in_silence():
    with pytest.warns(InputWarning, match="t.csv:2: framework: 'torch-titan' is not .* Did you mean 'torchtitan'"):
        table_rows("accelerator,gpus,framework\nb200,8,torch-titan\nb200,8,NeMo", "t.csv")


RUN = {"accelerator": "h100-sxm", "gpus": "16", "global_batch": "64", "family": "cnn"}


@pytest.mark.parametrize("column", ["gpus", "gpus_per_node", "inter_node_gbps_per_node", "added_latency_ms"])
@pytest.mark.parametrize("cell", ["-1", "inf", "nan", "1e400", "fast"])
def test_a_cell_that_is_no_figure_is_refused_by_its_column(column, cell):
    with pytest.raises(InputError, match=f"^{column}: "):
        training_scenario(RUN | {column: cell})


def test_no_network_is_a_figure_only_for_one_node():
    assert training_scenario(RUN | {"gpus": "8", "inter_node_gbps_per_node": "0", "added_latency_ms": "0"})
    with pytest.raises(InputError, match="rate is 0, but there are several nodes"):
        training_scenario(RUN | {"inter_node_gbps_per_node": "0"})


def test_another_cnn_is_not_taken_for_resnet_50():
    assert training_scenario(RUN | {"params_b": "0.025"}).model.name == "resnet-50"
    with pytest.raises(InputError, match="params_b: is not that of ResNet-50"):
        training_scenario(RUN | {"params_b": "0.138"})


@pytest.mark.parametrize("name", ["training_runs", "collectives"])
def test_the_shipped_tables_come_through_unchanged(name):
    plain = [{column: cell.removesuffix(".0") for column, cell in row.items()} for row in shipped_rows(name)]
    assert read_table(DATA / "measured" / f"{name}.csv") == plain


def test_labels_stay_as_typed_while_wide_digits_are_read(tmp_path):
    label, path = "run \N{NUMERO SIGN}2", tmp_path / "runs.csv"
    path.write_text(f"id,accelerator,gpus,global_batch\n{label},h100-sxm,\N{FULLWIDTH DIGIT EIGHT},64\n", "utf-8")
    (row,) = read_table(path)
    assert (row["id"], row["gpus"]) == (label, "8")
