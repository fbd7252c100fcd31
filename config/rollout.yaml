# Which optimisations of a PPO rollout loop earn their place?
name: rollout
title: PPO rollouts in Pesten
timing: {max_processes: 8}

x-study: &study {games: 512, batch_size: 256, temperature: 0.8, opponent: smart}
x-small-actor: &small-actor {hidden: 64, depth: 2}
x-all-off: &all-off
  native_engine: false
  native_opponent: false
  numpy_masks: false
  direct_sampling: false
  traced_actor: false
  reuse_workspaces: false
x-workspaces: &workspaces
  baseline: {reuse_workspaces: false}
  workspaces: {reuse_workspaces: true}
# The traced actor folds batch norm into its weights, which changes the rounding.
x-rounding: &rounding {atol: 1e-5, rtol: 1e-5}

benchmarks:
  - name: all-on
    workload: pesten-rollout
    params: {<<: [*study, *small-actor]}
    compare:
      all off: *all-off
      all on: {}
    outputs: *rounding
    timing: {processes: 5}

  - name: workspaces
    workload: pesten-rollout
    params: *study
    compare: *workspaces
    threshold: 1.01
    # The question is how large the gain is, so it does not stop at the first verdict.
    timing: {processes: 8}

  - name: workspaces-small-actor
    workload: pesten-rollout
    params: {<<: [*study, *small-actor]}
    compare: *workspaces
    threshold: 1.01

  - name: one-switch
    workload: pesten-rollout
    params: {<<: [*study, *small-actor, *all-off], games: 128}
    compare:
      all off: {}
      native_engine: {native_engine: true}
      native_opponent: {native_opponent: true}
      numpy_masks: {numpy_masks: true}
      direct_sampling: {direct_sampling: true}

  - name: traced-actor
    workload: pesten-rollout
    params: {<<: [*study, *small-actor, *all-off], games: 128}
    compare:
      all off: {}
      traced_actor: {traced_actor: true}
    outputs: *rounding
