"""Strong and weak scaling, and any other keys varied."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from simulator.errors import InputError
from simulator.run.run import Run
from simulator.run.unused import cautions, unused_by_key
from simulator.scenario.document import fold_key
from simulator.scenario.scenario import Scenario
from simulator.studies import deadline, scaling
from simulator.studies.parallel import Workers, reason
from simulator.studies.points import FIGURES, Row, figures, work_unit
from simulator.studies.search.fastest import fastest_layout, with_varied_pinned
from simulator.studies.search.layouts import Query
from simulator.studies.seeds import over_seeds
from simulator.studies.sizes import own_batch, own_gpus, regridded
from simulator.studies.summary import title

MAX_POINTS = 10_000
GPUS = "cluster.gpus"
_BLANK = dict.fromkeys(("step_time_s", "speedup", "efficiency", *FIGURES, "scaling_efficiency", "loss"))


@dataclass(frozen=True)
class Plan:
    """What to sweep. With `layouts`, each point takes the fastest layout that the query finds."""

    gpus: Sequence[int] | None
    vary: Mapping[str, Sequence[Any]]
    weak: bool = False
    layouts: Query | None = None
    deadline_s: float | None = None


class _Point(NamedTuple):
    scenario: Scenario
    changes: dict[str, Any]
    layouts: Query | None


def _simulate(point: _Point) -> Row:
    scenario = point.scenario
    chosen: Row = {"set": point.changes}
    if point.layouts:
        chosen = fastest_layout(scenario, point.layouts)
        scenario, chosen["set"] = scenario.set(chosen["set"]), point.changes | chosen["set"]
    run = Run(scenario)
    scaled = {"scaling_efficiency": run.scaling_efficiency}
    return figures(run) | scaled | chosen | {"unused": unused_by_key(run), "cautions": list(cautions(run))}


class Sweep:
    """One row for each GPU count and each combination of the varied values."""

    def __init__(self, scenario: Scenario, plan: Plan, workers: Workers, progress: Callable[[int, int], None]) -> None:
        self.scenario, self.plan, self._workers, self._progress = scenario, plan, workers, progress
        for key, values in _axes(plan).items():
            if not values:
                raise InputError("needs a list of one or more values.", key)
        if (points := math.prod(map(len, _axes(plan).values()))) > MAX_POINTS:
            raise InputError(f"{points:,} points are over the limit of {MAX_POINTS:,} for one sweep.")
        self._series = [dict(zip(plan.vary, values, strict=True)) for values in itertools.product(*plan.vary.values())]
        self._rows: dict[tuple[int, int], Row] = {}
        self._asked = 0

    def run(self) -> dict[str, Any]:
        """Ctrl-C keeps the rows that have finished."""
        plan, interrupted, with_more_batch = self.plan, False, None
        try:
            self._check()
            if plan.layouts and math.prod(map(len, _axes(plan).values())) > 1:
                self._workers.use_all_cores()
            sizes: Sequence[int | None] = [None] if plan.gpus is None else plan.gpus
            self._add(list(itertools.product(range(len(self._series)), sizes)))
            if plan.deadline_s and plan.gpus is None:
                for series in range(len(self._series)):
                    self._approach_deadline(series, plan.deadline_s)
                with_more_batch = self._with_more_batch(plan.deadline_s)
        except KeyboardInterrupt:
            if not self._rows:
                raise
            interrupted = True
        order = sorted(self._rows, key=lambda at: (at[0], at[1] if plan.gpus else self._rows[at]["gpus"]))
        rows = [self._rows[at] for at in order]
        by_series = [[self._rows[at] for at in same] for _, same in itertools.groupby(order, lambda at: at[0])]
        warnings = list(_without_effect(rows, list(plan.vary)))
        unit = work_unit(row for row in rows if "error" not in row)
        baseline = scaling.compare(by_series, unit)
        judged = deadline.judge(by_series, list(plan.vary), plan.deadline_s) if plan.deadline_s else None
        return {
            "name": title(self.scenario),
            "scaling": "weak" if plan.weak else "strong",
            "varied": list(plan.vary),
            "best_layout": plan.layouts is not None,
            "unit": unit,
            "baseline": baseline and {key: baseline[key] for key in ("gpus", *plan.vary)},
            "deadline": judged and judged | {"with_more_batch": with_more_batch},
            "efficient": scaling.efficient_sizes(by_series, list(plan.vary)),
            "over_seeds": over_seeds(rows, list(plan.vary)),
            "interrupted": interrupted,
            "warnings": warnings,
            "rows": rows,
        }

    def _check(self) -> None:
        """A value that is wrong whatever the other keys hold is a mistake in the command, not a failed point."""
        axes = _axes(self.plan)
        for key, values in axes.items():
            for value in values:
                first_error = None
                for others in itertools.islice(itertools.product(*(axes | {key: [value]}).values()), 50):
                    try:
                        changed = self.scenario.set(dict(zip(axes, others, strict=True)))
                    except InputError as error:
                        first_error = first_error or error
                        continue
                    if self.plan.deadline_s:
                        deadline.check_length(changed)
                    break
                else:
                    raise first_error or InputError("cannot be varied.", key)
        if self.plan.deadline_s and not axes:
            deadline.check_length(self.scenario)

    def _add(self, wanted: Sequence[tuple[int, int | None]]) -> list[Row]:
        """The rows of these series at these sizes. A size of None is the scenario's own."""
        first, self._asked = self._asked, self._asked + len(wanted)
        places, rows, points = [(series, first + i) for i, (series, _) in enumerate(wanted)], [], {}
        for index, (series, gpus) in enumerate(wanted):
            rows.append({"gpus": gpus or own_gpus(self.scenario), **self._series[series], **_BLANK, "fits": False})
            try:
                rows[-1]["gpus"], points[index] = self._point(self._series[series], gpus)
            except InputError as error:
                self._rows[places[index]] = rows[-1] = rows[-1] | {"error": reason(error)}
        indices = list(points)
        for finished in self._workers.each_finished(_simulate, list(points.values())):
            index = indices[finished.index]
            rows[index] |= {"error": reason(finished.error)} if finished.error else finished.value or {}
            self._rows[places[index]] = rows[index]
            self._progress(len(self._rows), self._asked)
        return rows

    def _point(self, varied: dict[str, Any], gpus: int | None) -> tuple[int, _Point]:
        """The replicas follow the GPUs. So does the batch in weak scaling; in strong scaling it stays."""
        unsized, keys = self.scenario.set(varied) if varied else self.scenario, set(map(fold_key, varied))
        own = own_gpus(unsized)
        gpus, batch, changes = gpus or own, own_batch(unsized, own), dict(varied)
        if gpus != own:
            changes |= {GPUS: gpus} | ({} if "cluster.fabric.shape" in keys else regridded(unsized, gpus))
            if self.plan.weak and batch * gpus % own:
                message = f"{batch} on {own} GPUs makes {batch * gpus / own:g} on {gpus}, no whole number."
                raise InputError(message, "training.global_batch")
            batch = batch * gpus // own if self.plan.weak else batch
            if batch != unsized.training.global_batch:
                changes["training.global_batch"] = batch
        if unsized.parallelism.dp and "parallelism.dp" not in keys and changes:
            changes["parallelism.dp"] = None
        layouts = self.plan.layouts and with_varied_pinned(self.plan.layouts, unsized, varied)
        return gpus, _Point(unsized if changes == varied else self.scenario.set(changes), changes, layouts)

    def _approach_deadline(self, series: int, deadline_s: float) -> None:
        own = self._rows[series, series]
        try:
            scenario = self.scenario.set(self._series[series])
        except InputError:
            return

        def row_at(gpus: int) -> Row:
            return own if gpus == own["gpus"] else self._add([(series, gpus)])[0]

        deadline.approach(scenario, row_at, deadline_s, self.plan.weak, searched=self.plan.layouts is not None)

    def _with_more_batch(self, deadline_s: float) -> Row | None:
        """If the batch is too small for any size to be in time, the fewest GPUs that are under weak scaling."""
        plan = self.plan
        if (
            plan.weak
            or plan.layouts
            or self.scenario.training.steps
            or deadline.fewest(self._rows.values(), deadline_s)
        ):
            return None
        weak = Sweep(self.scenario, replace(plan, weak=True), self._workers, self._progress).run()
        if weak["interrupted"]:
            raise KeyboardInterrupt
        return deadline.fewest(weak["rows"], deadline_s)


def _axes(plan: Plan) -> dict[str, Sequence[Any]]:
    return dict(plan.vary) | ({} if plan.gpus is None else {GPUS: plan.gpus})


def _without_effect(rows: list[Row], varied: list[str]) -> Iterator[str]:
    """Any point's cautions, and the keys that change nothing at any point. Takes both out of the rows."""
    ran = [row for row in rows if "unused" in row]
    unused = [row.pop("unused") for row in ran]
    yield from dict.fromkeys(sentence for row in ran for sentence in row.pop("cautions"))
    for key, sentence in unused[0].items() if unused else ():
        if all(key in each for each in unused) and key not in map(fold_key, varied):
            yield sentence
    for key in varied:
        outcomes = defaultdict(list)
        for row in ran:
            others = repr([row[other] for other in ("gpus", *varied) if other != key])
            outcomes[others].append(repr([row[name] for name in FIGURES]))
        all_ran = len(ran) == len(rows) and len(outcomes) < len(ran)
        if all_ran and all(len(set(each)) == 1 for each in outcomes.values()):
            reasons = (each[fold_key(key)] for each in unused if fold_key(key) in each)
            yield next(reasons, f"{key} has no effect at any point of this sweep.")
