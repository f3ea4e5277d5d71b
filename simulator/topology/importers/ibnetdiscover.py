"""What `ibnetdiscover` prints: a record per switch and adapter, with a line per cabled port."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from simulator.errors import InputError, blaming
from simulator.scenario.hostlists import natural
from simulator.topology.importers.adapters import Adapter, AdapterPort, as_name, group_into_hosts
from simulator.topology.importers.found import FoundFabric, Notes, named
from simulator.units import counted

SIGN = re.compile(r'^[ \t]*(Switch|Ca)[ \t]+[0-9]+[ \t]+"', re.MULTILINE)

# Gb/s of data per lane, after line coding.
_LANE = {"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 13.64, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
_RECORD = re.compile(r'(Switch|Ca|Rt)\s+[0-9]+\s+"([^"]+)"\s*(?:#\s*"(.*)")?')
_PORT = re.compile(r'\[([0-9]{1,4})\][^"]*"([^"]+)"\[([0-9]{1,4})\][^#]*(?:#(?:[^"]*"(.*)")?(.*))?')
_SPEED = re.compile(rf"\b(1|2|4|8|12)x({'|'.join(_LANE)})\b", re.IGNORECASE)
_MANAGED_SWITCH = re.compile(r"MF[0-9]+;([^:]+):[^/]*(?:/(?!U[0-9]+$)([^/]+))?.*")
_KIND_OF_PREFIX = {"S": "Switch", "H": "Ca"}


class _End(NamedTuple):
    device: str
    port: int


class _Capture:
    """Devices by id, and each link once, although both of its ends list it."""

    def __init__(self) -> None:
        self.kinds: dict[str, str] = {}
        self.descriptions: dict[str, str] = {}
        self.speeds: dict[tuple[_End, _End], set[float]] = {}
        self._peer: dict[_End, _End] = {}
        self._current = ""

    def add(self, line: str) -> None:
        if record := _RECORD.match(line):
            kind, self._current, description = record.groups("")
            self.kinds[self._current], self.descriptions[self._current] = kind, description
        elif (port := _PORT.fullmatch(line)) and self._current:
            self._add_link(*port.groups(""))
        elif re.match(r"\[[0-9]+\]|(Switch|Ca)\s+[0-9]", line):
            raise InputError("is not a whole line of a record. Give the output of `ibnetdiscover`, unwrapped.")

    def _add_link(self, port: str, peer: str, peer_port: str, description: str, rest: str) -> None:
        here, there = _End(self._current, int(port)), _End(peer, int(peer_port))
        for end, other in ((here, there), (there, here)):
            if self._peer.setdefault(end, other) != other:
                raise InputError(f"port {end.port} of {end.device} has two cables. Give one capture, taken at rest.")
        self.descriptions.setdefault(peer, description)
        speeds = self.speeds.setdefault((min(here, there), max(here, there)), set())
        if speed := _SPEED.search(rest):
            speeds.add(int(speed[1]) * _LANE[speed[2].upper()] * 1e9 / 8)

    def kind(self, device: str) -> str:
        if "aggregation node" in self.descriptions[device].lower():
            return "Aggregation"
        return self.kinds.get(device) or _KIND_OF_PREFIX.get(device[0], "Rt")


def _switch_names(capture: _Capture) -> dict[str, str]:
    """The name that a switch was given or, where several share a vendor's default, one made of its GUID."""
    given = {}
    for device, description in capture.descriptions.items():
        if capture.kind(device) == "Switch":
            managed = _MANAGED_SWITCH.fullmatch(description)
            given[device] = as_name("-".join(filter(None, managed.groups())) if managed else description)
    times = Counter(given.values())
    return {
        device: name if name and times[name] == 1 else as_name(f"switch-{device.removeprefix('S-')}")
        for device, name in given.items()
    }


def read(text: str, path: Path, notes: Notes) -> FoundFabric:
    """The fabric with every cable at its real speed."""
    capture = _Capture()
    for number, line in enumerate(text.splitlines(), 1):
        with blaming(where=f"{path}:{number}"):
            capture.add(line.strip())
    switches, kinds = _switch_names(capture), Counter(map(capture.kind, capture.descriptions))
    cables: Counter[tuple[str, str, float | None]] = Counter()
    adapters: dict[str, Adapter] = {}
    strays = 0
    for ends, speeds in capture.speeds.items():
        (a, port_a), (b, port_b) = sorted(ends, key=lambda end: end.device in switches)
        speed = min(speeds, default=None)
        if a in switches and a != b:
            cables[switches[a], switches[b], speed] += 1
        elif b in switches and capture.kind(a) == "Ca":
            adapter = adapters.setdefault(a, Adapter(capture.descriptions[a], []))
            adapter.ports.append(AdapterPort(port_a, switches[b], port_b, speed))
        else:
            strays += capture.kind(a) != "Aggregation"
    if not adapters:
        raise InputError("has no adapter that is cabled to a switch.", where=str(path))
    _note_oddities(capture, switches, strays, notes)
    counts = {"switches": len(switches), "adapters": kinds["Ca"] + kinds["Aggregation"], "links": len(capture.speeds)}
    found = FoundFabric({}, sorted(switches.values(), key=natural), counts, cables)
    group_into_hosts(list(adapters.values()), found, notes)
    return found


def _note_oddities(capture: _Capture, switches: dict[str, str], strays: int, notes: Notes) -> None:
    if inside := sum(capture.kind(device) == "Aggregation" for device in capture.descriptions):
        notes.ignored.append(f"{counted(inside, 'aggregation node')} and their links: they are inside the switches.")
    if strays:
        notes.ignored.append(f"{counted(strays, 'link')} to a router, between adapters, or from a switch to itself.")
    if disputed := sum(len(speeds) > 1 for speeds in capture.speeds.values()):
        notes.assumed.append(f"The slower speed for {counted(disputed, 'link')} whose two ends disagree.")
    if unlisted := [switches.get(device, device) for device in capture.descriptions if device not in capture.kinds]:
        notes.problems.append(
            f"The capture may be cut short: no record of {counted(len(unlisted), 'cabled device')} ({named(unlisted)})."
        )
