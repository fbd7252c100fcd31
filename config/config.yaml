name: default
title: Environments, rollouts and traversals
seed: 0
benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, steps: 128}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
      num_envs: [64, 4096]
      device: [cpu, cuda]
    exclude:
      - {backend: [numba, numpy, gymnasium], device: cuda}

  - name: gymnasium-vectorization
    workload: steps
    params: {env: CartPole-v1, backend: gymnasium, num_envs: 2, steps: 128, cpus: 2}
    sweep:
      vectorization: [sync, async, vector_entry_point]

  - name: policies
    workload: steps
    params: {env: CartPole-v1, backend: numpy, num_envs: 1024, steps: 128}
    sweep:
      policy: [random, mlp]

  - name: numpy-against-gymnasium
    workload: steps
    params: {env: CartPole-v1, num_envs: 4096, steps: 32}
    compare:
      gymnasium: {backend: gymnasium}
      numpy: {backend: numpy}
    # They draw different start states. Parity, not a digest, shows that the task is the same.
    outputs: ignore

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

  - name: parkour
    workload: steps
    params: {env: parkour, num_envs: 1024, steps: 16}
    sweep:
      backend: [numba, torch]
