# Seconds on a CPU: for trying the pipeline.
architecture: modernbert
layers: 2
hidden_size: 64
heads: 2
feed_forward: 128
steps: 200
batch_size: 16
batches_per_step: 1
learning_rate: 3.0e-3
