"""NCCL's topology XML: a dump (`NCCL_TOPO_DUMP_FILE`), or a cloud's hint file that lists only PCI devices."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from simulator.catalog.links import catalog_link
from simulator.errors import InputError
from simulator.topology.importers.found import MAX_NODE_DEVICES, FoundNode, Nic, Notes, Part
from simulator.units import counted

SIGN = re.compile(r"<system[\s>]")
MAX_ELEMENTS = 20_000
MAX_DEPTH = 32

# PCI device ids, from the table of compatible GPUs in NVIDIA's open-gpu-kernel-modules.
_ACCELERATORS = {
    "0x20b0": "a100-sxm-40gb",
    "0x20b2": "a100-sxm-80gb",
    "0x20b5": "a100-pcie-80gb",
    "0x20f1": "a100-pcie-40gb",
    "0x2204": "rtx-3090",
    "0x2230": "rtx-a6000",
    "0x2324": "h800-sxm",
    "0x2330": "h100-sxm",
    "0x2331": "h100-pcie",
    "0x2335": "h200-sxm",
}
# These Broadcom switches show themselves as nested ones but carry full rate between all ports. NCCL flattens them too.
_FLAT_SWITCHES = {("0x1000", "0xc010"), ("0x1000", "0xc030")}
_GPU_CLASS, _NIC_CLASS, _INFINIBAND_CLASS, _NVSWITCH_CLASS = "0x03", "0x02", "0x0207", "0x068000"


@dataclass(eq=False)
class _Element:
    tag: str
    attributes: dict[str, str]
    where: str
    children: list["_Element"] = field(default_factory=list)

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "").strip().lower()

    def under(self, *tags: str) -> list["_Element"]:
        """Children with the first tag, their children with the second, and so on."""
        found = [child for child in self.children if child.tag == tags[0]]
        return [deeper for child in found for deeper in child.under(*tags[1:])] if tags[1:] else found

    def number(self, name: str) -> float:
        """The number that an attribute starts with; 0 if it is unknown."""
        match = re.match(r"[0-9]+(\.[0-9]+)?", self[name])
        if match and float(match[0]) > 1e8:
            raise InputError(f"`{name}` is too large, at {match[0][:20]}.", where=self.where)
        return float(match[0]) if match else 0.0


def _parse(text: str, path: Path) -> _Element:
    parser, stack = expat.ParserCreate(), [_Element("", {}, str(path))]
    elements = iter(range(MAX_ELEMENTS))

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag, attributes, f"{path}:{parser.CurrentLineNumber}")
        if next(elements, None) is None or len(stack) > MAX_DEPTH:
            limit = f"{MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels"
            raise InputError(f"is over the limit of {limit}.", where=element.where)
        stack[-1].children.append(element)
        stack.append(element)

    def refuse_doctype(*_: object) -> None:
        # Entities can be declared nowhere else, so none is ever expanded or fetched.
        raise InputError(
            "has a DOCTYPE, which NCCL never writes. Remove it.", where=f"{path}:{parser.CurrentLineNumber}"
        )

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(
            f"is not valid XML: {expat.ErrorString(error.code)}.", where=f"{path}:{error.lineno}"
        ) from None
    return stack[0]


def _slot_bytes_per_s(pci: _Element) -> float:
    """From transfers per second and lanes; 0 if unknown. Below PCIe 3, ten bits carry a byte."""
    rate, lanes = pci.number("link_speed"), pci.number("link_width")
    generation = {8.0: 3, 16.0: 4, 32.0: 5, 64.0: 6}.get(rate)
    return lanes * (catalog_link(f"pcie{generation}").bandwidth / 16 if generation else rate * 1e8)


def read(text: str, path: Path, notes: Notes) -> FoundNode:
    """The node that the file describes. GPUs are numbered as CUDA numbers them, or else in the file's order."""
    cpus = _parse(text, path).under("system", "cpu")
    if len({cpu["host_hash"] for cpu in cpus}) > 1:
        raise InputError("describes several hosts. Dump the topology from a job on one node.", where=str(path))
    tree = _Tree()
    for number, cpu in enumerate(cpus):
        tree.add_children(cpu, ("cpu", number))
    if not 0 < len(tree.gpus) <= MAX_NODE_DEVICES or len(tree.nics) > MAX_NODE_DEVICES:
        message = f"has {counted(len(tree.gpus), 'GPU')} and {counted(len(tree.nics), 'NIC')}"
        raise InputError(f"{message}. It needs a GPU, and at most {MAX_NODE_DEVICES} of each.", where=str(path))
    gpus = sorted(tree.gpus, key=lambda pci: [gpu.number("dev") for gpu in pci.under("gpu")] or [float("inf")])
    for number, pci in enumerate(gpus):
        tree.attach(("gpu", number), tree.gpus[pci], pci)
    if tree.others:
        notes.ignored.append(f"{counted(tree.others, 'PCI device')} that are neither GPU nor NIC.")
    models = {pci["device"] for pci in gpus}
    if len(models) > 1:
        notes.problems.append(f"The GPUs are of {len(models)} models, but are simulated as one.")
    # A hint file lists no links between GPUs, and RCCL's dump lists them as xGMI.
    lists_nvlinks = any(pci.under("gpu") for pci in gpus) and not any(pci.under("gpu", "xgmi") for pci in gpus)
    nvlinks = _nvlinks(gpus, notes) if lists_nvlinks else None
    return FoundNode(
        gpus=len(gpus),
        nics=tree.nics,
        parent=tree.parent,
        nvlinks=nvlinks,
        bytes_per_s=tree.bytes_per_s,
        accelerator=_ACCELERATORS.get(models.pop()) if len(models) == 1 else None,
        counts={"gpus": len(gpus), "nics": len(tree.nics)} | ({"nvlinks": sum(nvlinks.values())} if nvlinks else {}),
    )


class _Tree:
    """Gathers the devices under the CPUs."""

    def __init__(self) -> None:
        self.gpus: dict[_Element, Part] = {}
        self.nics: list[Nic] = []
        self.parent: dict[Part, Part] = {}
        self.bytes_per_s: dict[Part, float] = {}
        self.others = 0

    def attach(self, part: Part, above: Part, pci: _Element) -> None:
        self.parent[part] = above
        if rate := _slot_bytes_per_s(pci):
            self.bytes_per_s[part] = rate

    def add_children(self, element: _Element, above: Part) -> None:
        for net in element.under("nic", "net"):
            self._add_nic(net, element, above)
        for pci in element.under("pci"):
            model = (pci["vendor"], pci["device"])
            if pci.under("gpu") or pci["class"].startswith(_GPU_CLASS):
                self.gpus[pci] = above
            elif pci.under("nic") or pci["class"].startswith(_NIC_CLASS):
                for net in pci.under("nic", "net") or [pci]:
                    self._add_nic(net, pci, above)
            elif not pci.under("pci"):
                self.others += 1
            elif model in _FLAT_SWITCHES and model == (element["vendor"], element["device"]):
                self.add_children(pci, above)
            else:
                switch = ("pcie", len(self.parent))
                self.attach(switch, above, pci)
                self.add_children(pci, switch)

    def _add_nic(self, net: _Element, pci: _Element, above: Part) -> None:
        self.attach(("nic", len(self.nics)), above, pci)
        family = "infiniband" if pci["class"].startswith(_INFINIBAND_CLASS) else "roce"
        self.nics.append(Nic(net["name"] or pci["busid"], net.number("speed") * 1e6 / 8 or None, family))


def _nvlinks(gpus: list[_Element], notes: Notes) -> dict[tuple[Part, Part], int]:
    """Links per pair. All NVSwitch chips count as one, since a GPU sprays its traffic over them."""
    number_at = {pci["busid"]: number for number, pci in enumerate(gpus)}
    seen: Counter[tuple[Part, Part]] = Counter()
    elsewhere = 0
    for number, pci in enumerate(gpus):
        for link in pci.under("gpu", "nvlink"):
            if link["tclass"] == _NVSWITCH_CLASS:
                seen[("gpu", number), ("nvswitch", 0)] += int(link.number("count"))
            elif number_at.get(link["target"], number) != number:
                seen[("gpu", number), ("gpu", number_at[link["target"]])] += int(link.number("count"))
            else:
                elsewhere += int(link.number("count"))
    if elsewhere:
        notes.ignored.append(f"{counted(elsewhere, 'NVLink')} to a CPU, or to a GPU that the file does not list.")
    # Both GPUs of a pair list the links between them.
    return {(min(a, b), max(a, b)): max(links, seen[b, a]) for (a, b), links in seen.items() if links}
