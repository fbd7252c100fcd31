# The published reference report: the core of each study, in about 20 minutes on two cores.
name: reference
title: Which change, and which backend
timing: {processes: 4, max_processes: 8}

x-pesten: &pesten {batch_size: 256, temperature: 0.8, opponent: smart, hidden: 64, depth: 2}
x-all-off: &all-off
  native_engine: false
  native_opponent: false
  numpy_masks: false
  direct_sampling: false
  traced_actor: false
  reuse_workspaces: false

benchmarks:
  - name: ppo-script
    workload: command
    params: {result: model.pt}
    compare:
      with argument checks: {command: "python examples/ppo.py --seed {seed}"}
      without argument checks: {command: "python examples/ppo.py --seed {seed} --no-validate"}
    at_most: {peak_memory: 1.1, step_p50: 1.25}
    timing: {max_processes: 12}
    profile: true

  # Fused Adam rounds differently, so these arms are judged in lockstep.
  - name: ppo-lockstep
    workload: command
    params: {command: "python examples/ppo.py --seed {seed}"}
    compare:
      plain Adam: {}
      fused Adam: {switches: [fused-optimizer]}

  - name: language-model
    workload: command
    compare:
      with checkpointing: {command: python examples/grpo.py}
      without checkpointing: {command: python examples/grpo.py --no-checkpointing}
    timing: {max_processes: 6}

  - name: jitted-script
    workload: command
    compare:
      gather: {command: python examples/jax_ppo.py --steps 262144}
      one-hot: {command: python examples/jax_ppo.py --steps 262144 --one-hot}
    timing: {max_processes: 6}

  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, steps: 128}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
      num_envs: [1, 64, 4096]
    paired: true

  - name: cartpole-mlp
    workload: steps
    params: {env: CartPole-v1, steps: 64, policy: mlp, num_envs: 1024}
    sweep:
      backend: [numba, jax, numpy, torch, gymnax, gymnasium]
    paired: true

  - name: classic
    workload: steps
    params: {num_envs: 1024, steps: 64}
    sweep:
      env: [Pendulum-v1, Acrobot-v1, MountainCar-v0]
      backend: [numba, jax, gymnax]
    paired: true

  - name: physics
    workload: steps
    # burn_in: the crawler's contacts, which cost most, begin only after it has landed.
    params: {steps: 32, burn_in: 32, num_envs: 256}
    sweep:
      env: [cartpole.xml, crawler.xml]
    compare:
      motrixsim: {backend: motrixsim}
      mujoco: {backend: mujoco}
    outputs: ignore  # they solve differently

  - name: parkour
    workload: steps
    params: {env: parkour, num_envs: 4096, steps: 32}
    compare:
      eager torch: {backend: torch}
      compiled torch: {backend: torch, compile: true}
      numba: {backend: numba}
    outputs: {atol: 1e-4}

  - name: parkour-policy
    workload: steps
    params: {env: parkour, steps: 4, num_envs: 16384}
    sweep:
      backend: [numba, torch]
      policy: [random, controller]
    paired: true
    timing: {seconds: 0.5, warmup: 1}

  - name: rollout
    workload: pesten-rollout
    params: {<<: *pesten, games: 512}
    compare:
      all off: *all-off
      all on: {}
    outputs: {atol: 1e-5, rtol: 1e-5}  # the traced actor rounds differently

  - name: rollout-one-switch
    workload: pesten-rollout
    params: {<<: [*pesten, *all-off], games: 128}
    compare:
      all off: {}
      native_engine: {native_engine: true}
      direct_sampling: {direct_sampling: true}

  - name: workspaces
    workload: pesten-rollout
    params: {<<: *pesten, games: 512}
    cases:
      - {hidden: 64, depth: 2}
      - {hidden: 256, depth: 8}
    compare:
      allocated each step: {reuse_workspaces: false}
      reused: {reuse_workspaces: true}
    timing: {processes: 6, max_processes: 16, max_seconds: 300}

  - name: traversal
    workload: traversal
    params: {traversals: 32}
    compare:
      sequential: {engine: sequential}
      interleaved: {engine: interleaved}
    outputs: {rtol: 1e-3, atol: 1e-3}  # the batches differ, so the networks round differently

  - name: traversal-components
    workload: policy-boundary
    sweep:
      component: [encode, push-pop, forward, boundary]

  - name: traversal-forward
    workload: policy-boundary
    params: {component: forward}
    sweep:
      batch_size: [1, 8, 64, 256]

ratios:
  Bottleneck among a policy call's parts:
    time_of: {benchmark: traversal-components, params: {component: [encode, push-pop, forward]}}
    over: {benchmark: traversal-components, params: {component: boundary}}
