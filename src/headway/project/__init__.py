"""Project state, checkpoints and recovery, as plain files under `.epct/`."""
