"""One small class for each library of envs in JAX, whose steps are functions of a state."""

from __future__ import annotations

from typing import Any

from rlbench.probe import values
from rlbench.probe.adapters import OwnClassAdapter, StepResult


class JaxAdapter:
    """Its values may be traced, so it only picks them out."""

    steps: tuple[str, ...] = ("step",)
    action_at = 1  # among the arguments

    @classmethod
    def is_env(cls, kind: type) -> bool:
        """A wrapper's env is watched in its place."""
        return all(base.__name__ != "Wrapper" for base in kind.__mro__)

    def action(self, given: Any, named: Any) -> Any:
        """Pick the action from the arguments of a step."""
        if len(given) > self.action_at >= -len(given):
            return given[self.action_at]
        return named.get("action", named.get("actions"))

    def state(self, given: Any, named: Any) -> Any:
        """Pick the env's state, which comes just before the action."""
        return given[self.action_at - 1] if 0 < self.action_at <= len(given) else named.get("state")

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """Pick the rewards and ends from the arguments and the result of a step."""
        raise NotImplementedError

    def repeats(self, env: Any) -> int:
        """How many transitions one step makes."""
        return 1


class GymnaxAdapter(JaxAdapter):
    """Watches gymnax and Craftax. Later versions tell a truncation apart."""

    steps, action_at = ("step", "step_env"), 2

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """The state comes second."""
        return StepResult(result[0], result[2], result[3], result[4] if len(result) > 5 else False)


class JaxMarlAdapter(GymnaxAdapter):
    """Its rewards and ends are by agent."""

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """The episode ends with `__all__`."""
        rewards = {agent: each for agent, each in result[2].items() if agent != "__all__"}
        return StepResult(result[0], rewards or result[2], result[3]["__all__"])


class BraxAdapter(JaxAdapter):
    """Watches Brax, and MuJoCo Playground, which uses its wrapper to repeat actions and end."""

    @classmethod
    def is_env(cls, kind: type) -> bool:
        """That wrapper stands for the env beneath it."""
        return kind.__name__ == "EpisodeWrapper" or super().is_env(kind)

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """`done` is set in a truncation too."""
        is_done, is_cut = result.done != 0, result.info.get("truncation", 0) != 0
        return StepResult(result.obs, result.reward, is_done > is_cut, is_done)

    def repeats(self, env: Any) -> int:
        """The wrapper's `action_repeat`."""
        return int(env.action_repeat) if type(env).__name__ == "EpisodeWrapper" else 1


class JumanjiAdapter(JaxAdapter):
    """It gives a state and a time step."""

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """A last step that keeps its discount was cut short."""
        step = result[1]
        is_last = step.step_type == 2
        is_kept = step.discount.reshape(*is_last.shape, -1).any(axis=-1)
        return StepResult(step.observation, step.reward, is_last & ~is_kept, is_last)


class PgxAdapter(JaxAdapter):
    """Each move is a transition, with a reward for every player."""

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """A step in a game that is over does nothing."""
        before = given[0] if given else named["state"]
        is_step = ~(before.terminated | before.truncated)
        parts = result.observation, result.rewards, result.terminated, result.truncated
        return StepResult(*parts, None, is_step)


class OwnJaxEnvAdapter(JaxAdapter):
    """A class or function that `probe.env` names."""

    action_at = -1

    def action(self, given: Any, named: Any) -> Any:
        """Of several arguments, pick none: the rewards and ends show the action's effect."""
        return named.get("action", named.get("actions", given[-1] if len(given) == 2 else None))

    def step_result(self, given: Any, named: Any, result: Any) -> StepResult:
        """Named fields, or a tuple in which the first flags come right after the reward."""
        if values.fields_of(result) is not None:
            return OwnClassAdapter().step_result(None, result)._replace(info=None)
        at = [str(getattr(each, "dtype", type(each).__name__)) for each in result].index("bool", 1)
        return StepResult(None, result[at - 1], result[at])
