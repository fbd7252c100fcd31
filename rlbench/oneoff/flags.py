"""Tells our flags from the user's: a command's `{name}` is the user's, and `harness.NAME` ours."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from rlbench.config.schema import HARNESS_KEYS
from rlbench.errors import UsageError
from rlbench.model.commands import HARNESS, SETTINGS

# A list is one value of these. To sweep one, give a list of lists.
TAKE_A_LIST = ("result", "inputs", "writable", "source", "allow", "probe.env", "switches")
# A command's {name} shows our setting of this name, so one value serves both.
_SHARED = ("seed", "device", "threads", "cpus", "steps", "max_steps")
_OURS = f"{HARNESS}."


class Flags:
    """The keywords of a call, such as `num_envs` or `timing.seconds`. A list is a sweep.

    Those that steer the call are taken out one by one, and the rest make a benchmark.
    """

    def __init__(self, given: Mapping[str, Any], users: Collection[str]) -> None:
        """`users` are the names that belong to the user, even where we have such a flag."""
        self._given, self._users = dict(given), users

    def take(self, name: str) -> Any:
        """Take our flag of this name out, and return its value."""
        value = None if name in self._users else self._given.pop(name, None)
        return self._given.pop(_OURS + name, value)

    def take_text(self, name: str, what: str) -> str | None:
        """Take out a flag that is useless without a value. `what` describes that value."""
        value = self.take(name)
        if value is True:  # what a flag with no value reads as
            raise UsageError(f"--{name} needs {what}")
        return None if value is None else os.fspath(value)

    def take_mapping(self, name: str) -> dict[str, Any]:
        """Take out a flag that is given as a mapping, or key by key as `NAME.KEY`."""
        found: dict[str, Any] = {}
        for given, value in list(self._given.items()):
            top, dot, key = given.removeprefix(_OURS).partition(".")
            if top == name and given not in self._users and (dot or isinstance(value, Mapping)):
                found |= {key: value} if dot else value
                del self._given[given]
        return found

    def benchmark_keys(self) -> dict[str, Any]:
        """Turn all flags that are left into `params`, `timing`, and `sweep` if there is one."""
        keys: dict[str, Any] = {"params": {}, "timing": self.take_mapping("timing")}
        for name, value in self._given.items():
            key = self._key_in_a_config(name)
            if key in keys["params"] or key in keys.get("sweep", {}):
                raise UsageError(f"{key} and {_OURS}{key} are one setting, so give only one")
            takes_a_list = name not in self._users and name.removeprefix(_OURS) in TAKE_A_LIST
            if not isinstance(value, list) or (takes_a_list and not _is_nested(value)):
                keys["params"][key] = _with_lists(value)
            elif len(value) == 1:
                keys["params"][key] = _with_lists(value[0])
            else:
                keys.setdefault("sweep", {})[key] = _with_lists(value)
        return keys

    def _key_in_a_config(self, name: str) -> str:
        """Where both have a name, a config moves the user's to `args`, or ours to `harness`."""
        key = name.removeprefix(_OURS)
        top = key.partition(".")[0]
        if top not in self._users or top in _SHARED:
            return key
        if top in HARNESS_KEYS:
            return f"args.{key}" if name in self._users else key
        return _OURS + key if top in SETTINGS and name not in self._users else name


def _is_nested(values: list[Any]) -> bool:
    return bool(values) and isinstance(values[0], list | tuple)


def _with_lists(value: Any) -> Any:
    """A Python value as a config file would give it."""
    if isinstance(value, Mapping):
        return {key: _with_lists(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_with_lists, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
