# The default settings, which `afrilm pretrain --help` lists.
time: 1h
