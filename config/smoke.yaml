# The quickest run that goes through every stage. It needs no extra.
name: smoke
title: Smoke test
timing: {seconds: 0.3}
benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, steps: 32}
    sweep:
      backend: [numpy, gymnasium]
      num_envs: [16, 1024]
