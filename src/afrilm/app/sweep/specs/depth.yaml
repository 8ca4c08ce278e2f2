# Ogueji (2022): depth at equal size. Give --corpus and --benchmarks.
config: afriberta-large
steps: 60000
warmup: 0.1
batches_per_step: 4
held_out: 0.08
recipe: paper
seeds: 3
vocab_size: 40000
heads: 4
parameters: 74500000
grid:
  layers: [4, 6, 8, 10]
