# The same tasks on every backend. Cases on cuda are skipped where there is none.
name: env-speed
title: Environment throughput by backend
timing: {seconds: 0.6}

x-cpu-only: &cpu-only {backend: [numba, numpy, gymnasium, envpool], device: cuda}

benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, steps: 64}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
      num_envs: [1, 10, 40, 2000, 4096]
      policy: [random, mlp]
      device: [cpu, cuda]
    exclude:
      - *cpu-only
      # Each torch or JAX case spends most of its time starting up.
      - {backend: [jax, torch, gymnax], num_envs: [10, 2000], policy: mlp}

  - name: other-tasks
    workload: steps
    params: {steps: 64, num_envs: 2000}
    sweep:
      env: [Pendulum-v1, Acrobot-v1, MountainCar-v0, MountainCarContinuous-v0]
      backend: [numba, jax, numpy, torch, gymnax, envpool]
      device: [cpu, cuda]
    exclude:
      - *cpu-only

  - name: gymnax-suites
    workload: steps
    params: {backend: gymnax, num_envs: 256, steps: 32}
    sweep:
      env: [Breakout-MinAtar, SpaceInvaders-MinAtar, Catch-bsuite, FourRooms-misc]
      device: [cpu, cuda]
