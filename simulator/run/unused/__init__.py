"""Keys that were given but have no effect where they stand."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from simulator.catalog.constants import shipped
from simulator.catalog.models import Measured, Transformer
from simulator.catalog.tables import table
from simulator.errors import nearest_fix
from simulator.network.network import CORE, UPLINKS
from simulator.run.machine import Machine
from simulator.run.run import Run
from simulator.run.unused.hardware import Rule, hardware_rules, survey_rules
from simulator.run.unused.job import job_rules
from simulator.scenario.document import Origin, read_document
from simulator.scenario.references import shipped_files
from simulator.scenario.scenario import Hardware, load_hardware
from simulator.units import format_count

# Several times the largest batches that models are trained with.
MOST_TOKENS_IN_A_STEP = 2**30


def unused_keys(run: Run) -> list[str]:
    """A sentence for each key of the scenario that changes nothing, or less than it seems to."""
    return [*unused_by_key(run).values(), *cautions(run)]


def unused_in_all(runs: Sequence[Run]) -> list[str]:
    """The same for several runs, less each key that does matter to another that was given it in the same place."""
    unused = [(run.scenario, unused_by_key(run)) for run in runs]

    def matters(key: str, given: Hardware) -> bool:
        others = (other for other, idle in unused if key not in idle and other.origin(key) == given.origin(key))
        return any(_value(other, key) == _value(given, key) for other in others)

    sentences = [sentence for given, idle in unused for key, sentence in idle.items() if not matters(key, given)]
    return list(dict.fromkeys([*sentences, *(sentence for run in runs for sentence in cautions(run))]))


def unused_by_key(run: Run) -> dict[str, str]:
    """The dotted keys that could be left out with no change, each with its sentence."""
    return _sentences(run.scenario, [*hardware_rules(run.scenario, run.machine), *job_rules(run)])


def unused_hardware_keys(hardware: Hardware, machine: Machine) -> list[str]:
    """The sentences for a network that is studied without a job."""
    rules = [*hardware_rules(hardware, machine), *survey_rules(hardware, machine)]
    return [*_sentences(hardware, rules).values(), *hardware.notes, *_unbuilt_faults(hardware, machine)]


def _unbuilt_faults(hardware: Hardware, machine: Machine) -> Iterator[str]:
    if names := machine.unbuilt_switches(machine.network.index):
        reason = "at this size the fabric needs no such tier. Add GPUs, or lower cluster.fabric.nodes_per_leaf"
        yield _located(hardware.origin("faults"), f"a fault at {' or '.join(names[:8])} has no effect: {reason}.")


def _sentences(given: Hardware, rules: Iterable[Rule]) -> dict[str, str]:
    found = {}
    for applies, reason, section, names in rules:
        for key in (f"{section}.{name}" for name in names.split() if applies):
            if key not in found and _is_own_choice(given, key):
                found[key] = _located(given.origin(key), f"{key} has no effect: {reason}.")
    return found


def _located(origin: Origin | None, sentence: str) -> str:
    return ": ".join(filter(None, (str(origin or ""), sentence)))


def _is_own_choice(given: Hardware, key: str) -> bool:
    """Whether the user asked for something by that key. A default, or a description that serves every job, does not."""
    section, _, name = key.rpartition(".")
    if (origin := given.origin(key)) is None or section == "what_if":
        return origin is not None
    value, default = _value(given, key), type(_value(given, section)).model_fields[name].default
    # A framework's defaults are those of its `base`.
    if section != "training.framework" and (value == default or (value is False and default is None)):
        return False
    # A config.json has a `source`, and so has a model or a framework in a written-out scenario.
    source = given.origin(f"{section}.source")
    return not (source and source.file and source.file == origin.file) and not _is_as_shipped(given, key, origin)


def _is_as_shipped(given: Hardware, key: str, origin: Origin) -> bool:
    """Whether a shipped topology says the same. Its copies, written-out scenarios among them, keep its description."""
    described = given.origin("cluster.description")
    if not (key.startswith("cluster.") and described and described.file == origin.file):
        return False
    files = shipped_files("topologies").values()
    if origin.file and origin.file.resolve() in map(Path.resolve, files):
        return True
    alike = (file for file in files if read_document(file).get("description") == given.cluster.description)
    return any(_value(load_hardware(file), key) == _value(given, key) for file in alike)


def _value(given: Hardware, key: str) -> Any:
    value: Any = given
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def cautions(run: Run) -> Iterator[str]:
    """Sentences on settings that do have an effect, but not the one that they seem to."""
    job, scenario = run.job, run.scenario
    yield from scenario.notes
    yield from _unbuilt_faults(scenario, run.machine)
    ratios, tiers = scenario.cluster.fabric.oversubscription, run.machine.network.tier
    two_tiers = run.machine.is_generated and UPLINKS in tiers and CORE not in tiers
    key = "cluster.fabric.oversubscription"
    if two_tiers and len(ratios) > 1 and 1 not in ratios[:2] and _is_own_choice(scenario, key):
        yield _located(scenario.origin(key), f"{key}: only the first figure counts, since there are only two tiers.")
    if job.sharding != scenario.parallelism.sharding and job.layout.dp * job.layout.cp > 1:
        sentence = "parallelism.sharding: zero2 runs as zero1, since a pipeline accumulates whole gradients."
        yield _located(scenario.origin("parallelism.sharding"), sentence)
    if isinstance(job.model, Measured) and job.layout.pp > 1 and job.model.boundary is None:
        sentence = "model.boundary is not given, so the stages send each other no bytes. Give a size such as 32 MB."
        yield _located(scenario.origin("model"), sentence)
    if isinstance(job.model, Transformer) and job.global_batch * (job.seq_len or 0) > MOST_TOKENS_IN_A_STEP:
        tokens = format_count(job.global_batch * (job.seq_len or 0))
        sentence = f"training.global_batch counts sequences, not tokens: a step has {tokens} tokens."
        yield _located(scenario.origin("training.global_batch"), sentence)
    yield from _unknown_owners(run)


def _unknown_owners(run: Run) -> Iterator[str]:
    """A profile may serve other hardware than this run's. But a name that nothing has is a slip."""
    if not run.scenario.profile:
        return
    framework = run.job.training.framework
    entries = [entry for kind in ("accelerators", "links", "frameworks") for entry in table(kind).items()]
    known = {
        *(name.partition(".")[2].rpartition(".")[0] for name in shipped()),
        *run.machine.network.technologies,
        *(name for device in run.devices for name in (device.name, device.family)),
        *(framework.name, framework.family),
        *(each for name, figures in entries for each in (name, figures.get("family", name))),
    }
    for name in run.scenario.profile:
        if (owner := name.partition(".")[2].rpartition(".")[0]) not in known:
            sentence = f"profile.{name} has no effect: nothing is called '{owner}'. {nearest_fix(owner, sorted(known))}"
            yield _located(run.scenario.origin("profile"), sentence)
