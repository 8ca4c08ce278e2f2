# Ogueji (2022). 83 M parameters on data prepared with --vocab_size 70000.
# The thesis says 97 M, which would be 6 layers; its text and its published configuration both say 4.
preset: afriberta-large
layers: 4
