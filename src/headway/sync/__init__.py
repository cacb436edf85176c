"""Sharing a repository's history through a git remote, where each machine has a ref of its own."""
