"""`afrilm-task.json`"""

# Format 2 has the same keys. Its number says that the model was fine-tuned from a whole encoder: see `weights`.
# Format 3 adds how the training data was split. An earlier model splits text in the usual way.
# Format 4 adds `training_items`, which are unknown for an earlier model.
UPGRADES = dict.fromkeys((1, 2, 3), lambda stored, path: stored)
