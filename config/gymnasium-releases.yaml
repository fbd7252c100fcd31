# Did an upgrade change an env's speed, or its results? Each arm gets a Python of its own.
name: gymnasium-releases
title: Two Gymnasium releases
benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, backend: gymnasium, vectorization: sync, num_envs: 8, steps: 64}
    compare:
      "1.1": {python: envs/gymnasium-1.1.txt}
      "1.3": {python: envs/gymnasium-1.3.txt}
