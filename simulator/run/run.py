"""One scenario's run, and its metrics. Each is computed when first asked for."""

import math
from functools import cached_property

import numpy as np

from simulator.catalog.accelerators import Accelerator
from simulator.catalog.models import Measured
from simulator.engine.cohorts import Span
from simulator.errors import InputError
from simulator.network.bisection import Bisection
from simulator.run.devices import Devices
from simulator.run.grouping import MAX_DETAILED_RANKS, check_detail
from simulator.run.machine import Machine, machine_for
from simulator.run.step import Step, StepSimulator
from simulator.run.survey import bisection_of
from simulator.run.traffic import Traffic
from simulator.scenario.faults import Faults
from simulator.scenario.scenario import Scenario, Simulation
from simulator.scenario.training import Parallelism
from simulator.workload.job import Job
from simulator.workload.memory import Memory, memory

MAX_RECORDED_PASSES = 200_000


def _refuse_early(scenario: Scenario) -> None:
    """A large graph takes seconds to build, so a mistake in the job is looked for first."""
    cluster = scenario.cluster
    if scenario.is_generated and cluster.gpus and cluster.gpus > MAX_DETAILED_RANKS:
        job = Job(scenario, np.arange(cluster.gpus) // cluster.node.gpus)
        check_detail(job)
        Devices(job)


class Run:
    """A scenario that has been checked against its cluster."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        with scenario.locating_errors():
            _refuse_early(scenario)
            self.machine = machine_for(scenario)
            self.job = Job(scenario, self.machine.node_of_rank)
            self.simulator = StepSimulator(self.job, self.machine)
        self.gpus = self.machine.gpus

    def __reduce__(self) -> tuple[type["Run"], tuple[Scenario]]:
        """A run is pickled as its inputs, which give the same results anywhere."""
        return Run, (self.scenario,)

    @property
    def devices(self) -> dict[Accelerator, int]:
        """How many there are of each type."""
        return self.simulator.devices.counts

    @cached_property
    def step(self) -> Step:
        with self.scenario.locating_errors():
            return self.simulator.step()

    @cached_property
    def healthy_step_time_s(self) -> float | None:
        """The step's time with every fault mended; None if there is none."""
        mended = self.scenario.faults.mended()
        if mended == self.scenario.faults:
            return None
        healthy = self.scenario.model_copy(update={"faults": mended})
        machine = machine_for(healthy) if any(self.scenario.faults.link_faults) else self.machine
        with self.scenario.locating_errors():
            return StepSimulator(Job(healthy, machine.node_of_rank), machine).step().time_s

    @cached_property
    def memory(self) -> Memory:
        return self.simulator.devices.held_to_smallest(memory(self.job))

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.step)

    @cached_property
    def bisection(self) -> Bisection:
        return bisection_of(self.machine, self.step.capacities)

    @property
    def recorded_micro_batches(self) -> int:
        """How many micro-batches `spans` covers: all, unless that would make too many to look at."""
        job = self.job
        passes = 2 * job.units_per_pass * len(self.simulator.grouping.stages) // job.layout.pp
        return min(job.micro_batches, max(MAX_RECORDED_PASSES // passes, job.samples()[-1][0]))

    @cached_property
    def spans(self) -> list[Span]:
        return self.simulator.step(record_micro_batches=self.recorded_micro_batches).spans

    @cached_property
    def _one_device(self) -> Job:
        """The same job on one healthy device."""
        scenario = self.scenario
        alone = {
            "cluster": scenario.cluster.model_copy(update={"gpus": 1, "graph": None, "placement": "packed"}),
            "parallelism": Parallelism(),
            "training": scenario.training.model_copy(
                update={"global_batch": self.job.global_batch, "recompute_layers": self._recomputed_layers()}
            ),
            "faults": Faults(),
            "simulation": Simulation(),
        }
        return Job(scenario.model_copy(update=alone).wired_as(None), np.zeros(1, dtype=np.int64))

    def _recomputed_layers(self) -> int | None:
        per_chunk = self.scenario.training.recompute_layers
        return None if per_chunk is None else sum(min(per_chunk, count) for count in self.job.layers_per_chunk)

    @property
    def parameters(self) -> int:
        return round(sum(block.dense.count + block.experts.count for block in self._one_device.blocks.everything))

    @property
    def active_parameters(self) -> int:
        """The parameters that one token meets."""
        return self.parameters - round(sum(block.idle_parameters for block in self._one_device.blocks.everything))

    @property
    def trained_parameters(self) -> int:
        return round(sum(block.dense.trained + block.experts.trained for block in self._one_device.blocks.everything))

    @property
    def samples_per_s(self) -> float:
        return self.job.global_batch / self.step.time_s

    @property
    def tokens_per_s(self) -> float | None:
        return self.samples_per_s * self.job.seq_len if self.job.seq_len else None

    @property
    def mfu(self) -> float | None:
        """Model FLOPs, with no recomputation and causal attention at half, over the dense peak."""
        if isinstance(self.scenario.model, Measured):
            return None
        training = self.scenario.training
        per_sample = sum(block.model_flops for block in self._one_device.blocks.everything) / training.micro_batch
        peak = sum(count * device.peak_flops_per_s(training.precision) for device, count in self.devices.items())
        return per_sample * self.samples_per_s / (peak * self.scenario.what_if.get("compute", 1.0))

    @cached_property
    def scaling_efficiency(self) -> float:
        """The step's time on one device with unlimited memory, over the GPU-seconds that it takes here."""
        alone = StepSimulator(self._one_device, Machine(self._one_device.scenario))
        return alone.step().time_s / (self.gpus * self.step.time_s)

    @property
    def training_steps(self) -> int | None:
        """Optimizer steps in the whole run, if the scenario gives its length."""
        training = self.scenario.training
        if training.tokens and not self.job.seq_len:
            with self.scenario.locating_errors():
                raise InputError("needs a sequence length. Give `seq_len`, or use `samples`.", "training.tokens")
        samples = training.tokens / (self.job.seq_len or 1) if training.tokens else training.samples
        return math.ceil(samples * training.epochs / self.job.global_batch) if samples else training.steps

    @property
    def training_time_s(self) -> float | None:
        """With no failures, checkpoints or evaluation."""
        return self.training_steps * self.step.time_s if self.training_steps else None
