"""The fastest layouts on one cluster."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from simulator.errors import InputError
from simulator.run.garbage import SELDOM, collecting_every
from simulator.run.run import Run
from simulator.run.unused import unused_by_key
from simulator.scenario.scenario import Scenario
from simulator.studies.parallel import Workers, reason
from simulator.studies.points import Row, figures
from simulator.studies.search.launch import LAUNCHERS
from simulator.studies.search.space import Choice, Pins, Space
from simulator.studies.search.tree import MEMORY, UNRUNNABLE, Branch, Tree
from simulator.studies.uncertainty import step_time_range
from simulator.workload.job import Job

MAX_SIMULATIONS = 200
# Every worker builds the routes again, so a search keeps to one process until its simulations have taken this long.
ALONE_S = 15.0
# The best of another kind is sought only among layouts this close to the best of all, and for only so long.
KIND_WITHIN = 1.5
MAX_KIND_SIMULATIONS = 40
KINDS = ("data parallel", "tensor parallel", "pipeline")
_JOB_SECTIONS = ("parallelism", "training", "communication")


@dataclass(frozen=True)
class Query:
    """What to look for. With `by_kind`, also the best layout of each of `KINDS`."""

    pins: Pins
    top: int = 1
    by_kind: bool = False
    runs_on: str | None = None


def kind_of(choice: Choice) -> str:
    return KINDS[2 if choice.pp > 1 else choice.tp > 1]


def _simulate(scenario: Scenario) -> Row:
    run = Run(scenario)
    return {
        "gpus": run.gpus,
        **figures(run),
        "step_time_range_s": step_time_range(run)["step_time_range_s"],
        "launch": {name: launcher.describe(run.job) for name, launcher in LAUNCHERS.items()},
        "unused": unused_by_key(run),
    }


class LayoutSearch:
    """Simulates layouts from the lowest floor up, until no floor is below the times found."""

    def __init__(self, scenario: Scenario, query: Query) -> None:
        self.scenario, self.query = scenario, query
        with scenario.locating_errors():
            self.space = Space(scenario, query.pins)
            self._tree = Tree(self.space, self._cutoff_s, self._runnable)
            if not self._tree.layouts:
                raise self._why_none()
        self.rows: list[Row] = []
        """Every layout simulated, fastest first."""
        self.unused: dict[str, str] = {}
        self.failures: list[str] = []
        self._pending: list[Branch] = []
        self._top_s, self._best_s = math.inf, dict.fromkeys(KINDS, math.inf)
        self._kinds_until_s, self._kind_simulations = math.inf if query.by_kind else 0.0, 0

    @collecting_every(SELDOM)
    def run(self, workers: Workers, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
        """Results count in the order of their floors, so that any number of workers finds the same."""
        leaves, simulating_s = iter(self._tree), 0.0
        while len(self.rows) + len(self.failures) < MAX_SIMULATIONS:
            with self.scenario.locating_errors():
                self._pending += islice(leaves, workers.width)
            if not self._pending:
                return
            scenarios = [self.scenario.set(self.space.settings(leaf.choice)) for leaf in self._pending]
            started_s = time.process_time()
            for finished in sorted(workers.each_finished(_simulate, scenarios), key=lambda each: each.index):
                leaf = self._pending[0]
                if len(self.rows) + len(self.failures) == MAX_SIMULATIONS:
                    break
                if leaf.floor_s <= self._cutoff_s(leaf.choice):
                    if finished.value:
                        self._keep(leaf, finished.value)
                    elif finished.error:
                        self.failures.append(reason(finished.error))
                del self._pending[0]
            progress(len(self.rows), len(self.rows) + self._hopeful_leaves())
            simulating_s += time.process_time() - started_s
            if simulating_s > ALONE_S:
                workers.use_all_cores()

    def _keep(self, leaf: Branch, row: Row) -> None:
        choice, unused = leaf.choice, row.pop("unused")
        # What the scenario says of another layout would draw warnings when this row is run.
        idle = {key: None for key in unused if key.partition(".")[0] in _JOB_SECTIONS}
        self.unused = {key: sentence for key, sentence in unused.items() if key not in idle}
        layout = {"dp": self.space.dp(choice), **choice._asdict()}
        settings = self.space.settings(choice) | idle
        self.rows.append(row | {"kind": kind_of(choice), "layout": layout, "floor_s": leaf.floor_s, "set": settings})
        self.rows.sort(key=lambda each: (float(f"{each['step_time_s']:.9g}"), each["peak_bytes"]))
        self._kind_simulations += leaf.floor_s > self._top_s
        spent = self._kind_simulations >= MAX_KIND_SIMULATIONS
        limit_s = leaf.floor_s if spent else KIND_WITHIN * self.rows[0]["step_time_s"]
        self._kinds_until_s = min(self._kinds_until_s, limit_s)
        if len(self.rows) >= self.query.top:
            self._top_s = self.rows[self.query.top - 1]["step_time_s"]
        self._best_s[kind_of(choice)] = min(self._best_s[kind_of(choice)], row["step_time_s"])

    def _cutoff_s(self, choice: Choice) -> float:
        return max(self._top_s, min(self._best_s[kind_of(choice)], self._kinds_until_s)) * (1 + 1e-9)

    @property
    def settled_kinds(self) -> list[str]:
        """The kinds whose best layout has been found."""
        return [kind for kind, time_s in self._best_s.items() if self.rows and time_s <= self._kinds_until_s]

    def _runnable(self, job: Job) -> bool:
        return not (self.query.runs_on and LAUNCHERS[self.query.runs_on].cannot(job))

    def _hopeful(self) -> list[Branch]:
        return [each for each in (*self._pending, *self._tree.heap) if each.floor_s <= self._cutoff_s(each.choice)]

    def _hopeful_leaves(self) -> int:
        return sum(branch.open is None for branch in self._hopeful())

    @property
    def unexamined_floor_s(self) -> float | None:
        """If the search stopped early, the time that no layout left over can beat."""
        return min((branch.floor_s for branch in self._hopeful()), default=None)

    @property
    def counts(self) -> "Counter[str]":
        """How many layouts there are, and what became of them."""
        tree, unexamined = self._tree, sum(branch.layouts for branch in self._hopeful())
        settled = {"simulated": len(self.rows), "failed": len(self.failures), "unexamined": unexamined}
        settled |= {name: tree.rejected[name] for name in (MEMORY, UNRUNNABLE)}
        slower = tree.layouts - sum(settled.values())
        return Counter(settled | {"slower": slower, "layouts": tree.layouts})

    @property
    def impossible(self) -> "Counter[str]":
        """How many ways of splitting the GPUs were refused, by the key at fault."""
        return Counter(error.key for error in self._tree.impossible)

    def _why_none(self) -> InputError:
        errors, pins = self._tree.impossible, self.query.pins
        if errors and not self._tree.splits:
            return errors[0]
        pinned = "; ".join(f"{name} {', '.join(map(str, values))}" for name, values in pins.items())
        where = f"{self.space.gpus:,} GPUs with a global batch of {self.space.batch:,}"
        return InputError(f"no layout on {where} has {pinned}. Pin less.")
