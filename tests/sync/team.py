"""Several people's machines around one bare repository, and the sessions that they have there."""

import json
import os
import shutil
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from itertools import count

from headway.demo import sandbox
from tests.memory.support import result, says, uses
from tests.support.shell import git, headway
from tests.support.transcripts import prompt

START = datetime(2026, 3, 2, 10, tzinfo=UTC)
SECONDS = count()


class Team:
    def __init__(self, root, first=None):
        root.mkdir()
        self.root, self.remote = root, root / "shop.git"
        first = first or sandbox.repository(
            root / "first", "main", {"app.py": "print('hello')\n", ".gitignore": ".env\n"}
        )
        git(root, "clone", "--quiet", "--bare", first, self.remote)

    def join(self, name, *options, source=None, person=None):
        machine = Machine(self.root / name.lower())
        machine.home.mkdir()
        git(machine.home, "clone", "--quiet", *options, source or self.remote, machine.repo)
        git(machine.repo, "config", "user.name", person or name)
        return machine

    def refs(self):
        return git(self.remote, "for-each-ref", "--format=%(refname)", "refs/headway").split()

    def in_refs(self):
        """All that the refs reach."""
        objects = git(self.remote, "rev-list", "--objects", "--no-object-names", "--glob=refs/headway")
        return objects_in(self.remote, objects)

    def ever_sent(self):
        return objects_in(self.remote)

    def plant(self, machine, files):
        """A ref with any content."""
        commands = f"commit refs/headway/{machine}\ncommitter A <> 1 +0000\ndata 0\n".encode()
        for path, content in files.items():
            commands += b"M 100644 inline %s\ndata %d\n%s\n" % (path.encode(), len(content), content)
        subprocess.run(
            ["git", "fast-import", "--quiet", "--force"], cwd=self.remote, input=commands, check=True
        )

    def files_of(self, ref):
        names = git(self.remote, "ls-tree", "-r", "--name-only", ref).split()
        return {name: git(self.remote, "show", f"{ref}:{name}").encode() for name in names}


def objects_in(git_dir, names=None):
    command = ["git", "cat-file", "--batch", *["--batch-all-objects"] * (names is None)]
    done = subprocess.run(command, cwd=git_dir, input=(names or "").encode(), capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


class Machine:
    def __init__(self, home):
        self.home, self.repo, self.data = home, home / "shop", home / ".local/share/headway"
        self.env = {name: each for name, each in os.environ.items() if not name.startswith("CLAUDE")}
        self.env["HOME"] = str(home)

    def run(self, *arguments, env=None, **options):
        done = headway(*arguments, cwd=self.repo, env=self.env | (env or {}), **options)
        return done.stdout + done.stderr

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options))

    def sync(self, *arguments, **options):
        return self.run("sync", "--yes", *arguments, **options)

    def titles(self):
        return sorted(each["title"] for each in self.json("log"))

    def session(self, *asked):
        session = Transcript(self)
        for each in asked:
            session.ask(each).answer("Understood.")
        return session

    def copy(self, name):
        shutil.copytree(self.home, self.home.with_name(name), symlinks=True)
        return Machine(self.home.with_name(name))

    def on_disk(self):
        """All that Headway keeps, with its copy of the remote."""
        files = b"".join(each.read_bytes() for each in self.data.rglob("*") if each.is_file())
        return files.decode(errors="replace") + "".join(map(objects_in, self.data.glob("history/*/sync.git")))


class Transcript:
    def __init__(self, machine):
        self.id, self.repo, self.rows, self.last = str(uuid.uuid4()), machine.repo, [], None
        folder = "".join(each if each.isalnum() else "-" for each in str(machine.repo))
        self.path = machine.home / ".claude/projects" / folder / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def add(self, row):
        at = START + timedelta(seconds=2 * next(SECONDS))
        row |= {"sessionId": self.id, "cwd": str(self.repo), "gitBranch": "main", "timestamp": at.isoformat()}
        if "uuid" in row:
            row["parentUuid"], self.last = self.last, row["uuid"]
        self.rows.append(row)
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        return self

    def ask(self, text):
        return self.add(prompt(text))

    def answer(self, text):
        return self.add(says(text))

    def use(self, tool, given, output="Done."):
        key = uuid.uuid4().hex
        return self.add(uses(tool, given, key)).add(result(output, key))

    def write(self, name, content):
        (self.repo / name).write_text(content)
        return self.use("Write", {"file_path": os.path.normpath(self.repo / name), "content": content})

    def rewind_to(self, index):
        self.last = self.rows[index]["uuid"]
        return self
