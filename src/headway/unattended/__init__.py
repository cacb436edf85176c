"""Work that begins without a person: schedules, webhooks and wake-ups, and the hooks that follow a run.

A run is a job in the store and a message in the inbox. From there on it is an ordinary turn.
"""
