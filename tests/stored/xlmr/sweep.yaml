corpus: corpus
benchmarks: [trees]
task: pos
config: tiny
layers: 1
hidden_size: 8
heads: 1
feed_forward: 8
steps: 2
vocab_size: 300
precision: fp32
seeds: 1
epochs: 2
keep_checkpoints: 1
grid:
  mask_rate: [0.3]
