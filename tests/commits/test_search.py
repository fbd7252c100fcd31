"""The search of `bisect` and the thinning of `history`, on commits whose shares are known."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlbench.analysis.bisection import CHANGED_SHARE, bisect_positions
from rlbench.analysis.history import thinned
from rlbench.workspace.sources.git import RevisionError
from rlbench.workspace.sources.ranges import find_range


class Known:
    """`shares` has None for a broken commit. `lies` are first opinions that are wrong."""

    def __init__(self, shares, lies=()):
        self.shares, self.lies, self.asked = shares, dict(lies), []

    def share_at(self, position, second_opinion=False):
        self.asked.append(position)
        truth = self.shares[position]
        return truth if second_opinion else self.lies.get(position, truth)

    def confirms(self, old, new):
        return self.shares[new] - self.shares[old] >= CHANGED_SHARE

    def search(self):
        return bisect_positions(len(self.shares) - 1, self)


def step_at(culprit, last=64):
    return [float(position >= culprit) for position in range(last + 1)]


@pytest.mark.parametrize("culprit", [1, 2, 31, 32, 33, 63, 64])
def test_one_step_among_64_commits_takes_six_measurements(culprit):
    known = Known(step_at(culprit))
    found = known.search()
    assert (found.new, found.is_one_commit, len(known.asked)) == (culprit, True, 6)


@given(st.integers(1, 64), st.sets(st.integers(1, 63), max_size=10))
def test_broken_commits_hide_the_answer_only_when_they_lie_next_to_it(culprit, broken):
    shares = [None if at in broken else share for at, share in enumerate(step_at(culprit))]
    found = Known(shares).search()
    assert found.is_confirmed
    assert found.old < culprit <= found.new
    assert set(range(found.old + 1, found.new)) <= broken
    assert found.is_one_commit == broken.isdisjoint({culprit - 1, culprit})


def test_a_long_broken_stretch_is_named_without_trying_all_of_it():
    shares = [0.0] * 10 + [None] * 980 + [1.0] * 11
    known = Known(shares)
    found = known.search()
    assert (found.old, found.new, found.is_one_commit) == (9, 990, False)
    assert len(known.asked) < 30


@pytest.mark.parametrize(("lie", "share"), [(32, 0.5), (48, 0.3), (36, 0.9)])
def test_one_noisy_step_is_taken_back(lie, share):
    found = Known(step_at(40), {lie: share}).search()
    assert (found.new, found.is_one_commit) == (40, True)


def test_a_gradual_change_is_a_range_and_no_commit():
    shares = [min(max(position - 20, 0) / 20, 1) for position in range(65)]
    found = Known(shares).search()
    assert not found.is_confirmed
    assert 10 <= found.old <= 24
    assert found.new >= 36


def test_the_first_of_two_equal_steps_is_named():
    shares = [(position >= 10) / 2 + (position >= 50) / 2 for position in range(65)]
    assert Known(shares).search().new == 10


@given(st.integers(2, 3000), st.integers(0, 3000))
def test_a_new_commit_adds_only_itself_to_a_thinned_range(count, depth):
    before, after = thinned(count, depth, 24), thinned(count + 1, depth, 24)
    assert set(after) - set(before) == {count}
    assert min(count, 12) <= len(before) <= 26
    slid = {position + 1 for position in thinned(count, depth + 1, 24)}
    assert slid - set(before) <= {1, count}


@pytest.fixture
def merged(project):
    """main is first, second, merge and last. The merge brings in side, made on first."""

    def commit(subject):
        project.git("commit", "--quiet", "--allow-empty", f"--message={subject}")
        project.git("tag", subject)

    project.git("init", "--quiet", "--initial-branch=main")
    commit("first")
    commit("second")
    project.git("switch", "--quiet", "--create", "topic", "first")
    commit("side")
    project.git("switch", "--quiet", "main")
    project.git("merge", "--quiet", "--no-ff", "--message=merge", "topic")
    commit("last")
    return project


def subjects(text):
    return [commit.subject for commit in find_range(".", text).commits]


def test_a_range_follows_first_parents(merged):
    assert subjects("main") == subjects("first..") == ["first", "second", "merge", "last"]
    found = find_range(".", "second..main")
    assert ([c.is_merge for c in found.commits], found.depth) == ([False, True, False], 1)
    assert (subjects("side..main")[0], find_range(".", "side..main").replaced_start) == (
        "first",
        "side",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("main..first", "older one first"), ("first...main", "two dots"), ("nope..main", "'nope'")],
)
def test_a_bad_range_is_explained(merged, text, message):
    with pytest.raises(RevisionError, match=message):
        find_range(".", text)


def test_a_shallow_clone_is_told_how_to_deepen(merged):
    merged.git("clone", "--quiet", "--depth=1", merged.folder.as_uri(), "shallow")
    with pytest.raises(RevisionError, match=r"shallow.*--unshallow"):
        find_range("shallow", "HEAD~2..HEAD")
