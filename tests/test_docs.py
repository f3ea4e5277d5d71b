"""The manual runs: every `simulate` line and every Python block, page by page."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import jsonschema
import pytest
from conftest import ROOT

from simulator.scenario.document import read_document

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
GENERATED = runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"]


@pytest.mark.parametrize("page", [p for p in PAGES if "```" in p.read_text("utf-8")], ids=lambda page: page.name)
def test_every_command_and_example_runs(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "scenarios", "scenarios")
    python = []
    for language, body in BLOCK.findall(page.read_text("utf-8")):
        if named := re.match(r"# (\S+\.\w+)\n", body) if language not in ("sh", "python") else None:
            (tmp_path / named[1]).write_text(body, "utf-8")
        elif language == "python":
            python.append(body)
        elif language == "sh":
            for line in body.replace("\\\n", " ").splitlines():
                words = shlex.split(line.removeprefix("python dev.py "), comments=True)
                if words[:1] == ["simulate"]:
                    finished = cli(*words[1:])
                    assert finished.code == 0, f"{line}\n{finished.err}"
    if python:
        # In a process of its own, since the examples register algorithms and schedules.
        script = "import matplotlib; matplotlib.use('Agg')\n" + "\n".join(python)
        finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
        assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], target


@pytest.mark.parametrize("name", GENERATED)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == GENERATED[name](), "run python docs/generate.py"


def test_the_editor_schema_takes_every_shipped_scenario_and_refuses_a_mistyped_key():
    schema = json.loads(GENERATED["scenario.schema.json"]())
    for path in (ROOT / "scenarios").glob("*.yaml"):
        scenario = read_document(path).data
        jsonschema.validate(scenario, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(scenario | {"training": {"seq_length": 8}}, schema)


def test_the_readme_shows_the_report_that_its_first_command_prints(cli):
    printed = cli(ROOT / "scenarios" / "llama70b_128xh100.yaml").out
    assert " ".join(printed.split()) in " ".join((ROOT / "README.md").read_text("utf-8").split())
