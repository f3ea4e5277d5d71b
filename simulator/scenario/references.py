"""The files that a scenario names: topologies, model configurations and profiles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simulator.catalog.constants import shipped
from simulator.errors import InputError, blaming, nearest_fix
from simulator.fields import fold
from simulator.files import is_folder, is_present, neighbours, no_such_file
from simulator.scenario.cluster import Cluster
from simulator.scenario.document import Document, Origin, fold_key, read_document
from simulator.units import quoted

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the two folders inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
MAX_TOPOLOGY_BYTES = 4 * 2**20
# The node of a graph that is studied without a job.
STAND_IN = {"node": {"accelerator": {"name": "unspecified"}}}
_TOPOLOGY_KEYS = [key for key in Cluster.model_fields if key != "topology"]
_WRONG_KIND = {
    "topologies": "is a topology, not a scenario. Use `simulate topology`, or name it under `cluster.topology`.",
    "scenarios": "is a scenario, not a topology. Give the file or name that stands under its `cluster.topology`.",
}


def shipped_files(folder: str) -> dict[str, Path]:
    """The files of `topologies` or `scenarios` by name."""
    return {path.stem: path for path in sorted((SHIPPED / folder).glob("*.yaml"))}


def find_file(path: Path, folder: str, written: str | None = None) -> Path:
    """The path if it exists, else the shipped file that it names, with or without folder and suffix."""
    if is_present(path) and not is_folder(path):
        return path
    given = Path((written or str(path)).replace("\\", "/"))
    name = fold(given.name).removesuffix(".yaml").removesuffix(".yml")
    files = shipped_files(folder)
    if given.parent in (Path(), Path(folder)):
        for stem, file in files.items():
            if fold(stem) == name:
                return file
    other = "topologies" if folder == "scenarios" else "scenarios"
    if name in map(fold, shipped_files(other)):
        raise InputError(f"'{given}' {_WRONG_KIND[other]}")
    if is_folder(path):
        raise InputError(f"'{given}' is a folder. Name a file in it.")
    nearby = neighbours(path, "*.y*ml") + neighbours(path, "*.graphml")
    raise InputError(
        f"no file or shipped name '{str(given)[:200]}'. {nearest_fix(given.name[:200], [*files, *nearby])}"
    )


def resolve(written: Document, changes: Mapping[str, Any]) -> Document:
    """The document with its changes applied and every file that it names read in."""
    written = written.nested()
    _check_is_scenario(written)
    changed = written.set(changes)
    with changed.locating_errors():
        if changed.get("cluster.topology") is not None:
            # Changes go on top of the merged whole, so that they can reach into what the topology supplies.
            whole = {k: v for k, v in changes.items() if fold_key(k) in ("cluster", "cluster.topology")}
            rest = {key: value for key, value in changes.items() if key not in whole}
            changed = _with_topology(written.set(whole).nested()).set(rest)
        changed = changed.nested()
        if changed.get("cluster.graph") is not None:
            changed = changed.set({"cluster.graph": _present(changed, "cluster.graph")}, keep_origins=True)
        if isinstance(changed.get("cluster"), dict) and changed.get("cluster.node") is None:
            changed = _with_stand_in_node(changed)
        return _with_profile(_with_model(changed))


def _present(document: Document, key: str) -> Path:
    """The path at a key, refused by that key if nothing is there."""
    if not is_present(path := document.path(key)):
        raise InputError(f"{str(path)[:200]}: {no_such_file(path)}", key)
    return path


def _with_stand_in_node(document: Document) -> Document:
    """A graph that is studied without a job needs no accelerator. Any other cluster without a `node` is refused."""
    if not document.data["cluster"].keys() <= Cluster.model_fields.keys():
        return document  # a misspelled key is the likelier cause, and the schema names it
    if document.get("cluster.graph") is None:
        message = "needs a `topology`, such as dgx_h100_infiniband, or a `node` with its `accelerator`."
        raise InputError(message, "cluster")
    if document.get("model") is not None:
        message = "is missing. A graph does not say what its GPUs are: try h100-sxm."
        raise InputError(message, "cluster.node.accelerator")
    return document.over(Document(STAND_IN), "cluster")


def _check_is_scenario(written: Document) -> None:
    """Say what a file is, if it is one of the others that users have at hand."""
    for keys, problem in (
        ({"node", "graph"}, _WRONG_KIND["topologies"]),
        ({"model_type", "architectures"}, "is a model's configuration, not a scenario. Name it under `model` in one."),
        ({"constants"}, "is a profile, not a scenario. Name it under `profile` in one."),
    ):
        if keys & written.data.keys() and not {"cluster", "model"} & written.data.keys():
            raise InputError(problem, where=str(written.origin("")))


def _with_topology(document: Document) -> Document:
    key = "cluster.topology"
    with blaming(key):
        path = find_file(document.path(key), "topologies", str(document.get(key)))
    if path.suffix.lower() in (".graphml", ".xml"):
        return document.over(Document({"graph": path.name}, {"graph": Origin(path)}), "cluster")
    try:
        topology = read_document(path, MAX_TOPOLOGY_BYTES).nested()
    except InputError as error:
        if path.suffix.lower() in (".yaml", ".yml", ".json"):
            raise
        fix = "If a tool wrote it, `simulate import` can make a topology of it."
        raise InputError(f"{error.message} {fix}", error.key, error.where) from None
    if {"cluster", "model"} <= topology.data.keys():
        raise InputError(_WRONG_KIND["scenarios"], where=str(path))
    for name in topology.data:
        if name not in _TOPOLOGY_KEYS:
            fix = "Leave this line out." if name == "cluster" else nearest_fix(name, _TOPOLOGY_KEYS)
            raise InputError(f"unknown key in a topology file. {fix}", name, str(topology.origin(name)))
    return document.over(topology, "cluster")


def _with_model(document: Document) -> Document:
    """Replace a `config.json` path or a Hub id by the shape that it describes."""
    model = document.get("model")
    key = "model.base" if isinstance(model, dict) else "model"
    name = document.get(key)
    if not isinstance(name, str) or not ("/" in name or "\\" in name or name.lower().endswith(".json")):
        return document
    from simulator.scenario.hugging_face import read_config

    shape, file = read_config(name, document.path(key))
    own = {field: value for field, value in model.items() if field != "base"} if key != "model" else {}
    origins = {f"model.{field}": Origin(file) for field in shape.keys() - own.keys()}
    return Document(document.data | {"model": shape | own}, document.origins | origins)


def _with_profile(document: Document) -> Document:
    """Replace a profile's path by its constants, and check their names."""
    profile = document.get("profile")
    key, own = ("profile.base", dict(profile)) if isinstance(profile, dict) else ("profile", {})
    if not isinstance(document.get(key), str) and not own:
        return document
    constants, origins = {}, dict(document.origins)
    if isinstance(document.get(key), str):
        stored = read_document(_present(document, key))
        if not isinstance(stored.get("constants"), dict):
            raise InputError("is not a profile: it has no `constants`.", where=str(stored.origin("")))
        own.pop("base", None)
        origins["profile"] = stored.origin("constants")
        constants = {
            name: (value, stored.origin(f"constants.{name}")) for name, value in stored.data["constants"].items()
        }
    constants |= {name: (value, document.origin(f"profile.{name}")) for name, value in own.items()}
    checked = {}
    for written, (value, origin) in constants.items():
        name = _constant_name(written, origin)
        checked[name], origins[f"profile.{name}"] = value, origin
    return Document(document.data | {"profile": checked}, origins)


def _constant_name(written: str, origin: Origin) -> str:
    kind, _, rest = written.partition(".")
    owner, _, quantity = rest.rpartition(".")
    if not owner or f"{kind}.default.{quantity}" not in shipped():
        fix = nearest_fix(written[:100], (name for name in shipped() if ".default." in name))
        raise InputError(f"unknown constant {quoted(written)}. {fix}", "profile", str(origin))
    return f"{kind}.{fold(owner)}.{quantity}"
