"""The links in depth, in the terminal."""

from rich.console import Group
from rich.table import Table

from simulator.report import words
from simulator.report.terminal import facts, spaced, table, text
from simulator.report.words import Data
from simulator.units import counted, format_bandwidth, format_size, format_time


def link_report(run: Data) -> Group:
    """Which links limit the step and which are only busy, then the figures by tier and by link."""
    if not run["links"]["hottest"]:
        return Group(text("No link carries anything in this step."))
    lines = {"Limiting": _limiting, "Only busy": _only_busy, "Cut": _cut, "Enough": _enough, "Sent": _sent}
    said = facts((label, sentence(run)) for label, sentence in lines.items())
    return spaced([said, _tiers(run), _hottest(run), text(words.NOT_MODELLED, "dim")])


def _sent(run: Data) -> str:
    parts = [
        f"{format_size(sum(sent.values()))} over {words.RESOURCES[tier]} ({_mix(sent)})"
        for tier, sent in run["links"]["sent_per_gpu_bytes"].items()
    ]
    return f"By each GPU in a step: {'; '.join(parts)}." if parts else ""


def _tiers(run: Data) -> Table:
    step_s = run["step_time_s"]
    rows = [
        [
            tier["tier"],
            f"{tier['links']:,}",
            *(f"{share:.1%}" for share in (tier["mean_load"], tier["peak_load"], tier["full_s"] / step_s)),
            format_time(tier["saved_s"]),
            _mix(tier["carried_bytes"]),
        ]
        for tier in run["links"]["tiers"]
    ]
    return table(
        ["tier", "links", "mean load", "peak load", "full", "2x saves", "bytes"], rows, ["tier", "bytes"], ["links"]
    )


def _hottest(run: Data) -> Table:
    rows = [
        [
            _name(link),
            link["tier"],
            f"{link['alike']:,}",
            f"{link['load']:.1%}",
            f"{link['full_s'] / run['step_time_s']:.1%}",
            _collective(link["when_full"]),
            _collective(link["mostly"]),
        ]
        for link in run["links"]["hottest"]
    ]
    return table(
        ["hottest links", "tier", "alike", "load", "full", "when full", "bytes"],
        rows,
        ["hottest links", "tier", "when full", "bytes"],
        ["alike", "bytes", "tier"],
    )


def _name(link: Data) -> str:
    return f"{link['source']} -> {link['target']}"


def _collective(part: Data | None, of: str = "") -> str:
    """A collective, after its share of a link."""
    return f"{part['share']:.0%}{of} {part['traffic']} {part['op'].replace('_', '-')}" if part else ""


def _how_full(link: Data, step_s: float) -> str:
    if not link["when_full"]:
        return f"is never full; its bytes are {_collective(link['mostly'])}"
    return f"is full for {link['full_s'] / step_s:.1%} of the step, {_collective(link['when_full'], ' of it')}"


def _mix(carried_bytes: Data) -> str:
    total = sum(carried_bytes.values())
    largest_first = sorted(carried_bytes.items(), key=lambda item: -item[1])
    return ", ".join(f"{kind} {size / total:.0%}" for kind, size in largest_first if size > total / 200) or "idle"


def _limiting(run: Data) -> str:
    step_s, links = run["step_time_s"], run["links"]
    tier = max(links["tiers"], key=lambda tier: tier["saved_s"])
    link = next((link for link in links["hottest"] if link["tier"] == tier["tier"]), None)
    if link is None or tier["saved_s"] < words.NEGLIGIBLE * step_s:
        return f"No link: doubling any one tier saves under {words.NEGLIGIBLE:.0%} of the step."
    doubled = "the tier" + " and those above it" * (tier["tier"] == "uplinks" and links["core_follows_uplinks"])
    name, others = words.RESOURCES[tier["tier"]], f", like {link['alike']:,} more one-way links," * bool(link["alike"])
    return (
        f"{name[0].upper()}{name[1:]}. {_name(link)}{others} {_how_full(link, step_s)}. Doubling {doubled} saves "
        f"{format_time(tier['saved_s'])} ({tier['saved_s'] / step_s:.1%}). Check with {words.set_flags(tier['set'])}"
    )


def _only_busy(run: Data) -> str:
    """The tier that is full for longest though doubling it would gain nothing worth having."""
    step_s = run["step_time_s"]
    idle_gain = [t for t in run["links"]["tiers"] if t["saved_s"] < words.NEGLIGIBLE * step_s <= t["full_s"]]
    if not idle_gain:
        return ""
    tier = max(idle_gain, key=lambda tier: tier["full_s"])
    return (
        f"Doubling {words.RESOURCES[tier['tier']]} saves under {words.NEGLIGIBLE:.0%}, "
        f"though a link there is full for {tier['full_s'] / step_s:.0%} of the step."
    )


def _cut(run: Data) -> str:
    parts = [
        f"{counted(tier['links'], 'link')} of tier {tier['tier']}, at {tier['mean_load']:.1%} load"
        for tier in run["links"]["cut"]
    ]
    return f"{words.bisection(run['bisection'])} through {' and '.join(parts)}." if parts else ""


def _enough(run: Data) -> str:
    if not (least := run["links"]["least_bisection"]):
        return ""
    links = " and ".join(words.RESOURCES[resource] for resource in least["resources"])
    return (
        f"A bisection of {format_bandwidth(least['bytes_per_s'])}{' or less' * least['less_may_do']} costs under "
        f"{least['tolerance']:.0%} of the step against no limit: {links} at {least['factor']:g} times their speed. "
        f"Check with {words.set_flags(least['set'])}"
    )
