"""The files given to a calibration, told apart by what they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from simulator.errors import InputError
from simulator.files import is_present, read_text
from simulator.scenario.cluster import Cluster
from simulator.scenario.document import read_document
from simulator.scenario.references import find_file, shipped_files
from simulator.scenario.scenario import Hardware, Scenario, load_hardware, load_scenario
from simulator.studies.calibration.evidence import Series, log_series, step_point, table_series
from simulator.studies.calibration.log_hardware import catalog_device, hardware_of
from simulator.studies.calibration.log_lines import check_rows
from simulator.studies.calibration.logs import Given, LoggedTest, read_log
from simulator.studies.validation.kinds import check_columns
from simulator.studies.validation.tables import find_header, table_rows
from simulator.units import counted

LIMIT_BYTES = 256 * 2**20


@dataclass
class Inputs:
    """Everything that was read. `notes` says what was assumed or left out."""

    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tests: list[LoggedTest] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    scenarios: list[Scenario] = field(default_factory=list)
    topologies: list[Hardware] = field(default_factory=list)
    steps: list[tuple[Scenario, float]] = field(default_factory=list)


def read_inputs(
    sources: Sequence[str | Path | Scenario],
    step_times_s: Sequence[float],
    topology: str | Path | None,
    changes: Mapping[str, Any],
    given: Given,
) -> Inputs:
    """Logs, tables, a topology, and scenarios with one measured step time each. `changes` are as for `--set`."""
    inputs = Inputs()
    described = [found for source in sources if (found := _read(inputs, source, changes, given))]
    inputs.topologies = [_topology(each, inputs.tests, changes, given) for each in (*described, topology) if each]
    inputs.files += [file for each in (*inputs.scenarios, *inputs.topologies) for file in each.files]
    _check(inputs, step_times_s, changes, given)
    hardware = hardware_of(inputs.tests, _cluster(inputs, given), given, inputs.notes) if inputs.tests else []
    inputs.series += [log_series(*pair, given.algorithm) for pair in zip(inputs.tests, hardware, strict=True)]
    inputs.steps = list(zip(inputs.scenarios, step_times_s, strict=False))
    for scenario, time_s in inputs.steps:
        name = scenario.name or "a scenario"
        inputs.series.append(Series(f"step of {name}", [step_point(name, scenario, time_s)]))
    return inputs


def _read(inputs: Inputs, source: str | Path | Scenario, changes: Mapping[str, Any], given: Given) -> Path | None:
    """Add a source to the inputs. A topology's path comes back instead, to be read once the logs have been."""
    # Calibration starts from the shipped constants, so a scenario may already name the profile that it is to write.
    afresh = {**changes, "profile": None}
    if isinstance(source, Scenario):
        inputs.scenarios.append(source.set(afresh))
        return None
    path = Path(source)
    if not is_present(path):
        shipped = [folder for folder in ("scenarios", "topologies") if path.stem in shipped_files(folder)]
        path = find_file(path, shipped[0]) if shipped else path
    inputs.files.append(path)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml") and {"model", "cluster"} & read_document(path).data.keys():
        inputs.scenarios.append(load_scenario(path, afresh))
    elif suffix in (".yaml", ".yml", ".graphml"):
        return path
    elif find_header(text := read_text(path, LIMIT_BYTES))[1]:
        rows = table_rows(text, str(path))
        check_columns(rows, str(path), measured=True)
        check_rows(len(rows), str(path))
        inputs.series += table_series(rows, str(path), inputs.notes)
    else:
        inputs.tests += read_log(text, str(path), given, inputs.notes)
        check_rows(sum(len(test.times_s) for test in inputs.tests), str(path))
    return None


def _topology(source: str | Path, tests: Sequence[LoggedTest], changes: Mapping[str, Any], given: Given) -> Hardware:
    # A bare graph does not say what its GPUs are, but a log does.
    logged = [name for test in tests for name in map(catalog_device, test.devices) if name]
    is_graph = Path(source).suffix.lower() == ".graphml"
    device = {"cluster.node.accelerator": logged[0]} if is_graph and logged else {}
    return load_hardware(source, device | _on_hardware(changes, given))


def _on_hardware(changes: Mapping[str, Any], given: Given) -> dict[str, Any]:
    """The changes that concern a topology, the options among them."""
    options = {"node.accelerator": given.accelerator, "fabric.link": given.link, "node.nics": given.nics}
    jobs = Scenario.model_fields.keys() - Hardware.model_fields.keys()
    own = {key: value for key, value in changes.items() if key.partition(".")[0] not in jobs}
    return own | {f"cluster.{key}": value for key, value in options.items() if value}


def _cluster(inputs: Inputs, given: Given) -> Cluster | None:
    """The user's own description of where the logs were made, if there is one."""
    if inputs.topologies:
        return inputs.topologies[0].cluster
    if not inputs.scenarios:
        return None
    inputs.notes.append(f"The logs are taken to be from the cluster of '{inputs.scenarios[0].name}' (--topology).")
    return inputs.scenarios[0].set(_on_hardware({}, given)).cluster


def _check(inputs: Inputs, step_times_s: Sequence[float], changes: Mapping[str, Any], given: Given) -> None:
    scenarios, times = len(inputs.scenarios), len(step_times_s)
    if scenarios != times and (times or scenarios > 1 or not inputs.tests):
        message = f"got {counted(scenarios, 'scenario')} and {counted(times, 'step time')}."
        raise InputError(f"{message} Give each scenario its measured step, in order, such as --step-time 12.5s.")
    if not (inputs.tests or inputs.series or times):
        raise InputError("there is nothing to fit. Give a log, a table, or a scenario with --step-time.")
    if len(inputs.topologies) > 1:
        raise InputError("there are several topologies. Calibrate one cluster at a time.")
    if changes and not (inputs.scenarios or inputs.topologies):
        raise InputError("--set changes a scenario or a topology, and there is none. Add --topology.")
    if not inputs.tests:
        unused = [f"--{each.name.replace('_', '-')}" for each in fields(given) if getattr(given, each.name)]
        if unused := unused + ["the topology"] * len(inputs.topologies):
            inputs.notes.append(f"There is no log, so these have no effect: {', '.join(unused)}.")
