# Ogueji (2022). 126 M parameters on data prepared with --vocab_size 70000.
architecture: xlm-roberta
layers: 10
hidden_size: 768
heads: 6
feed_forward: 3072
first_embeddings: random
dropout: 0.1
optimizer: adamw
steps: 460000
batch_size: 32
batches_per_step: 16 # 2 GPUs x 8 accumulated
learning_rate: 1.0e-4
warmup: 0.08695652173913043 # 40,000 of 460,000 steps
decay: null # all the rest
beta1: 0.9
beta2: 0.999
epsilon: 1.0e-8
weight_decay: 0
clip: 1
mask_rate: 0.15
sampled_softmax: 0
whole_word_masking: false
freeze_unused: false
fit_bias: false
language_exponent: 1
