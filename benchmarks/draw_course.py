"""Draws docs/parkour-course.png: a generated course from above, with the follower's path."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rlbench.workloads.envs.parkour.follower import Follower
from rlbench.workloads.envs.parkour.maps import AGENT_RADIUS, make_maps
from rlbench.workloads.envs.parkour.numba_env import NumbaParkour
from rlbench.workloads.envs.parkour.task import Settings
from rlbench.workloads.envs.steps.policies import make_corpus

MAP = 3


def main() -> None:
    settings = Settings()
    maps = make_maps(settings, make_corpus(0)["uniform"])
    env, follower = NumbaParkour(settings, maps, 1, 1), Follower(maps, settings.route_jumps, 1)
    env.reset(MAP)
    states = [env.states[0].copy()]
    while not np.any(env.step(follower.act(env.states, env.progress[:, 0]))[2:]):
        states.append(env.states[0].copy())
    x, y, *_, grounded = np.transpose(states)

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for index, (left, near, _, right, far, top) in enumerate(maps.boxes[MAP].T):
        corner = left + AGENT_RADIUS, near + AGENT_RADIUS
        width, depth = right - left - 2 * AGENT_RADIUS, far - near - 2 * AGENT_RADIUS
        colour = "#a6d4f2" if index <= settings.route_jumps else "#dddddd"
        axes.add_patch(Rectangle(corner, width, depth, color=colour))
        axes.text(*corner, f"{top:+.1f}", fontsize=7, va="top")
    axes.plot(x, y, ":", color="#d55e00", label="in the air")
    axes.plot(np.where(grounded, x, np.nan), y, color="#d55e00", lw=2.5, label="on the ground")
    axes.plot(0, 0, "ko", label="start")
    axes.plot(*maps.courses[MAP, :2], "*", color="#009e73", markersize=14, label="beacon")
    axes.set(aspect="equal", xlabel="metres; each platform has its height beside it")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs/parkour-course.png", dpi=90)


if __name__ == "__main__":
    main()
