"""What failures and checkpoints cost over the whole run.

Failures come at random, at a steady rate. Means then have closed forms (Daly, 2006), which are cheap enough for
every point of a search. How widely the finish varies around its mean is simulated.
"""

import math
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from simulator.arrays import Floats
from simulator.engine.failures import Regime, finish_s
from simulator.run.noise import Source, stream
from simulator.run.run import Run
from simulator.topology.nodes import host_link
from simulator.workload.optimizer import MASTER_BYTES, STATE_BYTES

DAY_S = 86400.0
# Llama 3 405B had 419 unplanned interruptions in 54 days on 16,384 GPUs (arXiv:2407.21783).
GPU_MTBF_S = 16_384 * 54 * DAY_S / 419
# BLOOM wrote 2.3 TB in 40 s from 384 GPUs; Llama 3's storage sustained 2 TB/s. The least is one local disk's.
STORAGE_BYTES_PER_S_PER_GPU = 150e6
STORAGE_BYTES_PER_S = (1e9, 2e12)
# A job that fails this often for each checkpoint that it keeps is taken never to finish.
MAX_FAILURES_PER_CHECKPOINT = 1000
SIMULATED_FAILURES = 3000
FAILURES_PER_TRIAL = 10
TRIALS = (30, 500)


def best_interval_s(mtbf_s: float, stall_s: float) -> float:
    """The training time between checkpoints that wastes least. For short stalls it is Young's sqrt(2 x both).

    >>> round(best_interval_s(mtbf_s=1e6, stall_s=2.0))
    1999
    """
    if math.isinf(mtbf_s):
        return math.inf
    # In units of the MTBF the optimum x has 1 - x = exp(-x - stall). Newton's method closes in from above.
    stall = stall_s / mtbf_s
    x = min(math.sqrt(2 * stall), 1.0)
    for _ in range(8):
        saved = -math.expm1(-x - stall)
        x -= (x - saved) / saved
    return x * mtbf_s


def _mean_failures(regime: Regime, span_s: float, lag_s: float) -> float:
    """Until a span of work, and the lag after it, have once passed without a failure."""
    exponents = (min(seconds / regime.mtbf_s, 100.0) for seconds in (regime.restart_s + lag_s, span_s))
    return math.exp(next(exponents)) * math.expm1(next(exponents))


def _mean_s(regime: Regime, span_s: float, lag_s: float) -> float:
    if math.isinf(regime.mtbf_s):
        return span_s
    return _mean_failures(regime, span_s, lag_s) * (regime.mtbf_s + regime.detection_s)


def mean_stretch(regime: Regime, work_s: float | None) -> float | None:
    """Time on the clock per second of training, for that much or for an endless run. None if it never ends."""
    if work_s is None and math.isinf(regime.interval_s):
        return 1.0
    if work_s is None:
        work_s, cycles, rest_s = regime.interval_s, 1, 0.0
    else:
        cycles = regime.checkpoints_in(work_s)
        rest_s = work_s - cycles * regime.interval_s if cycles else work_s
    spans = [(cycles, regime.cycle_s, regime.lag_s)] * bool(cycles) + [(1, rest_s, 0.0)]
    if any(_mean_failures(regime, *span) > MAX_FAILURES_PER_CHECKPOINT for _, *span in spans):
        return None
    return sum(count * _mean_s(regime, *span) for count, *span in spans) / work_s


def finish_times_s(regime: Regime, work_s: float, mean_s: float, seed: int) -> Floats:
    """Samples of the time to finish.

    A run starts afresh at each checkpoint. So a long one is a sum of short trials, and varies by the square root
    of their number times as much as one does.
    """
    failures, cycles = mean_s / (regime.mtbf_s + regime.detection_s), regime.checkpoints_in(work_s) + 1
    trial_s = work_s
    if failures > FAILURES_PER_TRIAL:
        trial_s = min(math.ceil(cycles * FAILURES_PER_TRIAL / failures) * regime.interval_s, work_s)
    trials = int(np.clip(SIMULATED_FAILURES / (1 + failures * trial_s / work_s), *TRIALS))
    random = stream(seed, Source.FAILURES)
    times_s = np.array([finish_s(trial_s, regime, random) for _ in range(trials)])
    return times_s if trial_s == work_s else mean_s + (times_s - times_s.mean()) * math.sqrt(work_s / trial_s)


def job_mtbf_s(run: Run) -> float:
    """Any node's failure stops the whole job."""
    given, nodes = run.scenario.reliability, math.ceil(run.gpus / run.machine.node_gpus)
    if given.node_mtbf:
        return given.node_mtbf / nodes
    rate = given.failures_per_1000_node_days
    if rate is None:
        return GPU_MTBF_S / run.gpus
    return 1000 * DAY_S / max(rate * nodes, 1e-9) if rate else math.inf


def checkpoint_bytes(run: Run) -> float:
    """One copy of every trained weight, with its FP32 master and its optimizer state."""
    weight_bytes = run.job.blocks.everything[0].element_bytes
    each = MASTER_BYTES + STATE_BYTES[run.job.optimizer] + (weight_bytes if weight_bytes < MASTER_BYTES else 0)
    return run.scenario.reliability.checkpoint_size or float(max(run.trained_parameters, 1) * each)


def regime_of(run: Run, mtbf_s: float, interval_s: float | None) -> Regime:
    """At that interval or the best. It is whole steps, and no checkpoint starts before the last is written."""
    given, size_bytes, step_s = run.scenario.reliability, checkpoint_bytes(run), run.step.time_s
    storage = given.storage_bandwidth or float(np.clip(run.gpus * STORAGE_BYTES_PER_S_PER_GPU, *STORAGE_BYTES_PER_S))
    write_s = given.checkpoint_time or size_bytes / storage
    copy_s = size_bytes / run.gpus / host_link(run.scenario.cluster.node).bandwidth
    stall_s, lag_s = (write_s, 0.0) if given.blocking else (min(copy_s, write_s), write_s)
    interval_s = interval_s or best_interval_s(mtbf_s, stall_s)
    if math.isfinite(interval_s):
        interval_s = step_s * max(round(interval_s / step_s), math.ceil(lag_s / step_s), 1)
    return Regime(mtbf_s, given.detection, given.restart, interval_s, stall_s, lag_s)


def _own_regime(run: Run) -> Regime:
    return regime_of(run, job_mtbf_s(run), run.scenario.reliability.checkpoint_interval)


def expected_stretch(run: Run, failure_rate: float = 1.0) -> float | None:
    """Time on the clock per second of training, were failures that many times as frequent. None if it never ends."""
    regime = _own_regime(run)
    return mean_stretch(replace(regime, mtbf_s=regime.mtbf_s / failure_rate), run.training_time_s)


def expected_time_s(run: Run) -> float | None:
    """The mean time to train, with failures and checkpoints. None if the run has no length or never ends."""
    stretch = expected_stretch(run)
    return run.training_time_s * stretch if run.training_time_s and stretch else None


def _finite(seconds: float) -> float | None:
    return seconds if math.isfinite(seconds) else None


def _date(start: date | None, after_s: float | None) -> str | None:
    if start is None or after_s is None or after_s / DAY_S >= (date.max - start).days:
        return None
    return (start + timedelta(seconds=after_s)).isoformat()


def goodput(run: Run) -> dict[str, Any]:
    """Failures, checkpoints and the finish, with None for what does not apply.

    `goodput` is the share of the time on the clock that goes into steps that are kept.
    """
    regime, work_s, mean_s = _own_regime(run), run.training_time_s, expected_time_s(run)
    stretch, start = expected_stretch(run), run.scenario.reliability.start
    median_s = late_s = None
    if work_s and mean_s:
        times_s = finish_times_s(regime, work_s, mean_s, run.scenario.simulation.seed)
        median_s, late_s = np.quantile(times_s, [0.5, 0.9]).tolist()
    return {
        "mtbf_s": _finite(regime.mtbf_s),
        "checkpoint_bytes": checkpoint_bytes(run),
        "checkpoint_time_s": regime.lag_s or regime.stall_s,
        "checkpoint_stall_s": regime.stall_s,
        "checkpoint_interval_s": _finite(regime.interval_s),
        "best_interval_s": _finite(regime_of(run, regime.mtbf_s, None).interval_s),
        "goodput": 1 / stretch if stretch else 0.0,
        "failures": mean_s and mean_s / (regime.mtbf_s + regime.detection_s),
        "finish_s": {"mean": mean_s, "median": median_s, "p90": late_s},
        "finish_date": {"median": _date(start, median_s), "p90": _date(start, late_s)},
    }
