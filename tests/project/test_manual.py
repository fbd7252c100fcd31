"""The commands that the README and the manual show with an output, run as they stand there."""

import json
import os
import re
import shlex

import pytest
from demo_repository import make_demo_repository
from harness import BIN, ONCE, ROOT

GUIDE = [f"docs/guide/{name}.md" for name in ("time", "judge", "faster", "gate", "suite")]
PATHS = "README.md", *GUIDE, "docs/speed-ups.md", "docs/envs.md"
PAGES = [(ROOT / path).read_text() for path in PATHS]
SHOWN = {
    command: output
    for page in PAGES
    for command, output in re.findall(r"```console\n\$ rlbench (.*?)\n(.*?)```", page, re.DOTALL)
}

# Flags that are added to make a command brief.
SHORT = "--timing.samples 1 --timing.warmup 0 --max-steps 2000"
ONE = f"{SHORT} --timing.processes 1 --timing.max-processes 1"
SUITE = f"--config {shlex.quote(f'timing={json.dumps(ONCE)}')}"
SLOWDOWN = "--max-steps 8000 --timing.samples 2"

# For each command in the order that they are run: those flags, the status, and what it must print.
EXPECTED = {
    'compare --base main "python ppo.py --steps 10000000" --quick': (
        "--timing.processes 1 --timing.max-processes 1",
        0,
        r"outputs are identical.*Seen +only the first",
    ),
    'time --command "python ppo.py --steps 10000000" --tune': (
        "--timing.processes 2 --timing.max-processes 2 --max-steps 2600",
        0,
        r"fused-optimizer +\S+ +close.*async-envs",
    ),
    'time --command "python ppo.py"': (
        "--timing.samples 1 --timing.processes 1",
        0,
        r"steps/s .* start-up +env's share +final return",
    ),
    'check "python ppo.py --steps 4096" "python ppo.py --steps 4096 --learning-rate 0.0009"': (
        "",
        1,
        r"from update 1, the optimiser's lr is 0.001 in A and 0.0009 in B, at ppo.py:91",
    ),
    'profile --command "python ppo.py --steps 4000"': (ONE, 0, r"updating.*Trainer\.collect"),
    'bisect v1.0..main "python q_learning.py"': (SLOWDOWN, 0, r'came with \w+ "Check the table'),
    'bisect v1.0..main "python q_learning.py" --find outputs': (
        "--max-steps 2000",
        0,
        r'came with \w+ "Explore less".*at step 273 of env 0',
    ),
    'history v1.0..main "python q_learning.py"': (
        f"{SHORT} --timing.processes 2",
        0,
        r'"Explore less": .*outputs change.*Measured 7 of 7 commits',
    ),
    "time CartPole-v1 --backend gymnasium,numpy,numba --num-envs 16,1024": (
        "--timing.samples 1 --timing.warmup 0 --timing.processes 1",
        0,
        r"gymnasium +1,024 .*numpy +1,024 .*numba +1,024 ",
    ),
    "time CartPole-v1 --tune": (
        "--num-envs 4 --vectorization sync",
        0,
        r"envs = gymnasium\.make_vec\('CartPole-v1'",
    ),
    "run backends.yaml": (SUITE, 0, r"numba.*results/backends/report\.md"),
    'compare --base v1.0 "python q_learning.py" --require not-slower --report results/compare': (
        ONE,
        1,
        r"step 273 of env 0.*results/compare/report\.md",
    ),
    "publish backends v1": ("", 0, r"results/published/v1"),
    "verify results/published/v1": ("", 0, r"v1 is verified"),
}


@pytest.fixture(scope="module")
def demo(shared_project):
    make_demo_repository(shared_project)
    for page in PAGES:
        for name, text in re.findall(r"```yaml\n# (\w+\.yaml)\n(.*?)```", page, re.DOTALL):
            shared_project.write(name, text)
    return shared_project


def test_every_command_with_an_output_is_run_and_shows_what_is_expected_of_it():
    assert SHOWN.keys() == EXPECTED.keys()
    for command, (_, _, pattern) in EXPECTED.items():
        assert re.search(pattern, SHOWN[command], re.DOTALL), command


@pytest.mark.slow
@pytest.mark.parametrize("command", EXPECTED)
def test_the_commands_in_order(demo, request, command):
    """`publish` and `verify` need the suite that has run before them."""
    flags, status, pattern = EXPECTED[command]
    if "ppo.py" in command and command != next(iter(EXPECTED)):
        request.getfixturevalue("quick_torch")  # the README's first keeps all of torch
    env = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    env["TORCHDYNAMO_DISABLE"] = "1"  # the trial of `compile` would take minutes
    run = demo.rlbench(*shlex.split(f"{command} {flags}"), env=env)
    assert run.status == status, run.text
    assert re.search(pattern, run.out, re.DOTALL), run.text
