"""Quick floors under a layout's time and memory, put together from parts that many layouts share."""

from collections import Counter
from functools import cache, cached_property
from itertools import accumulate, pairwise

import numpy as np

from simulator.arrays import Floats
from simulator.network.capacity import Capacities
from simulator.studies.search.floors import Paces, Work, replica_traffic_s, timer_of, work_of
from simulator.studies.search.space import Choice, Space
from simulator.workload.blocks import Block
from simulator.workload.memory import memory
from simulator.workload.passes import PassWriter
from simulator.workload.schedules import SCHEDULES, in_flight

# The parts of memory that follow the micro-batches and not the sharding.
_ACTIVATIONS = ("activations", "logits")
# Schedules under which a stage has nothing left to do once its last gradients are sent on.
_DRAINING = ("1f1b", "interleaved", "gpipe")
# The blocks of the layouts last looked at are kept. A large mixture of experts has thousands of variants.
_KEPT_WRITERS = 1000


class Shared:
    """What layouts share however many stages and replicas they have."""

    def __init__(self, space: Space) -> None:
        self.space, scenario = space, space.scenario
        self.capacities: Capacities = space.machine.capacities(scenario)
        devices = [scenario.cluster.node.accelerator, *scenario.faults.mixed_devices.values()]
        self.capacity_bytes = max(device.training_memory()[0] for device in devices)
        self.writers: dict[tuple[int | str, ...], PassWriter] = {}
        self.chunks: dict[tuple[int, ...], list[int]] = {}


class Split:
    """The layouts with the same degrees of parallelism. Raises `InputError` if those cannot work."""

    def __init__(self, shared: Shared, degrees: Choice) -> None:
        self._shared, self._space, self.degrees = shared, shared.space, degrees
        self._job = self._space.job(degrees)
        self.shardings, self.sizes = self._space.shardings(degrees), self._space.micro_batch_sizes(degrees)
        self.pipelines = self._space.pipelines(degrees.pp)
        self._spans = {count: self._layers_by_chunk(count) for count in self.pipelines}
        self.paces = cache(self._paces)
        self._work, self._held_bytes = cache(self._stage_work), cache(self._first_stage_bytes)
        self._state_bytes, self._traffic_s = cache(self._model_state), cache(self._replica_traffic_s)

    def _layers_by_chunk(self, virtual_stages: int) -> list[slice]:
        """Layers are dealt by their FLOPs, which the micro-batch and `cp` scale alike."""
        degrees, chunks = self.degrees, self._shared.chunks
        key = degrees.tp, degrees.ep, self._job.layout.expert_tp, degrees.pp, virtual_stages
        if key not in chunks:
            chunks[key] = self._space.job(degrees._replace(virtual_stages=virtual_stages)).layers_per_chunk
        return [slice(*ends) for ends in pairwise(accumulate(chunks[key], initial=0))]

    def _writer(self, micro_batch: int, recompute: str) -> PassWriter:
        degrees, shared = self.degrees, self._shared
        recompute = "none" if self._space.recomputes_in_part else recompute
        key = degrees.tp, degrees.cp, degrees.ep, self._job.layout.expert_tp, micro_batch, recompute
        if key not in shared.writers:
            if len(shared.writers) == _KEPT_WRITERS:
                del shared.writers[next(iter(shared.writers))]
            job = self._space.job(degrees._replace(micro_batch=micro_batch, recompute=recompute))
            shared.writers[key] = PassWriter(job, timer_of(job, shared.capacities.constants))
        shared.writers[key] = shared.writers.pop(key)
        return shared.writers[key]

    def _micro_batches(self, micro_batch: int) -> int:
        return self._space.batch // (self._job.layout.dp * micro_batch)

    def _paces(self, sharding: str) -> Paces:
        job = self._job if sharding == "none" else self._space.job(self.degrees._replace(sharding=sharding))
        return Paces(job, self._space.machine, self._shared.capacities)

    @cached_property
    def _quick_paces(self) -> Paces:
        return Paces(self._job, self._space.machine, self._shared.capacities, first_group=True)

    @cached_property
    def _fullest_stages(self) -> dict[int, int]:
        """For each number of virtual stages. Any stage gives a floor, and this one, with its slow GPUs, the highest."""
        (_, layers, head), stages, slowdowns = self._job.blocks, self.degrees.pp, self._quick_paces.slowdowns
        head_layers = sum(block.model_flops for block in head) / (layers[-1].model_flops or 1)
        found = {}
        for count, spans in self._spans.items():
            sizes = [sum(span.stop - span.start for span in spans[stage::stages]) for stage in range(stages)]
            work = [(size + head_layers * (s == stages - 1)) * slowdowns[s] for s, size in enumerate(sizes)]
            found[count] = max(range(stages), key=lambda s: (work[s], s))
        return found

    def _stage_work(self, virtual_stages: int, micro_batch: int, recompute: str) -> Work:
        writer, stages = self._writer(micro_batch, recompute), self.degrees.pp
        stage, (stem, layers, head) = self._fullest_stages[virtual_stages], writer.job.blocks
        own = [block for span in self._spans[virtual_stages][stage::stages] for block in layers[span]]
        blocks = (*stem * (stage == 0), *own, *head * (stage == stages - 1))
        return work_of(writer, blocks, self._quick_paces.of(stage), self._micro_batches(micro_batch))

    def least_work_s(self, choice: Choice) -> float:
        """A floor for this micro-batch and recomputation, under any schedule and sharding."""
        return min(self._work(count, choice.micro_batch, choice.recompute).total_s for count in self.pipelines)

    def floor_s(self, choice: Choice) -> float:
        """The fullest stage's work, its wait for the pipeline, and the traffic of sharded gradients beside it."""
        count, paces = choice.virtual_stages, self._quick_paces
        stage, work = self._fullest_stages[count], self._work(count, choice.micro_batch, choice.recompute)
        writer = self._writer(choice.micro_batch, choice.recompute)
        before: Counter[Block] = Counter(writer.job.blocks.layers[: self._spans[count][stage].start])
        kinds = ("forward", "backward") if choice.schedule in _DRAINING else ("forward",)
        idle_s = sum(n * writer.cost(block, kind).device_s for block, n in before.items() for kind in kinds)
        idle_s *= min(paces.slowdowns)
        if choice.sharding in ("none", "zero1"):
            return work.total_s + idle_s
        per_step_s, each_s = self._traffic_s(count, choice.sharding)
        traffic_s = per_step_s + each_s * self._micro_batches(choice.micro_batch)
        return max(work.total_s + idle_s, work.beside_s(traffic_s, idle_s, paces.interference))

    def _replica_traffic_s(self, virtual_stages: int, sharding: str) -> tuple[float, float]:
        job = self._space.job(self.degrees._replace(virtual_stages=virtual_stages, sharding=sharding))
        timer = timer_of(job, self._shared.capacities.constants)
        return replica_traffic_s(job, timer, self.paces(sharding), self._fullest_stages[virtual_stages])

    def overflows_always(self, choice: Choice) -> bool:
        """Whether what one micro-batch leaves for backward overflows the average stage on its own."""
        layers = self._writer(choice.micro_batch, choice.recompute).job.blocks.layers
        kept_bytes = sum(block.kept_bytes for block in layers) / self.degrees.pp
        return kept_bytes > self._shared.capacity_bytes and not self._space.recomputes_in_part

    def overflows(self, choice: Choice) -> bool:
        """Whether any stage's model state is too much, or the first stage's with the activations that it holds."""
        state_bytes = self._state_bytes(choice.virtual_stages, choice.sharding)
        if state_bytes.max() > self._shared.capacity_bytes:
            return True
        held_bytes = self._held_bytes(choice.virtual_stages, choice.schedule, choice.micro_batch, choice.recompute)
        return bool(state_bytes[0] + held_bytes > self._shared.capacity_bytes * (1 + 1e-9))

    def _model_state(self, virtual_stages: int, sharding: str) -> Floats:
        choice = self.degrees._replace(virtual_stages=virtual_stages, sharding=sharding)
        stages = memory(self._space.job(choice, global_batch=self._job.layout.dp)).stages
        return np.array([sum(size for part, size in parts.items() if part not in _ACTIVATIONS) for parts in stages])

    def _first_stage_bytes(self, virtual_stages: int, schedule: str, micro_batch: int, recompute: str) -> float:
        if self._space.recomputes_in_part:
            return 0.0
        layers, stages = self._writer(micro_batch, recompute).job.blocks.layers, self.degrees.pp
        kept = [sum(block.kept_bytes for block in layers[span]) for span in self._spans[virtual_stages][::stages]]
        # A schedule holds no less in a long step than in a short one that ends on the same part of a round.
        count = self._micro_batches(micro_batch)
        held = in_flight(SCHEDULES[schedule], 0, stages, virtual_stages, min(count, 8 * stages + count % stages))
        return float((held[:, 0] @ kept).max())
