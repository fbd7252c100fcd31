"""Stable-Baselines3 with an evaluation callback, and changes to plant in it.

python sb3_training.py {ppo,dqn,sac} {none,fused,no-validation,fewer-updates,evaluation}
"""

import sys
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env

algorithm, change = sys.argv[1:]
torch.set_num_threads(1)
torch.distributions.Distribution.set_default_validate_args(change != "no-validation")
is_lazy = change == "fewer-updates"
settings: dict[str, Any] = {
    "ppo": {"n_steps": 256, "n_epochs": 5 if is_lazy else 10},
    "dqn": {"learning_starts": 300, "train_freq": 8 if is_lazy else 4},
    "sac": {"learning_starts": 300, "train_freq": 2 if is_lazy else 1, "batch_size": 64},
}[algorithm]
if change == "fused":
    settings["policy_kwargs"] = {"optimizer_kwargs": {"fused": True}}
    if algorithm == "ppo":
        settings["policy_kwargs"]["optimizer_kwargs"]["eps"] = 1e-5  # its own default

env = "Pendulum-v1" if algorithm == "sac" else "CartPole-v1"
agent = getattr(stable_baselines3, algorithm.upper())(
    "MlpPolicy", gymnasium.make(env), seed=0, **settings
)
episodes = 3 if change == "evaluation" else 1
scoring = EvalCallback(make_vec_env(env, seed=1), n_eval_episodes=episodes, eval_freq=400)
agent.learn(10**7, callback=scoring)
