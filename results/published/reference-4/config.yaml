name: reference
title: Which change, and which backend
seed: 0
seed_limit: 4294000000
timing:
  processes: 4
  max_processes: 8
  seconds: 1.0
  samples: auto
  warmup: auto
  max_seconds: 600.0
  timeout: 600.0
  seeds: 1
  resident: all
  fresh_inputs: false
  turns: auto
resources: {}
targets: {}
benchmarks:
- name: ppo-script
  workload: command
  params:
    result: model.pt
  exclude: []
  timing:
    processes: 4
    max_processes: 12
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    with argument checks:
      command: python examples/ppo.py --seed {seed}
    without argument checks:
      command: python examples/ppo.py --seed {seed} --no-validate
  paired: false
  profile: true
  outputs: identical
  threshold: 1.01
  margin: 1.03
  at_most:
    peak_memory: 1.1
    step_p50: 1.25
  allow: []
- name: ppo-lockstep
  workload: command
  params:
    command: python examples/ppo.py --seed {seed}
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    plain Adam: {}
    fused Adam:
      switches:
      - fused-optimizer
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
- name: language-model
  workload: command
  params: {}
  exclude: []
  timing:
    processes: 4
    max_processes: 6
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    with checkpointing:
      command: python examples/grpo.py
    without checkpointing:
      command: python examples/grpo.py --no-checkpointing
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
- name: jitted-script
  workload: command
  params: {}
  exclude: []
  timing:
    processes: 4
    max_processes: 6
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    gather:
      command: python examples/jax_ppo.py --steps 262144
    one-hot:
      command: python examples/jax_ppo.py --steps 262144 --one-hot
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
- name: cartpole
  workload: steps
  params:
    env: CartPole-v1
    steps: 128
  sweep:
    backend:
    - numba
    - jax
    - numpy
    - torch
    - gymnax
    - gymnasium
    num_envs:
    - 1
    - 64
    - 4096
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: true
  profile: false
  outputs: identical
- name: cartpole-mlp
  workload: steps
  params:
    env: CartPole-v1
    steps: 64
    policy: mlp
    num_envs: 1024
  sweep:
    backend:
    - numba
    - jax
    - numpy
    - torch
    - gymnax
    - gymnasium
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: true
  profile: false
  outputs: identical
- name: classic
  workload: steps
  params:
    num_envs: 1024
    steps: 64
  sweep:
    env:
    - Pendulum-v1
    - Acrobot-v1
    - MountainCar-v0
    backend:
    - numba
    - jax
    - gymnax
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: true
  profile: false
  outputs: identical
- name: physics
  workload: steps
  params:
    steps: 32
    burn_in: 32
    num_envs: 256
  sweep:
    env:
    - cartpole.xml
    - crawler.xml
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    motrixsim:
      backend: motrixsim
    mujoco:
      backend: mujoco
  paired: false
  profile: false
  outputs: ignore
  threshold: 1.01
  margin: 1.03
  allow: []
- name: parkour
  workload: steps
  params:
    env: parkour
    num_envs: 4096
    steps: 32
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    eager torch:
      backend: torch
    compiled torch:
      backend: torch
      compile: true
    numba:
      backend: numba
  paired: false
  profile: false
  outputs:
    rtol: 0.0
    atol: 0.0001
  threshold: 1.01
  margin: 1.03
  allow: []
- name: parkour-policy
  workload: steps
  params:
    env: parkour
    steps: 4
    num_envs: 16384
  sweep:
    backend:
    - numba
    - torch
    policy:
    - random
    - controller
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 0.5
    samples: auto
    warmup: 1
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: true
  profile: false
  outputs: identical
- name: rollout
  workload: pesten-rollout
  params:
    batch_size: 256
    temperature: 0.8
    opponent: smart
    hidden: 64
    depth: 2
    games: 512
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    all off:
      native_engine: false
      native_opponent: false
      numpy_masks: false
      direct_sampling: false
      traced_actor: false
      reuse_workspaces: false
    all on: {}
  paired: false
  profile: false
  outputs:
    rtol: 1.0e-05
    atol: 1.0e-05
  threshold: 1.01
  margin: 1.03
  allow: []
- name: rollout-one-switch
  workload: pesten-rollout
  params:
    native_engine: false
    native_opponent: false
    numpy_masks: false
    direct_sampling: false
    traced_actor: false
    reuse_workspaces: false
    batch_size: 256
    temperature: 0.8
    opponent: smart
    hidden: 64
    depth: 2
    games: 128
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    all off: {}
    native_engine:
      native_engine: true
    direct_sampling:
      direct_sampling: true
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
- name: workspaces
  workload: pesten-rollout
  params:
    batch_size: 256
    temperature: 0.8
    opponent: smart
    hidden: 64
    depth: 2
    games: 512
  cases:
  - hidden: 64
    depth: 2
  - hidden: 256
    depth: 8
  exclude: []
  timing:
    processes: 6
    max_processes: 16
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 300.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    allocated each step:
      reuse_workspaces: false
    reused:
      reuse_workspaces: true
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
- name: traversal
  workload: traversal
  params:
    traversals: 32
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    sequential:
      engine: sequential
    interleaved:
      engine: interleaved
  paired: false
  profile: false
  outputs:
    rtol: 0.001
    atol: 0.001
  threshold: 1.01
  margin: 1.03
  allow: []
- name: traversal-components
  workload: policy-boundary
  params: {}
  sweep:
    component:
    - encode
    - push-pop
    - forward
    - boundary
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: false
  profile: false
  outputs: identical
- name: traversal-forward
  workload: policy-boundary
  params:
    component: forward
  sweep:
    batch_size:
    - 1
    - 8
    - 64
    - 256
  exclude: []
  timing:
    processes: 4
    max_processes: 8
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 600.0
    timeout: 600.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  paired: false
  profile: false
  outputs: identical
ratios:
  Bottleneck among a policy call's parts:
    time_of:
      benchmark: traversal-components
      arm: null
      params:
        component:
        - encode
        - push-pop
        - forward
      per: null
    over:
      benchmark: traversal-components
      arm: null
      params:
        component: boundary
      per: null
    by: []
