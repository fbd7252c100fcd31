name: campaign
title: 'Campaign: ppo'
seed: 0
seed_limit: 4294000000
timing:
  processes: 3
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
resources: {}
targets: {}
benchmarks:
- name: ppo
  workload: command
  params:
    command: python ppo.py --steps 10000000 --seed {seed}
    max_steps: 40960
    seed: 913161
  exclude: []
  timing:
    processes: 6
    max_processes: 12
    seconds: 1.0
    samples: auto
    warmup: auto
    max_seconds: 1500.0
    timeout: 6000.0
    seeds: 1
    resident: all
    fresh_inputs: false
    turns: auto
  compare:
    the start:
      revision: campaign:ppo:743c8f940ee254d6f186a2fb7e452a152ccb198c
    the best:
      revision: campaign:ppo:5302406094748afe02adfa7d20be7ee0dadd5ad2
  paired: false
  profile: false
  outputs: identical
  threshold: 1.01
  margin: 1.03
  allow: []
ratios: {}
