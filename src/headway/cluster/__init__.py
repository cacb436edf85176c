"""One gateway and several workers, on PostgreSQL.

The inbox stays the truth. Procrastinate decides who serves a conversation and notices dead workers, and
LISTEN/NOTIFY carries the signals that a single process passes as calls.
"""
