"""Consecutive blocks as instructions: their compute, and the TP, CP and EP collectives inside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from simulator.catalog.models import Measured
from simulator.workload.blocks import Block, Call, Pass
from simulator.workload.instructions import INLINE, Collective, Compute, Instruction, Launch, Wait
from simulator.workload.job import Job
from simulator.workload.operators import Cost, Timer


def parts_of(block: Block, kind: str) -> list[Pass]:
    """What a block runs in a pass of that kind."""
    return {
        "forward": [block.forward],
        "backward": [block.repeated, block.backward, block.weight_gradients],
        "inputs": [block.repeated, block.backward],
        "weights": [block.weight_gradients],
    }[kind]


class PassWriter:
    """Where nothing else is launched between blocks, their work is summed and their equal collectives
    become one with `repeats`. That keeps each one's latency, and keeps events from growing with the layers.
    """

    def __init__(self, job: Job, timer: Timer, barriers: bool = False) -> None:
        self.job, self.timer, self._barriers = job, timer, barriers
        self.straggling = 0.0 if isinstance(job.model, Measured) else timer.straggling(job.layout.gpus)
        self.write = cache(self._write)
        self.cost = cache(self._cost)

    def _cost(self, block: Block, kind: str) -> Cost:
        parts = parts_of(block, kind)
        costs = [self.timer.cost(part.operators, part is block.forward or part is block.repeated) for part in parts]
        return Cost(*(sum(seconds) * (1 + self.straggling) for seconds in zip(*costs, strict=True)))

    def _write(self, blocks: Sequence[Block], kind: str) -> tuple[Instruction, ...]:
        counts = Counter(blocks)
        cost = Cost(*map(sum, zip(*([n * s for s in self.cost(b, kind)] for b, n in counts.items()), strict=True)))
        calls: Counter[Call] = Counter()
        for block, count in counts.items():
            for call in (call for part in parts_of(block, kind) for call in part.calls):
                calls[call] += count * (self.job.layout.size(call.dimension) > 1)
        return tuple(self._interleave("forward" if kind == "forward" else "backward", cost, +calls))

    def _interleave(self, activity: str, cost: Cost, calls: Counter[Call]) -> Iterator[Instruction]:
        blocking: defaultdict[Call, float] = defaultdict(float)
        hidden: defaultdict[str, list[Collective]] = defaultdict(list)
        for call, repeats in calls.items():
            share = self._hidden_share(call)
            if share < 1:
                blocking[call._replace(beside=None)] += repeats * (1 - share)
            if share and call.beside:
                hidden[call.beside.replace("weight_gradient", "matmul")].append(Collective(*call[:3], repeats * share))
        if "all" in hidden:
            hidden = defaultdict(list, all=[job for jobs in hidden.values() for job in jobs])
        yield from (Collective(*call[:3], repeats) for call, repeats in blocking.items())
        left_s = cost.device_s
        for beside, jobs in hidden.items():
            seconds = {"matmul": cost.matmul_s, "attention": cost.attention_s, "all": cost.device_s}[beside]
            yield from (Launch(INLINE, tuple(jobs)), Compute(activity, seconds), Wait(INLINE, jobs[0].dimension))
            left_s -= seconds
        # Each collective is a launch for the host too.
        host_s = cost.host_s and cost.host_s + calls.total() * self.timer.collective_launch_s
        yield Compute(activity, max(left_s, 0.0), host_s)
        if self._barriers:
            # The collectives really lie between the layers, so no rank gets ahead of its groups.
            yield from (
                Collective(dimension, "barrier", 0.0) for dimension in dict.fromkeys(c.dimension for c in calls)
            )

    def _hidden_share(self, call: Call) -> float:
        if call.beside is None or not self.job.training.overlap:
            return 0.0
        if call.beside == "all" and self.job.micro_batches == 1:
            return 0.0  # there is no other micro-batch to hide behind
        # A product cannot start before its first piece arrives, nor its last piece leave before it ends.
        quantity = {"matmul": "tp_hidden", "weight_gradient": "tp_gradient_hidden"}.get(call.beside)
        return self.timer.framework[quantity] if quantity else 1.0
