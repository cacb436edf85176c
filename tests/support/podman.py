"""A real container engine, with a store of its own and an image that borrows this machine's programs."""

import os
import resource
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.shell import CLAUDE

IMAGE = "localhost/headway-test"
SETTINGS = {"image": IMAGE, "volumes": ["/usr:/usr:ro", f"{CLAUDE}:/opt/claude:ro"]}
# Podman's default limits are higher than some machines allow, and crun does not take every cgroup layout.
CONFIG = """
[containers]
default_ulimits = ["nofile={files}:{files}", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""


@contextmanager
def podman():
    """Gives a folder whose `docker` runs Podman, and why no container runs here, if none does."""
    with tempfile.TemporaryDirectory(prefix="podman-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
        (folder / "containers.conf").write_text(CONFIG.format(files=files))
        places = [f"--{each}={folder / each}" for each in ("root", "runroot", "tmpdir")]
        command = shlex.join([shutil.which("podman"), "--storage-driver=vfs", *places])
        config = shlex.quote(str(folder / "containers.conf"))
        (docker := folder / "docker").write_text(f'#!/bin/sh\nCONTAINERS_CONF={config} exec {command} "$@"\n')
        docker.chmod(0o755)
        yield folder, _make_image(docker, folder / "image")


def _make_image(docker, image):
    for name in ("usr", "etc", "opt", "tmp"):
        (image / name).mkdir(parents=True)
    (image / "tmp").chmod(0o1777)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    archive = shutil.make_archive(str(image), "tar", image)
    for arguments in (
        ["import", f"--change=ENV PATH=/opt:{os.defpath}", archive, IMAGE],
        ["run", "--rm", "--init", "--network=host", "--memory=2g", "--volume=/usr:/usr:ro", IMAGE, "true"],
    ):
        if (done := subprocess.run([docker, *arguments], capture_output=True, text=True)).returncode:
            return done.stderr.strip()
    return None
