"""The engine on programs small enough to follow by hand."""

from itertools import repeat

import numpy as np
import pytest

from simulator.engine.cohorts import Cohort, DeadlockError, Exchange, Move, run
from simulator.engine.links import Lanes
from simulator.network.sharing import Shares
from simulator.workload.instructions import Collective, Compute, Launch, Receive, Wait


def one_link(in_flight):
    """Every route is the same link, which carries a byte a second."""
    return Shares([1 / len(in_flight)] * len(in_flight), np.array([0]))


def lanes(count, shared=True):
    rivals = [(2**count - 1) ^ (1 << lane) if shared else 0 for lane in range(count)]
    return Lanes(one_link, [0] * count, rivals)


def exchange(lane, size_bytes, latency_s=0.0, parties=1, receivers=()):
    return Exchange("dp", parties, [[Move(latency_s, lane, size_bytes)]], receivers)


def work(seconds):
    return Compute("forward", seconds)


SUM, OTHER, SEND = (
    Collective("replica", "all_reduce", 1),
    Collective("tp", "all_gather", 1),
    Collective("next", "send", 1),
)


def test_transfers_share_a_link_only_while_both_are_in_flight():
    first = Cohort("first", [SUM], {SUM: exchange(0, 4)})
    second = Cohort("second", [work(1), SUM], {SUM: exchange(1, 1)})
    outcome = run([first, second], lanes(2))
    assert [sum(seconds.values()) for seconds in outcome.seconds] == pytest.approx([5, 3])
    assert {len(each.paces): seconds for each, seconds in outcome.solutions.items()} == pytest.approx({1: 3, 2: 2})


def test_a_cohort_that_runs_ahead_still_meets_transfers_at_the_right_time():
    late = Cohort("late", [work(10), SUM], {SUM: exchange(0, 1)})
    early = Cohort("early", [SUM], {SUM: exchange(1, 4)})
    assert [seconds["dp"] for seconds in run([late, early], lanes(2)).seconds] == pytest.approx([1, 4])


@pytest.mark.parametrize("shared", [False, True])
def test_a_collective_starts_when_its_slowest_party_arrives(shared):
    bound = {SUM: exchange(0, 2, latency_s=0.5, parties=2)}
    cohorts = [Cohort("slow", [work(1), SUM], bound, repeat(3.0)), Cohort("fast", [work(1), SUM], bound)]
    outcome = run(cohorts, lanes(2, shared))
    assert [seconds["dp"] for seconds in outcome.seconds] == pytest.approx([2.5, 4.5])
    assert outcome.runs[bound[SUM]] == 1


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("compute_s", "beside_s"), [(3, 3), (10, 4)])
def test_compute_is_slowed_only_while_collectives_run_beside_it(shared, compute_s, beside_s):
    program = [Launch("reduce", (SUM, SUM)), work(compute_s), Wait("reduce", "dp")]
    outcome = run([Cohort("only", program, {SUM: exchange(0, 2)})], lanes(2, shared), interference=0.1)
    assert outcome.seconds[0]["interference"] == pytest.approx(0.1 * beside_s)
    assert outcome.end_s == pytest.approx(max(4, compute_s + 0.1 * beside_s))


def test_traffic_does_not_slow_a_device_that_waits_for_its_host():
    program = [Launch("reduce", (SUM,)), Compute("forward", 1, host_s=5), Wait("reduce", "dp")]
    assert run([Cohort("only", program, {SUM: exchange(0, 4)})], lanes(1), interference=0.1).end_s == pytest.approx(5)


@pytest.mark.parametrize("shared", [False, True])
def test_a_wait_can_leave_launches_pending(shared):
    program = [*[Launch("gather", (SUM,))] * 3, Wait("gather", "dp", pending=1)]
    assert run([Cohort("only", program, {SUM: exchange(0, 2)})], lanes(2, shared)).end_s == pytest.approx(4)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("send", "end_s"), [(Launch("next", (SEND,)), 3 + 10), (SEND, 3 * 11)])
def test_launched_sends_are_on_the_wire_together(shared, send, end_s):
    sender = Cohort("sender", [send] * 3, {SEND: exchange(0, 1, latency_s=10, receivers=[1])})
    receiver = Cohort("receiver", [Receive("next")] * 3, {})
    assert run([sender, receiver], lanes(2, shared)).end_s == pytest.approx(end_s)


def test_collectives_are_matched_per_group_and_not_by_a_count():
    whole, part = exchange(0, 1, parties=4), exchange(1, 2, parties=2)
    cohorts = [Cohort(f"rank {i}", [SUM, OTHER] if i >= 2 else [OTHER], {SUM: part, OTHER: whole}) for i in range(4)]
    assert run(cohorts, lanes(2)).end_s == pytest.approx(3)


@pytest.mark.parametrize(
    ("program", "awaited"),
    [
        ([Receive("next")], "a message sent to the next stage"),
        ([SUM], "the other parties of all_reduce in its replica group"),
        ([Launch("reduce", (SUM,)), Wait("reduce", "dp")], "the other parties of all_reduce .* on its reduce stream"),
    ],
)
def test_a_drained_queue_names_who_waits_and_for_what(program, awaited):
    cohorts = [Cohort("stage 0", [work(1)], {}), Cohort("stage 1", program, {SUM: exchange(0, 1, parties=2)})]
    with pytest.raises(DeadlockError, match=f"but stage 1 waits for {awaited}"):
        run(cohorts, lanes(1))
