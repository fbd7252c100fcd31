# The built-in backends against the libraries, timed in turns. The arms draw different start
# states, so parity, not a digest, shows that the task is the same.
name: backends-paired
title: Built-in backends against Gymnasium and gymnax
timing: {processes: 5, seconds: 2.5}
benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, num_envs: 4096, steps: 128}
    compare:
      gymnasium: {backend: gymnasium, vectorization: vector_entry_point}
      numpy: {backend: numpy}
      numba: {backend: numba}
    outputs: ignore

  - name: against-gymnax
    workload: steps
    params: {num_envs: 4096, steps: 128}
    sweep:
      env: [CartPole-v1, Pendulum-v1, Acrobot-v1, MountainCar-v0, MountainCarContinuous-v0]
    compare:
      gymnax: {backend: gymnax}
      jax: {backend: jax}
      numba: {backend: numba}
    outputs: ignore

  - name: one-env
    workload: steps
    params: {env: CartPole-v1, num_envs: 1, steps: 1024}
    compare:
      gymnasium: {backend: gymnasium, vectorization: sync}
      numba: {backend: numba}
    outputs: ignore

  - name: threads
    workload: steps
    params: {env: CartPole-v1, backend: numba, num_envs: 65536}
    compare:
      one thread: {threads: 1}
      two threads: {threads: 2}
