# Ogueji (2022): attention heads at each depth. Give --corpus and --benchmarks.
config: afriberta-large
steps: 60000
warmup: 0.1
batches_per_step: 4
held_out: 0.08
recipe: paper
seeds: 3
vocab_size: 40000
grid:
  layers: [4, 6, 8, 10]
  heads: [2, 4, 6]
