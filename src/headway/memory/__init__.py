"""What was said, and who may see it. The gateway and the plugin share all of this.

    Claude Code's rows → context/reader.py → history/intake.py → the history → access.py
        → the brief, search, `why` and the list of sessions

A gateway's sessions are in its store. All others are in their repository's own history, in `local/`.
"""
