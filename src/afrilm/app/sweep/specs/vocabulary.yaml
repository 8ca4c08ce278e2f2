# Ogueji (2022): the size of the vocabulary. Give --corpus and --benchmarks.
config: afriberta-large
steps: 60000
warmup: 0.1
batches_per_step: 4
held_out: 0.08
recipe: paper
seeds: 3
layers: 8
grid:
  vocab_size: [25000, 40000, 55000, 70000, 85000]
