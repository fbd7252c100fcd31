# The same tasks on every backend. Cases on cuda are skipped where there is none.
name: env-speed
title: Environment throughput by backend
timing: {seconds: 0.5}
benchmarks:
  - name: classic-control
    workload: steps
    params: {steps: 64}
    cases:
      - {env: CartPole-v1, num_envs: 1}
      - {env: CartPole-v1, num_envs: 10}
      - {env: CartPole-v1, num_envs: 40}
      - {env: CartPole-v1, num_envs: 2000}
      - {env: CartPole-v1, num_envs: 4096}
      - {env: Pendulum-v1, num_envs: 256}
      - {env: Acrobot-v1, num_envs: 256}
      - {env: MountainCar-v0, num_envs: 256}
      - {env: MountainCarContinuous-v0, num_envs: 256}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
      policy: [random, mlp]
      device: [cpu, cuda]
    exclude:
      - {backend: [numba, numpy, gymnasium], device: cuda}

  - name: gymnax-suites
    workload: steps
    params: {backend: gymnax, num_envs: 256, steps: 32}
    sweep:
      # Two of each family: a case spends nearly all its time importing and compiling.
      env:
        - Breakout-MinAtar
        - SpaceInvaders-MinAtar
        - Catch-bsuite
        - MemoryChain-bsuite
        - FourRooms-misc
        - PointRobot-misc
      device: [cpu, cuda]
