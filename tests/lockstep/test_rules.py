"""The queue, the matching of tensors and the rules for strays, each by itself."""

import os
import threading
import time

import numpy as np
import pytest

from rlbench.model.codes import Outputs
from rlbench.model.observations import Difference
from rlbench.probe import fingerprints
from rlbench.probe.learner_notes import Following, LearnerNotes, Point, Stray
from rlbench.probe.lockstep import channel, matching
from rlbench.probe.lockstep.channel import Receiver, Sender, Signal, Topic
from rlbench.runners.command.outputs import strays
from rlbench.runners.command.outputs.departures import gap_between
from rlbench.runners.command.outputs.transitions import StrayAction
from rlbench.runners.command.streams import Learner

MIB = 2**20
SINGLE, BFLOAT16 = 2.0**-23, 2.0**-7


def bytes_in(folder):
    sizes = []
    for entry in os.scandir(folder):
        try:
            sizes.append(entry.stat().st_size)
        except FileNotFoundError:
            continue
    return sum(sizes)


def lead(folder, room, messages, is_alone=False):
    def send():
        sender = Sender(str(folder), room, is_alone)
        for topic, index in messages:
            sender.send(topic, index, bytes([index % 256]) * topic.size)
        channel.signals_in(str(folder))[Signal.LEADER_ENDED] = 1

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    return thread


def test_the_queue_stays_small_however_long_the_run_and_whatever_is_never_read(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(channel, "_AHEAD_BYTES", 2 * MIB)
    monkeypatch.setattr(channel, "_GRAIN_SECONDS", 0)
    read, unread = Topic("read", MIB // 4), Topic("unread", MIB // 4)
    leader = lead(tmp_path, 4 * MIB, [(each, n) for n in range(200) for each in (read, unread)])
    receiver, largest = Receiver(str(tmp_path)), 0
    for index in range(200):
        assert receiver.take(read, index)[-1] == index
        largest = max(largest, bytes_in(tmp_path))
    leader.join()
    assert largest < 14 * MIB  # of the 100 that were sent
    assert receiver.take(read, 200) is None


def test_a_follower_gives_up_on_what_a_full_leader_cannot_send_and_both_go_on(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(channel, "_AHEAD_BYTES", MIB)
    topic = Topic("theirs", MIB // 2)
    leader = lead(tmp_path, 2 * MIB, [(topic, index) for index in range(20)])
    receiver = Receiver(str(tmp_path))
    assert receiver.take(Topic("only ours", 8), 0) is None
    assert leader.is_alive()
    assert [receiver.take(topic, index)[0] for index in range(20)] == list(range(20))


def test_a_leader_that_runs_alone_stops_at_its_cap_and_its_follower_stops_there(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(channel, "_AHEAD_BYTES", MIB)
    topic = Topic("theirs", MIB)
    lead(tmp_path, 3 * MIB, [(topic, index) for index in range(20)], is_alone=True).join()
    receiver = Receiver(str(tmp_path))
    taken = [receiver.take(topic, index) is not None for index in range(4)]
    assert (taken, receiver.signals[Signal.STOP]) == ([True, True, True, False], 1)


def test_a_leader_waits_for_a_follower_that_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(channel, "_AHEAD_BYTES", MIB)
    topic = Topic("theirs", MIB)
    leader = lead(tmp_path, 100 * MIB, [(topic, index) for index in range(50)])
    time.sleep(0.2)
    assert bytes_in(tmp_path) < 3 * MIB
    channel.signals_in(str(tmp_path))[Signal.FOLLOWER_ENDED] = 1
    leader.join()


PARTS = list(np.random.default_rng(0).normal(size=(3, 4, 4)).astype("f"))
LAYOUTS = {
    "stacked": np.stack,
    "stacked and transposed": lambda parts: np.stack([each.T for each in parts]),
    "joined by rows": np.vstack,
    "joined by columns": np.hstack,
    "flat": lambda parts: np.concatenate([each.ravel() for each in parts]),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_tensor_matches_its_parts_whichever_arm_has_it(layout):
    whole, later = layout(PARTS), [3 * each + 1 for each in PARTS]
    pieces = [e for at in (2, 0, 1) for e in matching.pieces_between(whole, at, PARTS[at])]
    together = np.empty_like(whole)
    for piece in matching.covering(whole, pieces, lambda _: True):
        own = piece.own_part(together)
        own[...] = piece.laid_out(later[piece.leader], own.shape)
    assert np.array_equal(together, layout(later))
    assert matching.covering(whole, pieces[:2], lambda _: True) is None
    for part, expected in zip(PARTS, later, strict=True):
        (piece,) = matching.pieces_between(part, "whole", whole)
        assert np.array_equal(piece.laid_out(layout(later), part.shape), expected)


def test_first_values_may_round_but_not_differ():
    assert list(matching.pieces_between(PARTS[0] * np.float32(1 + 1e-6), 0, PARTS[0]))
    assert not list(matching.pieces_between(PARTS[0] * np.float32(1.001), 0, PARTS[0]))


def test_a_fingerprint_shows_a_change_to_any_one_element():
    values = np.random.default_rng(0).normal(size=5000)
    for at in (1, 77, 4998):
        other = values.copy()
        other[at] += 0.5
        gap = gap_between(*map(fingerprints.of_weights, (values, other)))
        assert gap == pytest.approx(0.5)


def numerics(are_held=True, shows_rounding=True, precisions=(SINGLE, SINGLE)):
    return strays.Numerics(are_held, shows_rounding, *precisions)


def verdict(departure):
    return "excused" if departure.excused else departure.difference.note or "differ"


@pytest.mark.parametrize(
    ("updates", "error", "rounded", "known", "expected"),
    [
        ([700], 0.05, 1, numerics(), "excused"),
        ([700, 2500, 9100], 0.05, 1, numerics(), "excused"),
        ([700], 0.2, 1, numerics(), "stray"),
        ([(97 * n * n) % 9973 for n in range(1, 14)], 0.05, 1, numerics(), "stray"),
        ([700], 0.05, None, numerics(), "differ"),
        ([700, 701, 702], 0.02, 1, numerics(), "differ"),
        ([2000, 4000, 6000, 8000], 0.02, 1, numerics(), "differ"),
        (range(700, 740), 0.5, 1, numerics(are_held=False), "unseen updates"),
        (range(700, 740), 0.5, 1, numerics(precisions=(BFLOAT16, BFLOAT16)), "half precision"),
        (range(700, 740), 3.0, 1, numerics(precisions=(BFLOAT16, BFLOAT16)), "differ"),
        (range(700, 740), 0.5, 1, numerics(precisions=(SINGLE, BFLOAT16)), "differ"),
    ],
)
def test_gradients_that_are_off(updates, error, rounded, known, expected):
    found = [Stray(each, Point.GRADIENT, "w", error, 1, 2, "", True) for each in sorted(updates)]
    notes = LearnerNotes(updates=10_000, following=Following(found, 0, rounded))
    (departure,) = strays.of_updates(Learner(notes, np.arange(10_000), 10_000, True, 0), known)
    assert verdict(departure) == expected


def test_one_move_that_is_off_differs_whatever_the_precision():
    found = [Stray(9, Point.MOVE, "w", 0.02, 1, 2, "", False)]
    learner = Learner(LearnerNotes(updates=10**6, following=Following(found)), [], 10**6, True, 0)
    (departure,) = strays.of_updates(learner, numerics(precisions=(BFLOAT16, BFLOAT16)))
    assert (verdict(departure), departure.is_sure) == ("differ", True)


@pytest.mark.parametrize(
    ("steps", "are_at_resets", "known", "expected"),
    [
        ([5000], False, numerics(), "excused"),
        ([5000, 90_000, 260_000], False, numerics(), "excused"),
        ([5000, 90_000, 160_000, 280_000], False, numerics(), "stray"),
        ([5000], False, numerics(are_held=False), "stray"),
        ([5000], False, numerics(shows_rounding=False), "stray"),
        ([50], False, numerics(shows_rounding=False), "differ"),
        ([5000, 90_000, 260_000], True, numerics(), "differ"),
        ([50_000, 100_000, 150_000], False, numerics(), "differ"),
        ([5000, 5001, 5002], False, numerics(), "differ"),
    ],
)
def test_discrete_actions_that_are_off(steps, are_at_resets, known, expected):
    found = [
        (step, StrayAction(step, Difference(Outputs.DIFFER), 1, True, are_at_resets, False))
        for step in steps
    ]
    assert verdict(strays.of_actions([found], len(steps), 300_000, known)) == expected
