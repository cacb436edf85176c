"""Sessions that no Claude Code had to run for: a plain one's transcript, and a colleague's entries."""

import json
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

from headway.context.entries import ASSISTANT, TEAM, HistoryEntry, Kind
from headway.history import intake
from headway.memory import session_record
from headway.memory.local.history import LocalHistory
from tests.memory.support import result, says, transcript_path, uses
from tests.support.transcripts import prompt, write


class Transcript:
    def __init__(self, folder, days_ago=0, branch="main"):
        self.id, self._folder, self._rows = str(uuid.uuid4()), folder, []
        self._began, self._branch = time.time() - 3600 - days_ago * 86400, branch
        self.path = transcript_path(folder, self.id)

    def ask(self, text):
        return self._add(prompt(text))

    def answer(self, text):
        return self._add(says(text))

    def name(self, title):
        with self.path.open("a") as file:
            print(json.dumps({"type": "custom-title", "customTitle": title, "sessionId": self.id}), file=file)

    def use(self, tool, given, **of_result):
        key = f"toolu_{uuid.uuid4().hex}"
        return self._add(uses(tool, given, key), result("It worked.", key, **of_result))

    def write_file(self, name, content):
        """Only in the transcript."""
        path = str(self._folder / name)
        made = {"type": "create", "filePath": path, "content": content, "structuredPatch": []}
        return self.use("Write", {"file_path": path, "content": content}, toolUseResult=made)

    def with_the_plugin(self):
        with session_record.changing(self.id) as record:
            record.root, record.transcript, record.active_at = str(self._folder), str(self.path), self._began
        return self

    def _add(self, *rows):
        for each in rows:
            at = datetime.fromtimestamp(self._began + len(self._rows), UTC).isoformat()
            parent = self._rows[-1]["uuid"] if self._rows else None
            where = {"cwd": str(self._folder), "gitBranch": self._branch}
            self._rows.append(each | where | {"parentUuid": parent, "sessionId": self.id, "timestamp": at})
        write(self.path, *self._rows)
        return self


def lines_about(name):
    return "".join(
        f"{name}_{each} = look_up_the_{each}_of_every_{name}()\n" for each in ("size", "age", "diet", "home")
    )


def add_colleague_s(folder, name, request, session="c0ffee00", branch=None):
    """Returns its conversation."""
    facts = {"place": TEAM, "branch": branch, "link": "https://elsewhere.invalid/"}
    entries = [
        HistoryEntry(f"{session}-1", session, time.time() - 60, name, Kind.PROMPT, request, **facts),
        HistoryEntry(f"{session}-2", session, time.time() - 59, ASSISTANT, Kind.AGENT, "Nine.", **facts),
    ]
    with closing(LocalHistory(folder)) as history:
        history.run_here(intake.add, conversation := f"team/machine/{session}", entries)
    return conversation
