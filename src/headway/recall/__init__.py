"""Recall: filling the store's index from transcripts, and offering it to agents and people."""
