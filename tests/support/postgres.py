"""A PostgreSQL server of the tests' own, on loopback, which they may stop and start."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path


def find_programs():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs):
        self._programs = programs
        self._user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="headway-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = _free_port()
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=headway", "--encoding=UTF8", "--locale=C"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log", str(self._folder / "log"), "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self._port}", "--username=headway", name)
        return f"postgresql://headway:database-password%/@127.0.0.1:{self._port}/{name}"

    @contextmanager
    def pooled(self, url, pgbouncer):
        """The URL through a PgBouncer in session mode, with its other settings as they come."""
        port = _free_port()
        (config := self._folder / f"pgbouncer-{port}.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port} user=headway\n"
            f"[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\n"
        )
        with subprocess.Popen(
            [pgbouncer, config], user=self._user, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert any("process up" in line for line in process.stderr)
                yield url.replace(f":{self._port}/", f":{port}/")
            finally:
                process.kill()

    def _run(self, program, *arguments):
        env = {"PGDATA": str(self._folder / "data"), "PATH": os.defpath}
        command = [self._programs / program, *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, env=env, check=True, stdout=subprocess.DEVNULL
        )
