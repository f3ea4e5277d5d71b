"""Each pipeline stage's step as a list of instructions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from simulator.catalog.models import Transformer
from simulator.workload.blocks import Block
from simulator.workload.data_parallel import Bucket, DataParallel
from simulator.workload.instructions import Collective, Instruction, Launch, Pause, Receive, Wait
from simulator.workload.job import Job
from simulator.workload.operators import Timer
from simulator.workload.optimizer import optimizer_step
from simulator.workload.passes import PassWriter
from simulator.workload.schedules import Action


class ProgramWriter:
    """Writes the programs of one job at one set of speeds.

    A step runs from the end of one optimizer update to the end of the next. Work that overlaps the boundary,
    such as gathering updated weights or loading batches ahead, belongs to the step that it runs beside.
    """

    def __init__(self, job: Job, timer: Timer, barriers: bool = False) -> None:
        """`barriers` hold the ranks of a replica in step, where they do not run as one."""
        self.job, self.timer, self._barriers = job, timer, barriers
        self.passes, self.replicas = PassWriter(job, timer, barriers), DataParallel(job)
        self.overlap, framework = job.training.overlap, job.training.framework
        layout = job.layout
        replicated = max(layout.size("replica"), layout.size("expert_replica")) > 1
        self.gathers_once = layout.is_sharded and not job.shards_weights
        self.gathers_beside_forward = self.gathers_once and self.overlap and framework.overlap_gather
        self.reduces_in_backward = job.shards_gradients or (
            (layout.is_sharded or replicated) and self.overlap and framework.overlap_reduce
        )
        self.prefetch = job.scenario.communication.prefetch if self.overlap else 0
        self.sends_overlap = self.overlap and framework.overlap_pipeline
        self._pass = cache(self._write_pass)
        self._send = cache(lambda dimension, size_bytes: Collective(dimension, "send", size_bytes))
        self._tied = self._tied_embeddings()

    def program(self, stage: int, micro_batches: int) -> list[Instruction]:
        """One step of that stage."""
        chunks, actions = self.job.stages[stage], list(self.job.actions(stage, micro_batches))
        program: list[Instruction] = []
        upcoming = self._upcoming(stage, actions)
        if self.job.shards_weights:
            program += [Launch("gather", self.replicas.gather((block,))) for block in upcoming[0]]
        elif self.gathers_beside_forward:
            program += [Launch("gather", self.replicas.gather(b)) for c in chunks for b in self.replicas.buckets(c)]
        for (kind, chunk, index), ahead in zip(actions, upcoming[1:], strict=True):
            edge = index == (0 if kind == "forward" else micro_batches - 1)
            program += self._pass(stage, chunk, kind, edge, ahead)
        program += self._finish(stage, [block for chunk in chunks for block in chunk])
        return program

    def _upcoming(self, stage: int, actions: Sequence[Action]) -> list[Bucket]:
        """Before each action and after the last: the blocks that are next to need their weights gathered."""
        upcoming: list[Bucket] = [()]
        for kind, chunk, _ in reversed(actions):
            gathers = self.job.shards_weights and kind != "weights"
            first = self._in_order(stage, chunk, kind)[: self.prefetch] if gathers else ()
            upcoming.append((*first, *upcoming[-1])[: self.prefetch])
        return upcoming[::-1]

    def _in_order(self, stage: int, chunk: int, kind: str) -> Bucket:
        return tuple(self.job.stages[stage][chunk][:: 1 if kind == "forward" else -1])

    def _write_pass(self, stage: int, chunk: int, kind: str, edge: bool, ahead: Bucket) -> list[Instruction]:
        """One pass. `edge` marks a chunk's first forward and its last backward."""
        place, last_place = chunk * self.job.layout.pp + stage, len(self.job.layers_per_chunk) - 1
        forward = kind == "forward"
        dimension, start, end = ("next", 0, last_place) if forward else ("previous", last_place, 0)
        program: list[Instruction] = []
        if forward and place == 0:
            program += self._load()
        if kind != "weights" and place != start:
            program.append(Receive(dimension))
        program += self._body(stage, chunk, kind, edge, ahead)
        if kind != "weights" and place != end:
            earlier, stages = place - (not forward), self.job.layout.pp
            send = self._send(dimension, self.job.stages[earlier % stages][earlier // stages][-1].output_bytes)
            program.append(Launch(dimension, (send,)) if self.sends_overlap else send)
        return program

    def _body(self, stage: int, chunk: int, kind: str, edge: bool, ahead: Bucket) -> Iterator[Instruction]:
        blocks = self._in_order(stage, chunk, kind)
        gathers = self.job.shards_weights and kind != "weights"
        awaits = self.gathers_beside_forward and kind == "forward" and edge
        reduces = kind in ("backward", "weights") and (self.job.shards_gradients or (self.reduces_in_backward and edge))
        buckets = self.replicas.buckets(blocks) if gathers or awaits or reduces else [blocks]
        later = sum(len(self.replicas.buckets(c)) for c in self.job.stages[stage][chunk:]) if awaits else 0
        needed = blocks + ahead
        for index, bucket in enumerate(buckets):
            if gathers:
                if index + self.prefetch < len(needed):
                    yield Launch("gather", self.replicas.gather((needed[index + self.prefetch],)))
                yield Wait("gather", "dp", min(self.prefetch, len(needed) - index - 1))
            elif awaits:
                yield Wait("gather", "dp", later - index - 1)
            yield from self.passes.write(bucket, kind)
            if reduces:
                yield from self._reduce(self.replicas.reduce(bucket, edge))

    def _reduce(self, jobs: tuple[Collective, ...]) -> Iterable[Instruction]:
        if not self.overlap:
            return jobs
        # Whole gradients are freed only once they are scattered, so backward may not run far ahead.
        return [*([Wait("reduce", "dp", 1)] if self.job.shards_gradients else []), Launch("reduce", jobs)]

    def _load(self) -> Iterator[Instruction]:
        """Taking a batch sets the loader to work on the one `prefetch` ahead."""
        if loader := self.job.training.loader:
            rate = loader.samples_per_s * loader.workers * self.timer.what_if.get("input", 1.0)
            yield Launch("loader", (Pause(self.job.training.micro_batch / rate),))
            yield Wait("loader", "input", loader.prefetch)

    def _tied_embeddings(self) -> Collective | None:
        """The first and last stages sum the gradients of their two copies of the table."""
        job, model = self.job, self.job.model
        if not (isinstance(model, Transformer) and model.tied_embeddings and model.predicts_tokens):
            return None
        if job.layout.pp == 1 or job.training.lora:
            return None
        rows = model.vocab / job.layout.tp / (job.layout.shard if job.shards_gradients else 1)
        return Collective("tied", "all_reduce", rows * model.hidden * job.gradient_bytes)

    def _finish(self, stage: int, blocks: list[Block]) -> Iterator[Instruction]:
        if not self.reduces_in_backward:
            yield from self.replicas.reduce(tuple(blocks), True, bucketed=False)
        yield Wait("reduce", "dp")
        if self._tied and stage in (0, self.job.layout.pp - 1):
            yield self._tied
        if self._barriers and self.job.layout.tp > 1:
            # Clipping needs the norm of all the gradients. Its few bytes are part of `step_s`, but not the wait.
            yield Collective("tp", "barrier", 0.0)
        yield from optimizer_step(self.job, self.timer, blocks)
        if self.gathers_once and not self.gathers_beside_forward:
            yield from self.replicas.gather(tuple(blocks), bucketed=False)
        yield Wait("loader", "input")
