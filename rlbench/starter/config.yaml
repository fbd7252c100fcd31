name: default                  # results go to results/default/
title: My benchmarks
benchmarks:
  # How fast is an env? Any Gymnasium id works here, and so does my_module:make_env.
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, backend: gymnasium, steps: 64}
    sweep:                     # every combination is a case
      num_envs: [16, 1024]

  # Is my change faster, and does it still compute the same thing?
  - name: returns
    workload: my_benchmarks:Returns
    params: {envs: 64, steps: 128}
    compare:                   # the first arm is the baseline
      loop: {batched: false}
      batched: {batched: true}
    outputs: identical         # or {rtol: 1e-5, atol: 1e-6}, or ignore
    threshold: 1.01            # the smallest speed-up that matters

  # How fast is my training script? Its env's steps are counted with no edit.
  - name: training
    workload: command
    params: {command: "python my_training.py --seed {seed}"}
