"""Replies as data, which every front renders in its own way. Standard library only."""
