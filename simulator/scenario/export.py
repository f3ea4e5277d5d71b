"""A scenario written out in full."""

from typing import Any

from simulator.scenario.scenario import Hardware
from simulator.scenario.yaml_text import dumped


def resolved_yaml(scenario: Hardware) -> str:
    """YAML with every default, catalog entry and named file filled in, so that it loads without them.

    Only a GraphML graph stays a path. Keys that are derived from others, such as `dp`, stay absent.
    """
    data: dict[str, Any] = scenario.model_dump(mode="json", exclude_none=True)
    data["cluster"].pop("topology", None)
    if scenario.cluster.graph:
        data["cluster"]["graph"] = str(scenario.cluster.graph.resolve())
    first = {key: data[key] for key in ("name", "model") if key in data}
    return dumped(first | data)
