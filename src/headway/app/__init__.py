"""Wiring, start-up and shutdown."""
