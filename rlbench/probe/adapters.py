"""One small class for each library: which of its classes are envs, and how to read their calls.

setup.py says which module brings each. None imports its library.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlbench.probe import values

# As a batch's reset takes them in Gymnasium, ManiSkill, Isaac Lab and mjlab, EnvPool, and Genesis.
_NAMES_OF_SOME_ENVS = "reset_mask", "env_idx", "env_ids", "env_id", "envs_idx", "indices", "mask"


class ClassRole(enum.Enum):
    """What the probe makes of a class."""

    ENV = enum.auto()  # its steps count, unless they go on to another env
    WHOLE = enum.auto()  # its steps count, and those of the envs beneath it do not
    WRAPPER = enum.auto()  # it may repeat actions, end episodes and change observations
    PLAIN_WRAPPER = enum.auto()  # it can only change observations
    NONE = enum.auto()  # its envs are seen one by one, or in other processes


class StepResult(NamedTuple):
    """What a step gave. In a batch, each value has a row for each env."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any = False
    info: Any = None
    is_step: Any = True  # false where the call only reset the env
    places: Any = None  # in the batch, where only some of its envs answer


class NoTransition(Exception):
    """The call that is about to be made will not move the env."""


def _is_from(cls: type, libraries: tuple[str, ...]) -> bool:
    return str(cls.__module__).startswith(libraries)


def _bases(cls: type, *libraries: str) -> set[str]:
    return {base.__name__ for base in cls.__mro__ if _is_from(base, libraries)}


def _definer(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in vars(base)), cls)


class Adapter:
    """Reads Gymnasium's calls. There is one instance for each env, which it must not keep alive."""

    steps: tuple[str, ...] = ("step",)
    unit = "steps"  # in which its transitions are counted
    reset = "reset"
    send: str | None = None  # takes the actions, where that is a call of its own
    first_use: tuple[int, int] | None = None  # its call site and Origin, if not those of its calls
    label: tuple[str, str] | None = None  # its key and the user's line, likewise

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """What to make of a class that derives from the library's base."""
        return ClassRole.ENV

    def name(self, env: Any) -> str:
        """Its id, or else its class."""
        spec = None
        # A property may do anything, and a look at `__dict__` slows all later reads of attributes.
        if not isinstance(getattr(type(env), "spec", None), property):
            with contextlib.suppress(AttributeError):
                spec = object.__getattribute__(env, "spec")
        return str(getattr(spec, "id", None) or type(env).__name__)

    def action(self, env: Any, given: Any, named: Any) -> Any:
        """Pick the action from the arguments of a step, before the step is made."""
        return given[0] if given else next(iter(named.values()), None)

    def put_action(self, env: Any, given: Any, named: Any, action: Any) -> bool:
        """Write another action into the arguments, if it is not itself one of them."""
        return False

    def step_result(self, env: Any, result: Any) -> StepResult:
        """Pick the rewards and ends from the result of a step."""
        if len(result) == 4:
            observation, reward, done, info = result
            if isinstance(info, Mapping) and info.get("TimeLimit.truncated") is True:
                return StepResult(observation, reward, False, done, info)
            return StepResult(observation, reward, done, False, info)
        return StepResult(result[0], result[1], result[-3], result[-2], result[-1])

    def start(self, env: Any, result: Any) -> tuple[Any, Any]:
        """The observation and the info in the result of a reset."""
        has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping)
        return result if has_info else (result, None)

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """The number of envs, if it is a batch. Several agents or objectives make none."""
        rows = values.rows_of(outcome.reward)
        return rows if rows and rows == getattr(env, "num_envs", None) else None

    def resets_in_the_next_step(self, env: Any, result: Any) -> bool:
        """Whether a batch spends the call after an episode's end on the reset."""
        return False

    def reset_envs(self, given: Any, named: Any) -> Any:
        """A mask or the places of the envs that a batch's reset is for. None for all."""
        options = named.get("options")
        found = {**named, **options} if isinstance(options, Mapping) else named
        first = (each for each in given[:1] if values.rows_of(each) is not None)
        chosen = (*(found.get(name) for name in _NAMES_OF_SOME_ENVS), *first)
        return next((each for each in chosen if each is not None), None)


class GymnasiumAdapter(Adapter):
    """Watches Gymnasium, the old gym, and the GPU simulators whose batches derive from `Env`."""

    _LIBRARIES = "gymnasium.", "gym."
    _VECTORS = frozenset(["SyncVectorEnv", "AsyncVectorEnv", "VectorWrapper", "VectorEnvWrapper"])
    _ALTER_STEPS = "TimeLimit", "AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction"

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """Most of the library's own wrappers pass each step on as it is."""
        bases = _bases(kind, *cls._LIBRARIES)
        if "VectorWrapper" in bases and not _is_from(_definer(kind, "step"), cls._LIBRARIES):
            return ClassRole.WRAPPER
        if bases & cls._VECTORS or _bases(kind, "envpool.", "ale_py.vector_env"):
            return ClassRole.NONE
        if "Wrapper" not in bases:  # a base's own methods would be inherited by those above
            is_a_base = kind.__name__ in ("Env", "VectorEnv")
            return ClassRole.NONE if is_a_base and _is_from(kind, cls._LIBRARIES) else ClassRole.ENV
        definer = _definer(kind, "step")
        is_plain = _is_from(definer, cls._LIBRARIES) and definer.__name__ not in cls._ALTER_STEPS
        return ClassRole.PLAIN_WRAPPER if is_plain else ClassRole.WRAPPER

    def resets_in_the_next_step(self, env: Any, result: Any) -> bool:
        """That is the default of a `VectorEnv` from 1.0 on, when it ceased to be an `Env`."""
        mode = getattr(env, "metadata", {}).get("autoreset_mode")
        if mode is not None:
            return "next" in str(mode).lower()
        bases = _bases(type(env), *self._LIBRARIES)
        return len(result) == 5 and "Env" not in bases and not _bases(type(env), "gymnax.")


class AleVectorAdapter(Adapter):
    """ale-py's native batch, of which `batch_size` envs answer at a time."""

    steps, send = ("step", "recv"), "send"

    def __init__(self) -> None:
        self._places: Any = None  # of the envs that answered last, and get the next actions
        self._actions: Any = None
        self._were_sent: Any = None

    def action(self, env: Any, given: Any, named: Any) -> Any:
        """All envs' latest."""
        if given or named:
            actions = values.by_env(super().action(env, given, named), env.batch_size)
            if self._actions is None:
                self._actions = np.zeros((env.num_envs, actions.shape[1]), actions.dtype)
            self._actions[self._places], self._were_sent[self._places] = actions, True
        return self._actions

    def start(self, env: Any, result: Any) -> tuple[Any, Any]:
        """The envs that answer later were only reset as well."""
        self._places, self._were_sent = result[1]["env_id"], np.zeros(env.num_envs, bool)
        return result

    def step_result(self, env: Any, result: Any) -> StepResult:
        """Its rewards are clipped by default, and it does not give the game's own."""
        self._places = places = result[-1]["env_id"]
        return StepResult(*result)._replace(is_step=self._were_sent[places], places=places)

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """More than answer at a time."""
        return int(env.num_envs)

    def resets_in_the_next_step(self, env: Any, result: Any) -> bool:
        """Its `metadata` is shared between instances."""
        return "next" in str(env.autoreset_mode).lower()


class MjlabAdapter(Adapter):
    """It has Gymnasium's calls, and no longer its base class."""


class RslRlAdapter(Adapter):
    """A batch for rsl_rl's runners, as Genesis has them."""

    def step_result(self, env: Any, result: Any) -> StepResult:
        """Early versions put privileged observations before the last three."""
        reward, done, extras = result[-3:]
        timed_out = extras.get("time_outs")
        if timed_out is None:
            return StepResult(result[0], reward, done, False, extras)
        return StepResult(result[0], reward, (done != 0) & (timed_out == 0), done, extras)


class StableBaselinesAdapter(Adapter):
    """A `VecEnv` that has no env beneath it."""

    steps, send = ("step_wait",), "step_async"

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """The library's own all have envs beneath them."""
        holders = {"DummyVecEnv", "SubprocVecEnv", "VecEnvWrapper"}
        found = _bases(kind, "stable_baselines3.") & holders
        is_the_users = not _is_from(_definer(kind, "step_wait"), ("stable_baselines3.",))
        if "VecEnvWrapper" in found and is_the_users:
            return ClassRole.WRAPPER
        return ClassRole.NONE if found else ClassRole.ENV

    def step_result(self, env: Any, result: Any) -> StepResult:
        """Each env has an info of its own."""
        observation, reward, done, infos = result
        timed_out = np.array([bool(info.get("TimeLimit.truncated")) for info in infos] or [False])
        return StepResult(observation, reward, np.logical_and(done, ~timed_out), done)


class TorchRlAdapter(Adapter):
    """The innermost `EnvBase`, whose calls take and give a TensorDict."""

    steps, reset = ("_step",), "_reset"

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """The envs of a `SerialEnv` or `ParallelEnv` are seen one by one."""
        return ClassRole.NONE if "BatchedEnvBase" in _bases(kind, "torchrl.") else ClassRole.ENV

    def action(self, env: Any, given: Any, named: Any) -> Any:
        """Pick the actions by key, since several groups of agents may act."""
        batch = super().action(env, given, named)
        return {str(key): self._rows(batch, batch.get(key)) for key in env.action_keys}

    def put_action(self, env: Any, given: Any, named: Any, action: Any) -> bool:
        """The TensorDict gets other entries."""
        batch = super().action(env, given, named)
        for key in env.action_keys:
            batch.set(key, action[str(key)].reshape(batch.get(key).shape))
        return True

    def _rows(self, batch: Any, value: Any) -> Any:
        return value.flatten(0, batch.ndim - 1) if batch.ndim > 1 else value

    def step_result(self, env: Any, result: Any) -> StepResult:
        """An env may give `done`, `terminated`, or both."""
        rewards = {str(key): self._rows(result, result.get(key)) for key in env.reward_keys}
        done = result.get("done", None)
        terminated = result.get("terminated", done)
        truncated = result.get("truncated", terminated) if done is None else done
        ends = (False if each is None else each.flatten() for each in (terminated, truncated))
        return StepResult(self.start(env, result)[0], rewards, *ends)

    def start(self, env: Any, result: Any) -> tuple[Any, Any]:
        """The entries that its `observation_spec` lists."""
        return {key: result.get(key, None) for key in env.observation_spec.keys()}, None  # noqa: SIM118

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """A stateless env takes any batch, whatever its `batch_size`."""
        flags = values.rows_of(outcome.terminated) or 0
        return flags if flags > 1 or len(env.batch_size) else None

    def reset_envs(self, given: Any, named: Any) -> Any:
        """`step_and_maybe_reset` marks those that have ended."""
        batch = given[0] if given else named.get("tensordict")
        return None if batch is None else batch.get("_reset", None)


class PettingZooParallelAdapter(Adapter):
    """All agents act at once, which is one transition."""

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """A converter's step is one transition, though it takes a turn for each agent."""
        bases = _bases(kind, "pettingzoo.")
        if "aec_to_parallel_wrapper" in bases:
            return ClassRole.WHOLE
        holders = {"BaseParallelWrapper", "turn_based_aec_to_parallel_wrapper"}
        return ClassRole.WRAPPER if bases & holders else ClassRole.ENV

    def name(self, env: Any) -> str:
        """The name in its `metadata`, which a converter shares with its env."""
        return str(getattr(env, "metadata", {}).get("name") or type(env).__name__)

    def step_result(self, env: Any, result: Any) -> StepResult:
        """The episode ends when no agent is left."""
        found = super().step_result(env, result)
        truncated = found.truncated or {}
        ended = [done or truncated.get(agent) for agent, done in found.terminated.items()]
        is_over = all(ended) or not env.agents
        was_cut = is_over and any(truncated.values()) and not all(found.terminated.values())
        return found._replace(terminated=is_over and not was_cut, truncated=was_cut)

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """It is never a batch."""
        return None


class PettingZooTurnsAdapter(PettingZooParallelAdapter):
    """Agents act in turn, and each move is a transition."""

    @classmethod
    def role(cls, kind: type) -> ClassRole:
        """Beneath a converter is a parallel env, which steps once all agents have acted."""
        bases = _bases(kind, "pettingzoo.")
        if "parallel_to_aec_wrapper" in bases:
            return ClassRole.NONE
        return ClassRole.WRAPPER if "BaseWrapper" in bases else ClassRole.ENV

    def action(self, env: Any, given: Any, named: Any) -> Any:
        """An agent that is done takes one more turn, only to be removed."""
        if env.terminations[env.agent_selection] or env.truncations[env.agent_selection]:
            raise NoTransition
        return super().action(env, given, named)

    def step_result(self, env: Any, result: Any) -> StepResult:
        """`rewards` are what `last()` hands out over the next turns."""
        result = None, env.rewards, env.terminations, env.truncations, None
        return super().step_result(env, result)


class DmEnvAdapter(Adapter):
    """Watches dm_env, and OpenSpiel's `rl_environment`, which has an entry for each player."""

    def step_result(self, env: Any, result: Any) -> StepResult:
        """A last step that keeps its discount was cut short."""
        observation, reward, discount = (
            result._asdict().get(name, getattr(result, f"{name}s", None))
            for name in ("observation", "reward", "discount")
        )
        is_terminal = result.last() and not np.any(discount)
        return StepResult(observation, reward, is_terminal, result.last(), None, not result.first())

    def start(self, env: Any, result: Any) -> tuple[Any, Any]:
        """A reset gives a time step too."""
        return self.step_result(env, result).observation, None

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """It is never a batch."""
        return None


class PufferAdapter(Adapter):
    """PufferLib 3 has a row for each agent, and counts each as an env."""

    def step_result(self, env: Any, result: Any) -> StepResult:
        """The rows of absent agents are masked."""
        return StepResult(*result[:4])._replace(is_step=getattr(env, "masks", True))

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """Its `num_agents`."""
        return values.rows_of(outcome.reward)


class OwnClassAdapter(Adapter):
    """An env of no library, which `probe.env` names."""

    _FIELDS = (
        ("observation", "observations", "obs"),
        ("reward", "rewards"),
        ("terminated", "terminal", "done", "dones", "ended"),
        ("truncated",),
        ("info",),
    )

    def step_result(self, env: Any, result: Any) -> StepResult:
        """It reads a tuple in Gymnasium's order, or fields with the usual names."""
        fields = values.fields_of(result)
        if fields is None or fields.keys().isdisjoint(self._FIELDS[1]):
            return StepResult(*result) if len(result) == 3 else super().step_result(env, result)
        found = [next((fields[n] for n in names if n in fields), False) for names in self._FIELDS]
        return StepResult(*found)

    def size(self, env: Any, outcome: StepResult) -> int | None:
        """Rewards by agent, in a mapping or a list, make no batch."""
        if hasattr(outcome.reward, "shape") and values.rows_of(outcome.terminated):
            return values.rows_of(outcome.reward)
        return super().size(env, outcome)


class OwnFunctionAdapter(OwnClassAdapter):
    """A function that `probe.env` names. It stands for one env, whose state it may be given."""

    def name(self, env: Any) -> str:
        """The function's."""
        return str(env.__name__)

    def action(self, env: Any, given: Any, named: Any) -> Any:
        """The keyword of that name, or else the last argument."""
        return named.get("action", named.get("actions", given[-1] if given else None))
