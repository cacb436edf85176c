"""One conversation engine and one set of commands, for every platform.

`gateway/` faces the platforms and `engine/` faces the agents. They share only the store and the signals
in `signals.py`, so they can run in one process or on different machines.
"""
