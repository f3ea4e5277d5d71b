"""What a prediction takes for granted, in sentences."""

from simulator.catalog.models import Measured
from simulator.report.words import NOT_MODELLED
from simulator.scenario.scenario import Scenario

_ROUTING = {
    "adaptive": "Traffic is spread evenly over all shortest paths, as ideal adaptive routing would spread it.",
    "ecmp": "Each flow is hashed to one path (ECMP). Another `simulation.seed` gives other collisions.",
}
_PLACEMENT = {
    "packed": "The job's ranks fill neighbouring nodes in order.",
    "random": "The job's nodes are shuffled over the cluster.",
}


def assumptions(scenario: Scenario) -> list[str]:
    """Those that a reader should weigh before acting on the figures."""
    cluster, device = scenario.cluster, scenario.cluster.node.accelerator
    constants = (
        "the profile that the scenario names" if scenario.profile else "constants fitted to published measurements"
    )
    compute = f"Compute times follow from each operator's shape on {device.name}, with dense peaks and {constants}."
    faster = ", ".join(f"{resource} x {factor:g}" for resource, factor in scenario.what_if.items())
    faults = ", ".join(scenario.faults.model_dump(exclude_defaults=True))
    sentences = [
        "Compute times are those that the scenario gives." if isinstance(scenario.model, Measured) else compute,
        f"No source confirms these figures of {device.name}: {', '.join(device.unverified)}." * bool(device.unverified),
        f"What overlaps and what is fused follow the defaults of {scenario.training.framework.name}, unless set below."
        + " No communication runs beside compute." * (not scenario.training.overlap),
        "A graph given in Python took the place of the wiring in the scenario below."
        * (scenario.own_graph is not None),
        _PLACEMENT[cluster.placement],
        _ROUTING[cluster.fabric.routing],
        NOT_MODELLED,
        f"These faults apply in every step: {faults}."
        if faults
        else "No GPU or link is faulty during a step, and no other job shares the network.",
        f"Some hardware runs at another speed than its own: {faster}." * bool(faster),
    ]
    return [sentence for sentence in sentences if sentence]
