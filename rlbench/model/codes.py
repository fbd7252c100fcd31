"""Statuses, verdicts and warnings. The values are stored in tables, so none may change."""

from enum import Enum

INTERIM = "rlbench.interim"  # the logger of estimates that are not decided yet


class Code(str, Enum):
    """Equal to its value and printed as it, like Python 3.11's StrEnum."""

    def __str__(self) -> str:
        return self.value


class Stage(Code):
    """The pipeline's rules, in order."""

    PREPARE = "prepare"
    CORPUS = "corpus"
    WARMUP = "warmup"
    SEED = "seed"
    WAVE = "wave"
    MEASURE = "measure"
    INTEGRITY = "integrity"
    BATCH = "batch"
    PROFILE = "profile"
    AGGREGATE = "aggregate"
    REPORT = "report"
    SUMMARY = "summary"


class Status(Code):
    """How a case ended."""

    OK = "ok"
    SKIPPED = "skipped"
    FAILED = "failed"
    TIMEOUT = "timeout"

    @property
    def is_broken(self) -> bool:
        """Whether the case went wrong. A skipped one did not."""
        return self in (Status.FAILED, Status.TIMEOUT)


class OutputRule(Code):
    """What a config may ask of outputs, besides a tolerance."""

    IDENTICAL = "identical"  # commands that differ are judged in lockstep
    EXACT = "exact"
    IGNORE = "ignore"
    LEARNING = "learning"


class Outputs(Code):
    """How two sets of outputs compare, from best to worst."""

    IGNORED = "ignored"
    IDENTICAL = "identical"
    CLOSE = "close"
    LEARNS_ALIKE = "learns-alike"
    UNVERIFIED = "unverified"
    DIFFER = "differ"

    @property
    def severity(self) -> int:
        """A rank for keeping the worst of several findings."""
        return list(Outputs).index(self)


class Obstacle(Code):
    """Why outputs could not be compared value by value."""

    TOO_LARGE = "too large to keep"
    NO_OUTPUTS = "run() returned None"
    UNCOVERED = "of a type that no digest covers"
    BYTES_ONLY = "a file, to which no tolerance applies"
    NAN = "not a number"
    WEIGHTS_VARY = "the baseline's weights differ from run to run"  # in stored folders alone
    MOSTLY_UNSEEN = "mostly unseen"
    UNREADABLE = "unreadable weights"
    # Two trainings could not be held in step.
    UNMATCHED = "unmatched tensor"
    STEPS_UNSEEN = "unseen updates"
    OUT_OF_STEP = "out of step"
    CUT_APART = "cut apart"
    ONLY_WHEN_FREE = "only when free"
    CRASHED = "crashed in lockstep"
    HUNG = "hung in lockstep"
    IN_TURN = "too long to go in turn"
    # They were, and rounding could explain what was seen.
    STRAY = "stray"
    AFTER_A_TIP = "after a tipped action"
    TIPPED_DRAW = "tipped draw"
    TIPPED_STOP = "tipped early stop"
    DRIFT = "drift"
    HALF_PRECISION = "half precision"
    COARSE_WEIGHTS = "coarse weights"


class Part(Code):
    """Where a command's outputs differ, if not in its transitions or a plain file."""

    OBSERVATION = "observation"
    WEIGHTS = "weights"
    FIRST_WEIGHTS = "first weights"
    GRADIENT = "gradient"
    MOVE = "move"
    SETTING = "setting"  # of an optimiser
    COUNT = "count"  # of updates
    SAVED = "saved"  # by `torch.save`
    MEMBER = "member"  # of a zip


class Reason(Code):
    """What probably made two trainings differ, other than their formulas."""

    LOWER_PRECISION = "lower precision"
    OTHER_DRAWS = "other random draws"


class Side(Code):
    """One of the two arms of a comparison."""

    BASELINE = "baseline"
    CANDIDATE = "candidate"


class Verdict(Code):
    """What a comparison says of a candidate. docs/judge-a-change.md defines each."""

    UNMEASURED = "unmeasured"
    MISMATCH = "mismatch"
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


class Doubt(Code):
    """Why a verdict may be an artefact of the measurement."""

    BACKGROUND_WORK = "background-work"
    UNTIMED_WORK = "untimed-work"
    REMEMBERED = "remembered"
    STARTUP_WORK = "startup-work"
    SHUTDOWN_WORK = "shutdown-work"
    OTHER_REQUIREMENTS = "other-requirements"
    CUT_SHORT = "cut-short"
    CHANGE_NOT_RUN = "change-not-run"
    OTHER_WORK = "other-work"
    SHARED_BUFFER = "shared-buffer"
    COUNT_DISAGREES = "count-disagrees"


class NewSeeds(Code):
    """How a run with a seed that it has not seen compares with a replay of that run."""

    AS_QUICK = "as quick"  # though its outputs are others
    SLOWER = "slower"  # so it remembers answers


class Gate(Code):
    """What `require` demands of a candidate."""

    FASTER = "faster"
    NOT_SLOWER = "not-slower"


class Turns(Code):
    """How arms share their CPUs."""

    RUNS = "runs"
    SLICES = "slices"


class StopReason(Code):
    """Why a comparison added no more processes."""

    SETTLED = "settled"
    MAX_PROCESSES = "max_processes"
    MAX_SECONDS = "max_seconds"
    FAILED = "failed"
    UNCHANGED = "unchanged"  # nothing was timed, since the runs use no file that differs
    CHECKED = "checked"  # nothing was timed, since only the outputs were asked for


class ParityStatus(Code):
    """Whether a backend's env does what Gymnasium's does."""

    OK = "ok"
    DIFFERS = "differs"
    UNCHECKED = "unchecked"


class Fact(Code):
    """The kinds of things that a result can depend on: see worker/tracking/facts.py."""

    PYTHON = "python"
    IMPORT = "import"
    LIBRARY = "library"
    FILE = "file"
    INPUTS = "inputs"
    EXISTS = "exists"
    LISTING = "listing"
    GLOB = "glob"
    VARIABLE = "variable"
    PROGRAM = "program"
    LARGE_FILE = "large"
    PROJECT = "project"
    SHELL = "shell"
    NATIVE = "native"


class CompileCache(Code):
    """Whether the first run started with empty compile caches."""

    COLD = "cold"
    USERS = "user's"


class Throttle(Code):
    """Why a GPU lowered its clocks."""

    POWER = "power"
    HEAT = "heat"
    HARDWARE = "hardware"


class AfterTheCut(Code):
    """Why a cut run cannot decide a gate on memory."""

    RESERVED = "reserved"
    GROWING = "growing"


class WarningCode(Code):
    """A reason to distrust a case's figures."""

    UNSTEADY = "unsteady"
    DRIFT = "drift"
    SLOWS_DOWN = "slows-down"
    STRAGGLER = "straggler"
    RECOMPILES = "recompiles"
    REWARDS_UNSEEN = "rewards-unseen"
    UNSUPPORTED_LIBRARY = "unsupported-library"
    MEMORY_GROWS = "memory-grows"
    COMPILED = "compiled"
    CPU_ABOVE_THREADS = "cpu-above-threads"
    TOO_FEW_CPUS = "too-few-cpus"
    LOAD = "load"
    SHARED_CORES = "shared-cores"
    CPU_THROTTLED = "cpu-throttled"
    ONE_PROCESS = "one-process"
    WIDE_INTERVAL = "wide-interval"
    OTHER_TASK = "other-task"
    NO_OUTPUTS = "no-outputs"
    UNCOVERED_OUTPUTS = "uncovered-outputs"
    BACKGROUND_WORK = "background-work"
    STATE_CARRIES_OVER = "state-carries-over"
    UNREPEATABLE = "unrepeatable"
    UNREPEATABLE_COMMAND = "unrepeatable-command"
    NOTHING_SEEN = "nothing-seen"
    MOSTLY_UNSEEN = "mostly-unseen"
    UNNAMED_ENV = "unnamed-env"
    COUNT_DISAGREES = "count-disagrees"
    CUT_SHORT = "cut-short"
    QUEUED_AT_THE_CUT = "queued-at-the-cut"
    UNREPEATABLE_MEMBER = "unrepeatable-member"
    OPAQUE_ENV = "opaque-env"
    FRESH_INPUTS = "fresh-inputs"
    EMPTIED_CACHES = "emptied-caches"
    LEFT_RUNNING = "left-running"
    UNREPEATABLE_ON_GPU = "unrepeatable-on-gpu"
    GPU_HIDDEN = "gpu-hidden"
    GPU_IDLE = "gpu-idle"
    GPU_THROTTLED = "gpu-throttled"
    GPU_SHARED = "gpu-shared"
