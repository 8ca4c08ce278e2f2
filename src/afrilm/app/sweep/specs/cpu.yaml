# Depth at equal size, and heads, in a form that fits a CPU. Give --corpus and --benchmarks.
time: 3m
vocab_size: 4000
parameters: 1000000
batches_per_step: 1
seeds: 2
grid:
  layers: [2, 4]
  heads: [2, 4]
