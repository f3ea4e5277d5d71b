"""A row of a table of training runs as an ordinary scenario. Labels and measured columns are never read."""

import math
from collections.abc import Mapping
from typing import Any

from simulator.catalog.tables import table
from simulator.errors import InputError
from simulator.fields import fold
from simulator.scenario.scenario import Scenario, load_scenario
from simulator.studies.validation.cells import count, number
from simulator.studies.validation.hardware import table_cluster

REQUIRED = ("accelerator", "gpus", "global_batch")
IMAGE_SIZE, IMAGE_CLASSES = 224, 1000
RESNET_50_B = 0.0256

Row = Mapping[str, str]


def training_scenario(row: Row) -> Scenario:
    """The scenario that a row describes. An empty or absent cell takes its default."""
    for column in REQUIRED:
        if not row.get(column):
            raise InputError("is missing.", column)
    degrees = "dp tp pp cp ep virtual_stages schedule sharding sequence_parallel tp_overlap"
    training = _cells(row, "seq_len global_batch micro_batch precision recompute compiled")
    if fold(row.get("flash_attention", "")) == "false":
        training["attention"] = "unfused"
    if name := fold(row.get("framework", "")):
        training["framework"] = name if name in table("frameworks") else {"name": name, "family": "pytorch"}
    parallelism = _cells(row, degrees)
    return load_scenario(
        {"model": _model(row), "cluster": _cluster(row), "parallelism": parallelism, "training": training}
    )


def _cells(row: Row, columns: str) -> dict[str, Any]:
    return {column: row[column] for column in columns.split() if row.get(column)}


def _model(row: Row) -> str | dict[str, Any]:
    family = fold(row.get("family", ""))
    if family == "cnn":
        if not math.isclose(number(row, "params_b") or RESNET_50_B, RESNET_50_B, rel_tol=0.2):
            raise InputError("is not that of ResNet-50, which is what `cnn` stands for.", "params_b")
        return "resnet-50"
    shape = _cells(row, "layers hidden heads kv_heads head_dim ffn_hidden gated_ffn vocab tied_embeddings")
    shape |= _cells(row, "experts experts_per_token")
    # A table tells only whether the MLP is gated. Gated models follow Llama in the rest, and the others GPT.
    if fold(shape.get("gated_ffn", "")) != "true":
        shape |= {"bias": True, "norm_vectors": 2} | ({} if family == "vit" else {"positions": row.get("seq_len") or 0})
    if family == "vit":
        side = math.isqrt(max((count(row, "seq_len") or 197) - 1, 1))
        patch = max(round(IMAGE_SIZE / side), 1)
        shape |= {"image_size": side * patch, "patch_size": patch, "classes": IMAGE_CLASSES, "vocab": 0}
    return shape | {"kind": "decoder" if family in ("", "moe") else family}


def _cluster(row: Row) -> dict[str, Any]:
    gpus = count(row, "gpus") or 1
    return table_cluster(
        row["accelerator"],
        gpus,
        count(row, "gpus_per_node") or min(gpus, 8),
        row.get("intra_node", ""),
        row.get("inter_node", ""),
        None,
        number(row, "inter_node_gbps_per_node"),
        number(row, "added_latency_ms") or 0,
    )
