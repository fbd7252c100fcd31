"""In each library, one edit that only rounds differently, and one that changes the agent late."""

import sys

import pytest
from checks import check, outputs, words
from harness import ROOT, measure
from scripts import PYTHON, benchmark, pip_install, stable_baselines

pytestmark = pytest.mark.slow

STABLE_BASELINES = """
import sys, stable_baselines3 as library, torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
name, has = sys.argv[1], sys.argv[2:].__contains__

if __name__ == "__main__":
    torch.set_num_threads(1)
    env = "CartPole-v1" if name == "DQN" else "Pendulum-v1"
    children = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    envs = make_vec_env(env, 2, seed=1, **(children if has("children") else {}))
    envs = VecNormalize(envs) if name in ("PPO", "SAC") else envs
    policy = {"net_arch": [16], "optimizer_kwargs": {"fused": has("fused") or None}}
    own = {"n_steps": 32, "n_epochs": 2} if name == "PPO" else {"learning_starts": 40}
    own |= {"batch_size": 32, "policy_kwargs": policy, "seed": 1}
    model = getattr(library, name)("MlpPolicy", envs, **own)
    model.learn(192)
    if has("late"):
        model.gamma = 0.5
        getattr(model, "rollout_buffer", model).gamma = 0.5
    model.learn(64, reset_num_timesteps=False).save("agent")
"""


@pytest.mark.usefixtures("quick_torch")
@pytest.mark.parametrize("name", ["PPO", "DQN", "SAC", "TD3"])
def test_stable_baselines(project, tmp_path_factory, name):
    params = {"environ": stable_baselines(tmp_path_factory)}
    changes = "children" if name == "SAC" else "old", "fused children", "fused late"
    found = check(project, STABLE_BASELINES, *changes, arguments=name, params=params)
    assert outputs(found) == {"fused children": "close", "fused late": "differ"}
    close, late = (each.difference for each in found.values())
    assert (late.part, late.update > close.compared.updates / 2) == ("gradient", True)
    assert late.path.startswith("model.policy.")


SBX = """
import sys, optax, sbx
has = sys.argv[1:].__contains__

def adam(learning_rate):
    rescaled = optax.scale(3.0), optax.scale(1 / 3), optax.adam(learning_rate)
    return optax.chain(*rescaled[0 if has("rescaled") else 2 :])

policy = {"net_arch": [8], "optimizer_class": adam}
own = {"seed": 0, "learning_starts": 30, "batch_size": 16, "policy_kwargs": policy}
model = sbx.SAC("MlpPolicy", "Pendulum-v1", **own)
model.learn(80)
model.gamma = 0.5 if has("late") else model.gamma
model.learn(40, reset_num_timesteps=False)
"""


@pytest.fixture(scope="module")
def with_sbx(tmp_path_factory):
    libraries = tmp_path_factory.mktemp("sbx") / "site-packages"
    pins = "sbx-rl==0.28.0", "stable-baselines3==2.9.0", "tfp-nightly>=0.26.0.dev20250831"
    pip_install(
        sys.executable, "--no-deps", "--target", libraries, *pins, "decorator", "gast", "six"
    )
    return {"environ": {"PYTHONPATH": str(libraries)}}


def test_sbx(project, with_sbx):
    found = check(project, SBX, "old", "rescaled", "late", params=with_sbx)
    assert outputs(found) == {"rescaled": "close", "late": "differ"}
    assert (found["late"].difference.part, found["late"].difference.update > 150) == (
        "gradient",
        True,
    )


def test_a_script_whose_rounding_our_callbacks_change_still_repeats_itself(project, with_sbx):
    project.write("train.py", SBX)
    (row,) = measure(benchmark(f"{PYTHON} train.py", with_sbx)).summary
    assert (row["deterministic"], "unrepeatable" in row["warning_codes"]) == (True, False)


def test_a_ppo_that_is_one_compiled_call(project):
    text = (ROOT / "examples/jax_ppo.py").read_text()
    edits = {
        "import time\n": "import sys, time\nhas = sys.argv.pop().split(',').__contains__\n",
        "    return gains, gains + values[:-1]": """
    if has("parallel"):
        join = lambda later, now: (later[0] * now[0], now[1] + now[0] * later[1])
        decays = DISCOUNT * TRACE * ~rollout.ended
        gains = jax.lax.associative_scan(join, (decays, errors), reverse=True)[1]
    return gains, gains + values[:-1]""",
        "optax.adam(1e-3)": "optax.adam(lambda n: jnp.where((n >= 48) & has('late'), 9e-4, 1e-3))",
    }
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    changes = "old", "parallel", "parallel,late"
    found = check(project, text, *changes, arguments="--num-envs 8 --steps 4096")
    assert list(outputs(found).values()) == ["close", "differ"]
    close, late = map(words, found.values())
    assert "the gradients and moves of all 64 updates agree over 4,096 steps" in close
    assert "from update 49, the optimiser's learning_rate is 0.001" in late
