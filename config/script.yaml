# A training script as it is: one change that keeps its numbers, and one that does not.
name: script
title: A PPO script

benchmarks:
  - name: no-validation
    workload: command
    params:
      result: model.pt
    compare:
      checked: {command: "python examples/ppo.py --seed {seed}"}
      unchecked: {command: "python examples/ppo.py --seed {seed} --no-validate"}

  - name: more-envs
    workload: command
    params:
      command: python examples/ppo.py --seed {seed} --num-envs {envs}
    compare:
      4 envs: {envs: 4}
      8 envs: {envs: 8}
    outputs: learning
    target_return: 150
