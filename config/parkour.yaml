# What a tensor simulator costs, and how much its controller adds.
name: parkour
title: Parkour, raw and with its controller

x-engines: &engines
  - {backend: numba}
  - {backend: torch, compile: false}
  - {backend: torch, compile: true}

benchmarks:
  - name: engines
    workload: steps
    params: {env: parkour, num_envs: 4096, steps: 32}
    compare:
      eager: {backend: torch}
      compiled: {backend: torch, compile: true}
      numba: {backend: numba}
    outputs: {atol: 1e-4}
    timing: {processes: 4}

  - name: scaling
    workload: steps
    params: {env: parkour, steps: 4}
    cases: *engines
    sweep:
      num_envs: [256, 1024, 4096, 16384, 65536]
      policy: [random, controller]
      device: [cpu, cuda]
    exclude:
      - {backend: numba, device: cuda}
      - {compile: true, num_envs: [1024, 16384]}  # each size compiles anew
    timing: {seconds: 0.5, warmup: 1}

  - name: full-size
    workload: steps
    params: {env: parkour, num_envs: 65536, steps: 128}
    cases:
      - {backend: numba, device: cpu, policy: random}
      - {backend: numba, device: cpu, policy: controller}
      - {backend: torch, device: cpu, policy: random}
      - {backend: torch, device: cuda, policy: random}
      - {backend: torch, device: cuda, policy: controller}
    timing: {warmup: 0, samples: 1}
