# A two-minute trial of the default recipe. docs/laptop.md gives the flags that leave out each part.
# afrilm sweep benchmarks/recipe.yaml --corpus CORPUS --out DIR
benchmarks: [downloads/masakhaner/amh, downloads/masakhaner/yor, downloads/topics/yor]
exclude: [downloads/masakhaner, downloads/topics]
vocab_size: 8000
layers: 4
hidden_size: 128
heads: 2
feed_forward: 256
steps: 900
batch_size: 16
batches_per_step: 3
dropout: 0
epochs: 4
seeds: 1
grid:
  seed: [0]
