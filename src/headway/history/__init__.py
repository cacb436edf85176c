"""The history: every entry of every session, and its search index.

It lies in a gateway's database, or in a file of its own for each repository, and needs none of the gateway's
tables. `intake.py` is the one way in, `passages.py` reads, and `erasure.py` takes out.
"""
