"""The command as a process: what it does with an awkward stdout, and when it is told to stop."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TOPOLOGY = ["-m", "simulator", "topology", "dgx_h100_infiniband"]


def test_a_stdout_that_cannot_encode_the_report_gets_plain_rules_and_stand_ins():
    named = ["--set", "name=Caf\N{LATIN SMALL LETTER E WITH ACUTE} \N{SNOWMAN}"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out = subprocess.run([sys.executable, *TOPOLOGY, *named], env=environment, capture_output=True, check=True).stdout
    assert out.startswith(b"Caf\xe9 ?") and b"-----" in out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_full_disk_behind_stdout_is_one_line_and_no_success():
    with Path("/dev/full").open("w") as full:
        finished = subprocess.run([sys.executable, *TOPOLOGY], stdout=full, stderr=subprocess.PIPE, text=True)
    assert finished.returncode == 2
    assert finished.stderr == "error: standard output: cannot be written: No space left on device.\n"


def test_a_command_that_is_terminated_while_it_writes_leaves_no_draft(tmp_path):
    script = f"""
import signal, sys, networkx
from simulator.cli import main
networkx.write_graphml = lambda *_, **__: signal.raise_signal(signal.SIGTERM)
sys.argv[1:] = ["topology", "dgx_h100_infiniband", "--graphml", {str(tmp_path / "graph.graphml")!r}]
main()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
