# Where a Deep CFR traversal's time goes, and what batching its network calls gains.
name: traversal
title: Deep CFR traversals

# The engines' batches differ, so their networks round differently.
x-rounding: &rounding {rtol: 1e-3, atol: 1e-3}

benchmarks:
  - name: components
    workload: policy-boundary
    sweep:
      component: [encode, push-pop, forward, boundary]
      device: [cpu, cuda]
    exclude:
      - {component: [encode, push-pop], device: cuda}

  - name: forward
    workload: policy-boundary
    params: {component: forward}
    sweep:
      batch_size: [1, 4, 8, 64, 256]
      device: [cpu, cuda]

  - name: encode-against-forward
    workload: policy-boundary
    compare:
      forward: {component: forward}
      encode: {component: encode}
    outputs: ignore
    timing: {processes: 5}

  - name: engines
    workload: traversal
    params: {traversals: 32}
    compare:
      sequential: {engine: sequential}
      interleaved: {engine: interleaved}
    outputs: *rounding
    timing: {processes: 5}

  - name: wide
    workload: traversal
    params: {traversals: 256, engine: interleaved}
    sweep:
      device: [cpu, cuda]

  - name: leduc
    params: {game: leduc_poker, traversals: 256, hidden: 64, depth: 2}
    compare:
      OpenSpiel: {workload: openspiel-traversal}
      interleaved:
        workload: traversal
        engine: interleaved
        # As OpenSpiel does it.
        sampling: external
        opponent: network
        strategy_samples: opponent
    outputs: ignore  # other weights and other random numbers
    timing: {processes: 5}

ratios:
  Bottleneck among a policy call's parts:
    time_of: {benchmark: components, params: {component: [encode, push-pop, forward], device: cpu}}
    over: {benchmark: components, params: {component: boundary, device: cpu}}
  Traversal against boundary:
    time_of: {benchmark: engines, arm: sequential, per: policy_calls}
    over: {benchmark: components, params: {component: boundary, device: cpu}}
  What batching by 64 would gain:
    time_of: {benchmark: components, params: {component: boundary}}
    over: {benchmark: forward, params: {batch_size: 64}}
    by: device
  Interleaved traversal against its forward passes alone:
    time_of: {benchmark: wide, per: policy_calls}
    over: {benchmark: forward, params: {batch_size: 256}}
    by: device
