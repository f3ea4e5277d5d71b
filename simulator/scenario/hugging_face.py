"""A Hugging Face `config.json`, found by file, folder or Hub id."""

import difflib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from simulator.catalog.models import Transformer
from simulator.errors import InputError
from simulator.files import is_folder, is_present, no_such_file, read_bytes
from simulator.scenario.architectures import SYNONYMS, Config, architecture, settings, shape
from simulator.scenario.document import Document, Origin

# A classifier of 21,000 classes lists each of them twice, in under 2 MB.
MAX_CONFIG_BYTES = 16 * 2**20
FILE_NAME = "config.json"
HUB_PREFIX = "hf://"
_HUB_ID = re.compile(r"[A-Za-z0-9][\w-]*/[A-Za-z0-9][\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[a-z]+$", re.IGNORECASE)
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_OTHER_PARTS = {
    "vision_config": "the vision encoder",
    "audio_config": "the audio encoder",
    "num_nextn_predict_layers": "the multi-token prediction layer",
}
# The text model of a multimodal one, for files that do not name it.
_TEXT_MODELS = {"llava": "llama", "llava_next": "llama", "mistral3": "mistral", "paligemma": "gemma"} | {
    name: f"{name}_text" for name in ("gemma3", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe")
}


def read_config(name: str, path: Path) -> tuple[dict[str, Any], Path | None]:
    """The model mapping for `name` as the user wrote it, and the file read. `path` is that name as a path."""
    if hub_id := _hub_id(name, path):
        file, title = _download(hub_id), hub_id
    else:
        file = path / FILE_NAME if is_folder(path) else path
        if not is_present(file):
            raise InputError(f"{str(file)[:200]}: {no_such_file(file)}", "model")
        title = file.absolute().parent.name if file.name == FILE_NAME else file.stem
    whole, text = _parse(file)
    return _model(whole, text, file) | {"name": title or file.stem, "source": name}, file


def _hub_id(name: str, path: Path) -> str | None:
    """A name goes to the Hub only if it is marked so, or if nothing suggests that a path was meant."""
    if name.startswith(HUB_PREFIX):
        return name.removeprefix(HUB_PREFIX)
    if "://" in name:
        raise InputError("cannot be an address. Give a path, or a Hub id such as Qwen/Qwen3-8B.", "model")
    if not _HUB_ID.fullmatch(name) or _FILE_SUFFIX.search(name) or is_present(path):
        return None
    folders = [other.name for other in path.parent.parent.glob("*") if (other / path.name).exists()]
    nearby = [f"{folder}/{path.name}" for folder in difflib.get_close_matches(path.parent.name, folders, n=1)]
    if path.parent.is_dir():
        siblings = [other.name for other in path.parent.glob("*")]
        nearby = [f"{path.parent.name}/{other}" for other in difflib.get_close_matches(path.name, siblings, n=1)]
    elif not nearby and not Path(name).exists():
        return name
    fix = f"Did you mean '{nearby[0]}'?" if nearby else "Paths are relative to the file that names them."
    raise InputError(f"no such file or folder: {path}. {fix} For the Hub's model, write {HUB_PREFIX}{name}.", "model")


@cache
def _download(hub_id: str) -> Path:
    by_hand = f"save its {FILE_NAME} and give the path"
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        message = f"'{hub_id}' is no file here, and a Hub id needs `pip install huggingface_hub`. Or {by_hand}."
        raise InputError(message, "model") from None
    try:
        return Path(hf_hub_download(hub_id, FILE_NAME))
    except Exception as error:  # the client's errors differ with its version and with its HTTP library
        cause = " ".join([*str(error).splitlines(), ""][0].split()) or type(error).__name__
        fix = f"Check the id, run `hf auth login` for a gated model, or {by_hand}."
        raise InputError(f"'{hub_id}' is no file here, and the Hub did not give it ({cause}) {fix}", "model") from None


def _parse(file: Path) -> tuple[dict[str, Any], str]:
    content = read_bytes(file, MAX_CONFIG_BYTES)
    try:
        text = content.decode(json.detect_encoding(content), errors="replace")
        whole = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON: {error.msg}. JSON has no comments, fences or trailing commas."
        raise InputError(cause if text.strip() else "is empty.", where=f"{file}:{error.lineno}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid JSON: {error}.", where=str(file)) from None
    if not isinstance(whole, dict):
        raise InputError("must hold a JSON object of keys and values.", where=str(file))
    return whole, text


def _model(whole: dict[str, Any], text: str, file: Path) -> dict[str, Any]:
    section = next((name for name in _TEXT_SECTIONS if isinstance(whole.get(name), dict)), None)
    written = dict(whole[section] if section else whole)
    # The head belongs to the whole model, which can tie it whatever its text part says. But transformers marks
    # every mistral3 as tied, even Mistral Small 3, whose checkpoint has a head of its own.
    if "tie_word_embeddings" in whole and whole.get("model_type") != "mistral3":
        written["tie_word_embeddings"] = whole["tie_word_embeddings"] or written.get("tie_word_embeddings", False)
    model_type = written.get("model_type", whole.get("model_type"))
    origins = _origins(text, max(text.find(f'"{section}"'), 0), file)
    with Document({}, origins).locating_errors():
        family = architecture(_TEXT_MODELS.get(str(model_type), model_type))
        mapping = shape(Document(settings(written, family, bool(section)), origins).validate(Config), family)
    Document(mapping, {"": Origin(file)}).validate(Transformer)
    left_out = [part for key, part in _OTHER_PARTS.items() if whole.get(key) or written.get(key)]
    return mapping | {"left_out": " and ".join(left_out) or ("all but the text model" if section else "")}


def _origins(text: str, start: int, file: Path) -> dict[str, Origin]:
    """The line on which each key that counts first appears after `start`."""
    found = {key: text.find(f'"{key}"', start) for key in ("model_type", *Config.model_fields, *SYNONYMS)}
    lines = {SYNONYMS.get(key, key): text.count("\n", 0, at) + 1 for key, at in found.items() if at >= 0}
    return {"": Origin(file)} | {key: Origin(file, line) for key, line in lines.items()}
