# The default suite: a change to a script, CartPole on six backends, and a small part of each study.
name: default
title: A training script, environments, rollouts and traversals
seed: 0
benchmarks:
  - name: ppo-script
    workload: command
    params: {max_steps: 6144}
    compare:
      with argument checks: {command: python examples/ppo.py}
      without argument checks: {command: python examples/ppo.py --no-validate}
    timing: {processes: 4, max_processes: 5}

  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, steps: 128}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
      num_envs: [64, 4096]
      device: [cpu, cuda]
    exclude:
      - {backend: [numba, numpy, gymnasium], device: cuda}
    paired: true

  - name: gymnasium-vectorization
    workload: steps
    params: {env: CartPole-v1, backend: gymnasium, num_envs: 2, steps: 128, cpus: 2}
    sweep:
      vectorization: [sync, async, vector_entry_point]
    paired: true

  - name: policies
    workload: steps
    params: {env: CartPole-v1, backend: numpy, num_envs: 1024, steps: 128}
    sweep:
      policy: [random, mlp]

  - name: rollout
    workload: pesten-rollout
    params: {games: 64, hidden: 64, depth: 2}
    compare:
      python engine: {native_engine: false, native_opponent: false}
      numba engine: {}

  - name: traversal
    workload: traversal
    params: {traversals: 8}
    sweep:
      engine: [sequential, interleaved]
    paired: true

  - name: parkour
    workload: steps
    params: {env: parkour, num_envs: 1024, steps: 16}
    sweep:
      backend: [numba, torch]
    paired: true
