# What a GPU can do, side by side. Without one, every case is skipped. See docs/gpu.md.
name: gpu
title: Envs and studies on a GPU
timing: {processes: 3, max_processes: 3, seconds: 0.3, warmup: 3}

x-parkour: &parkour {env: parkour, device: cuda, num_envs: 65536, steps: 128}
x-parkour-arms: &parkour-arms
  eager torch: {backend: torch}
  cupy: {backend: cupy, graph: true}
x-few-runs: &few-runs {warmup: 1, samples: 1}

benchmarks:
  - name: cartpole
    workload: steps
    params: {env: CartPole-v1, device: cuda, steps: 1024}
    sweep:
      num_envs: [4096, 65536, 1048576]
    compare:
      gymnax: {backend: gymnax}
      cupy: {backend: cupy, graph: true}
    outputs: ignore  # each draws its own start states; both are checked for parity

  - name: torch-graphs
    workload: steps
    params: {env: CartPole-v1, device: cuda, backend: torch, num_envs: 4096, steps: 128}
    compare:
      eager: {}
      graph: {graph: true}

  - name: compiled-torch-graphs
    workload: steps
    params: {env: CartPole-v1, device: cuda, backend: torch, num_envs: 4096, steps: 128}
    compare:
      eager: {}
      compiled graph: {graph: true, compile: true}
    outputs: ignore  # fused arithmetic ends a few episodes a step apart; parity is checked

  - name: parkour
    workload: steps
    params: *parkour
    compare: *parkour-arms
    outputs: {atol: 1e-3}
    timing: *few-runs

  - name: parkour-controller
    workload: steps
    params: {<<: *parkour, policy: controller}
    compare: *parkour-arms
    outputs: ignore  # the network feeds any rounding back into its next action
    timing: *few-runs

  - name: pesten
    workload: pesten-rollout
    params: {device: cuda, games: 128, batch_size: 128, opponent: smart}
    compare:
      all off:
        native_engine: false
        native_opponent: false
        numpy_masks: false
        direct_sampling: false
        traced_actor: false
        reuse_workspaces: false
      all on: {}
    outputs: {atol: 1e-4, rtol: 1e-4}
    timing: *few-runs

  - name: deep-cfr
    workload: traversal
    params: {device: cuda, traversals: 32}
    compare:
      sequential: {engine: sequential}
      interleaved: {engine: interleaved}
    outputs: {rtol: 1e-3, atol: 1e-3}
    timing: *few-runs
