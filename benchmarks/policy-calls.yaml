# How much an interleaved traversal costs per policy call, over the forward passes alone.
name: policy-calls
benchmarks:
  - name: overhead
    params: {source: benchmarks}
    compare:
      traversal: {workload: "policy_calls:PerState", engine: interleaved, traversals: 256}
      forward: {workload: policy-boundary, component: forward, batch_size: 256}
    outputs: ignore
    timing: {processes: 5, max_processes: 5}
