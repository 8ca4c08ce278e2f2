# Ralethe's AfriBERT. Use with --from_model, on data prepared with --sequences documents.
# 110 M parameters after `afrilm transfer` of mBERT with --vocab_size 30000.
architecture: bert
layers: 12
hidden_size: 768
heads: 12
feed_forward: 3072
first_embeddings: random
dropout: 0.1
optimizer: adamw
steps: 100000
batch_size: 200
batches_per_step: 1
beta1: 0.9
beta2: 0.98
weight_decay: 0
mask_rate: 0.15
sampled_softmax: 0
whole_word_masking: false
embeddings_first: 0
embedding_boost: 1
freeze_unused: false
fit_bias: false
# Not in the paper: BERT's own rate, and RoBERTa's share of warm-up.
learning_rate: 1.0e-4
warmup: 0.06
decay: null # all the rest
