"""From the probe's logs to trajectories and episodes, against a plain loop over the same events."""

import itertools
import threading

import numpy as np
import pytest
from simulation import read

from rlbench.probe import values
from rlbench.probe.log import NO_STEP, EventKind, Log, Origin
from rlbench.probe.settings import Detail
from rlbench.runners.command import events, reading
from rlbench.runners.command.streams import Stored
from rlbench.runners.record import SpanKind


class Expected:
    """One lane, by the rules that the decoder applies to whole columns."""

    def __init__(self):
        self.rows, self.episodes, self.rewards, self.word = [], [], [], 0
        self.was_reset = False

    def step(self, action, reward, end):
        if self.was_reset:
            self.settle()
        self.rows.append([list(action), list(reward), 0])
        self.rewards.append(sum(reward))
        self.word = 0
        if end:
            self.word = end
            self.settle()

    def reset(self):
        """A wrapper may reset its env first, and then say that the episode has ended."""
        self.was_reset = True

    def settle(self):
        if self.word and self.rewards:
            self.rows[-1][2] = self.word
            self.episodes.append((sum(self.rewards), len(self.rewards)))
        self.rewards, self.word, self.was_reset = [], 0, False


def play(folder, seed, origin=0):
    """Three single envs and a batch of three, in two logs, do all that an env can at random."""
    random, logs = np.random.default_rng(seed), [Log(str(folder)), Log(str(folder))]
    lanes = [Expected() for _ in range(6)]
    for env in range(4):
        logs[0].write(EventKind.ENV, env, 1.0, payload=b"env")
        logs[0].write(EventKind.RESET, env, 1.0, value=env)
        logs[0].write(EventKind.FIRST_STEP, env, 1.0, flag=origin, payload=b"steps 0 train.py:1")
    logs[0].write(EventKind.BATCH, 3, 1.0, value=3)
    for now in range(2, 600):
        env, choice, end = int(random.integers(4)), random.random(), random.choice([0] * 8 + [1, 2])
        write, reward = logs[env % 2].write, float(random.integers(9))
        if env == 3 and choice < 0.1:
            write(EventKind.RESET, env, now, flag=True, payload=np.uint32([1]).tobytes())
            lanes[4].reset()
        elif env == 3:
            ends, actions = random.choice([0, 0, 0, 1, NO_STEP], 3), random.random((3, 2), "f4")
            payload = values.batch_payload(np.arange(3), ends, actions, np.full((3, 1), reward))
            write(EventKind.ARRAY_STEP, env, now, 0.5, sum(ends >= 0), payload=payload)
            for place in np.flatnonzero(ends >= 0):
                lanes[3 + place].step(actions[place], [reward], ends[place])
        elif choice < 0.15:
            write(EventKind.RESET, env, now, value=np.nan)
            lanes[env].reset()
        elif choice < 0.3:
            write(EventKind.ENDED, env, now, flag=2)
            lanes[env].word = 2
        elif choice < 0.5:
            action = random.random(random.integers(4))
            payload = values.single_payload(action, [reward, 1], end)
            write(EventKind.ARRAY_STEP, env, now, 0.5, 1, 0, end, payload)
            lanes[env].step(action, [reward, 1], end)
        else:
            write(EventKind.STEP, env, now, 0.5, now % 3, reward, end)
            lanes[env].step([now % 3], [reward], end)
    for lane in lanes:
        lane.settle()
    return lanes


@pytest.fixture
def in_blocks_of(monkeypatch):
    monkeypatch.setattr(events, "_LEAST_READ_EVENTS", 1)
    return lambda size: monkeypatch.setattr(events, "_BLOCK_EVENTS", size)


@pytest.mark.parametrize("block", [14, 2**15])
@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_step_is_decoded_alike_in_blocks_of_any_size(
    tmp_path, in_blocks_of, seed, block
):
    lanes = play(tmp_path, seed)
    in_blocks_of(block)
    record = read(tmp_path)
    with open(tmp_path / "outputs", "rb") as file:
        stored = Stored(file)
        trajectories = stored.index.trajectories
        for at, (lane, trajectory) in enumerate(zip(lanes, trajectories, strict=True)):
            rows = (
                row for block in stored.transitions(trajectory) for row in zip(*block, strict=True)
            )
            assert [[list(action), list(reward), end] for action, reward, end in rows] == lane.rows
            own = record.episodes[record.episodes["env"] == at]
            assert own[["return", "length"]].tolist() == lane.episodes
    assert record.spans.totals(SpanKind.STEP) == {"steps": sum(len(lane.rows) for lane in lanes)}
    assert [group.most_alive for group in record.groups] == [6]


def test_blocks_leave_no_trace_in_a_cut_run_whose_copies_share_a_stream(
    tmp_path, in_blocks_of, monkeypatch
):
    def decoded():
        record = read(tmp_path, max_steps=500, detail=Detail.COMPARED)
        with open(tmp_path / "outputs", "rb") as file:
            streams = [(each.lane, each.digest) for each in Stored(file).index.trajectories]
        return record.digest, streams, record.episodes.tolist(), record.spans.of().tolist()

    play(tmp_path, 0, Origin.NEVER_RESET)
    apart = decoded()
    monkeypatch.setattr(reading, "_MOST_COPIES", 1)
    shared = decoded()
    in_blocks_of(14)
    assert decoded() == shared
    assert (shared[0], [lane for lane, _ in shared[1]]) == (apart[0], [0, -1, 0, 1, 2])


def test_a_log_that_grows_while_it_is_read_shows_no_gap(tmp_path, in_blocks_of):
    log, numbers, found = Log(str(tmp_path)), itertools.count(), []

    def write(count):
        for number in itertools.islice(numbers, count):
            log.write(EventKind.UPDATE, 0, 1.0, value=number)

    write(150)
    in_blocks_of(100)
    for block in events.RunLogs(str(tmp_path)).blocks():
        found += block["value"].tolist()
        write(20_000 * (len(found) == 150))
    assert found == list(range(150))


def test_threads_lose_no_event_and_each_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    log = Log(str(tmp_path))

    def write(subject):
        for number in range(5000):
            log.write(EventKind.UPDATE, subject, 1.0, value=number, payload=b"%d" % number)

    threads = [threading.Thread(target=write, args=(subject,)) for subject in range(4)]
    for act in threading.Thread.start, threading.Thread.join:
        list(map(act, threads))
    logs = events.RunLogs(str(tmp_path))
    found = np.concatenate(list(logs.blocks()))
    assert set(found["rank"]) == {3}
    for subject in range(4):
        own = found[found["subject"] == subject]
        assert list(map(int, logs.payloads(own))) == own["value"].tolist() == list(range(5000))
