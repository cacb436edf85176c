"""A repository's own history, which holds every session that no gateway ran.

It is a folder under Headway's data folder. `identity.py` says which, and `history.py` opens it.
"""
