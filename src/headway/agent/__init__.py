"""Claude Code as a process: starting it, hearing from it, and making sure that it ends."""
