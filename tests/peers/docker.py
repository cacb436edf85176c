"""A stand-in `docker`. It checks its arguments against Docker's documented flags, and then runs the real
Claude Code on the host, with only the environment that a container would have been given.

Usage: docker.py FOLDER CLAUDE ARGUMENTS… Each container is a JSON file in FOLDER.
"""

import argparse
import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def matching(pattern):
    def check(value):
        if not re.fullmatch(pattern, value):
            raise argparse.ArgumentTypeError(f"invalid value {value!r}")
        return value

    return check


def mount(value):
    fields = dict(each.partition("=")[::2] for each in next(csv.reader([value])))
    if fields.keys() - {"type", "source", "target", "readonly"} or not os.path.exists(fields["source"]):
        raise argparse.ArgumentTypeError(f"invalid mount {value!r}")
    return fields


def run_flags():
    parser = argparse.ArgumentParser("docker run", allow_abbrev=False)
    for flag in ("--rm", "--interactive", "--init"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--cpu-shares", "--cpu-period", "--cpu-quota", "--pids-limit"):
        parser.add_argument(flag, type=int)
    for flag in ("--env", "--label", "--cap-drop", "--security-opt", "--tmpfs", "--volume", "--publish"):
        parser.add_argument(flag, action="append", default=[])
    parser.add_argument("--name", type=matching(r"[a-zA-Z0-9][a-zA-Z0-9_.-]+"))
    parser.add_argument("--user", type=matching(r"[\w-]+(:[\w-]+)?"))
    parser.add_argument("--memory", type=matching(r"\d+(\.\d+)?[bkmgBKMG]?"))
    parser.add_argument("--workdir", type=matching("/.*"))
    parser.add_argument("--network")
    parser.add_argument("--env-file", type=Path)
    parser.add_argument("--mount", action="append", default=[], type=mount)
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    return parser


def run(folder, claude, arguments):
    flags = run_flags().parse_args(arguments)
    env = dict(line.split("=", 1) for line in flags.env_file.read_text().splitlines())
    env |= {name: os.environ[name] for name in flags.env}
    (home := folder / f"{flags.name}-home").mkdir()
    # As with a real container, the host cannot find its tools by their tags. Only its labels lead there.
    tag = {"HEADWAY_RUN": "in-a-container", "HOME": str(home), "PATH": os.defpath}
    child = subprocess.Popen(
        [claude, *flags.command[1:]], cwd=flags.workdir, env=env | tag, start_new_session=True
    )
    os.close(0)
    record = {**vars(flags), "arguments": arguments, "environment": env, "pid": child.pid}
    (folder / f"{flags.name}.json").write_text(json.dumps(record, default=str))
    return child.wait()


def remove(path):
    import psutil

    home = str(path.with_name(f"{path.stem}-home"))
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == home:
                process.send_signal(signal.SIGKILL)
    with suppress(FileNotFoundError):
        path.rename(path.with_suffix(".removed"))


def main(folder, claude, *arguments):
    folder = Path(folder)
    match arguments:
        case ["version", "--format", _] | ["image", "inspect", "headway-agent"] | ["info", "--format", _]:
            return 0
        case ["run", *rest]:
            return run(folder, claude, rest)
        case ["ps", "--all", "--quiet", "--filter", wanted]:
            labelled = (
                each
                for each in folder.glob("*.json")
                if wanted.removeprefix("label=") in json.loads(each.read_text())["label"]
            )
            return print(*(each.stem for each in labelled), sep="\n")
        case ["rm", "--force", *names]:
            for name in names:
                remove(folder / f"{name}.json")
            return 0
    return f"Not understood: {arguments}"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
