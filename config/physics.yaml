# Two engines on the same MJCF files. They solve differently, so only their speeds are compared.
name: physics
title: Physics engines
benchmarks:
  - name: engines
    workload: steps
    # burn_in: the crawler's contacts, which cost most, begin only after it has landed.
    params: {steps: 32, burn_in: 32}
    sweep:
      env: [cartpole.xml, crawler.xml]
      backend: [mujoco, motrixsim]
      num_envs: [1, 16, 256]

  - name: substeps
    workload: steps
    params: {env: crawler.xml, num_envs: 64, steps: 16, burn_in: 32}
    sweep:
      backend: [mujoco, motrixsim]
      env_kwargs.substeps: [1, 4]

  - name: threads
    workload: steps
    params: {env: crawler.xml, num_envs: 256, steps: 8, burn_in: 32}
    sweep:
      backend: [mujoco, motrixsim]
    compare:
      one thread: {threads: 1}
      two threads: {threads: 2}
