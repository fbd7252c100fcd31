"""Patterns for what tells who published a report and where: names, folders and addresses."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

USER, HOST, HOME = "[user]", "[host]", "~"
PATHS = "paths"  # the kind of the redaction, as a manifest lists it

# Accounts and hosts are often called so, and so is much else.
_ORDINARY_NAMES = {
    *("admin", "agent", "alpine", "build", "builder", "centos", "cluster", "colab", "compute"),
    *("debian", "default", "desktop", "develop", "developer", "docker", "fedora", "guest"),
    *("jenkins", "jovyan", "kaggle", "laptop", "learner", "linux", "login", "master", "python"),
    *("research", "robot", "runner", "sandbox", "server", "student", "tester", "train", "trainer"),
    *("ubuntu", "vscode", "worker", "workstation", "atlas", "falcon", "hopper", "hunter", "mario"),
    *("ranger", "shadow", "titan", "walker", "cheetah", "reacher", "pusher", "swimmer", "panda"),
}
_SHORTEST_DISTINCTIVE = 5


@dataclass(frozen=True)
class Redaction:
    """Something that publishing takes out, and what stands in its place."""

    marker: str
    kind: str  # as the manifest lists it
    subject: str  # as the user is told of it


def user_names() -> list[str]:
    """The names under which this user is known here, the likeliest first."""
    names = [os.environ.get(name) for name in ("USER", "LOGNAME", "SUDO_USER")]
    with contextlib.suppress(KeyError, OSError):
        names.insert(0, getpass.getuser())
    return [name for name in names if name]


def host_names() -> list[str]:
    """This machine's names, with and without their domains."""
    names = [socket.gethostname(), os.environ.get("HOSTNAME", "")]
    names += [name.partition(".")[0] for name in names]
    return [name for name in names if name not in ("", "localhost")]


def standing_alone(name: str, domain: str = "") -> str:
    """A pattern for `root`, but not in root_noise, root-parallel, env.root, {root} or root=1."""
    return rf"(?<![\w{{-])(?<!\w\.){re.escape(name)}{domain}(?![\w=]|[.-]\w)"


def address_patterns() -> dict[str, Redaction]:
    """Email addresses, the working directory and home folders."""
    email = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-zA-Z]{2,}\b"
    patterns = {email: Redaction("[email]", "email addresses", "an email address")}
    here = Redaction(".", PATHS, "the working directory")
    home = Redaction(HOME, PATHS, "a home folder")
    for folder, redaction in (Path.cwd(), here), (Path.home(), home), (Path.home().resolve(), home):
        if folder != folder.parent:
            patterns.setdefault(rf"(?<![\w.]){re.escape(str(folder))}(?![\w-])", redaction)
    return patterns | {r"(?<![\w.])/(?:home|Users)/[\w.-]+": home}


def _also_in_longer_words(name: str, code: str) -> str:
    """More branches for a name that can be nothing else, as in wandb-jsmith or ppo_gpubox7_1."""
    is_ordinary = name.lower().rstrip("0123456789-") in _ORDINARY_NAMES or name.lower() in code
    if len(name) < _SHORTEST_DISTINCTIVE or is_ordinary or re.fullmatch("[0-9a-f]+", name):
        return ""
    if name.isalpha():
        return rf"|(?<![a-zA-Z]){re.escape(name)}(?![a-z])"
    return rf"|{re.escape(name)}(?!\d)"


def name_patterns(kept: Collection[str], code: str) -> dict[str, Redaction]:
    """The user's and the host's names, but for those `kept`. `code` names envs and workloads."""
    host = Redaction(HOST, "the host's name", "the host's name")
    user = Redaction(USER, "the user's name", "your user name")
    patterns = {}
    kept_hosts = {name.partition(".")[0] for name in kept}
    for name in host_names():
        if name.partition(".")[0] not in kept_hosts:
            domain = r"(?:(?:\.[\w-]+){2,}|\.local|\.lan|\.internal)?"
            pattern = standing_alone(name, domain) + _also_in_longer_words(name, code)
            patterns[f"(?i:{pattern})"] = host
    names = (name for name in user_names() if name not in kept)
    return patterns | {standing_alone(n) + _also_in_longer_words(n, code): user for n in names}
