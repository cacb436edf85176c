import re
import shutil
import subprocess
from typing import get_args, get_origin

import pytest

from headway.config.loader import load_config
from headway.config.settings import Agent, Fleet
from headway.config.validation import section_in
from tests.conftest import missing
from tests.support.reference import DOCS, page
from tests.support.shell import HEADWAY

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def test_the_command_reference_is_current():
    assert (DOCS / "commands.md").read_text(encoding="utf-8") == page(), "Run `make docs`."


def keys_of(section, above=""):
    """The dotted path of each setting, and whether it is a section."""
    for name, field in section.model_fields.items():
        path, inner = above + name, section_in(field.annotation)
        yield path, inner is not None
        if inner and get_origin(field.annotation) is dict:
            for entry in get_args(get_args(field.annotation)[0]) or ["NAME"]:
                yield from keys_of(inner, f"{path}.{entry}.")
        elif inner:
            yield from keys_of(inner, f"{path}.")


def documented_keys():
    """Each with the places that it is said to be in. `.b` after `a.a` stands for `a.b`."""
    text = (DOCS / "config.md").read_text(encoding="utf-8")
    places = {"fleet file": ["fleet:"], "agent": [""], "platform": ["chat.slack.", "chat.discord."]}
    tables = re.findall(r"^## (.*)\n\n((?:\|.*\n)+)", text, re.MULTILINE)
    lists = [(title, " ".join(re.findall(r"^\| (`.*?) \|", rows, re.MULTILINE))) for title, rows in tables]
    ignored = text.partition("not acted on\n")[2].partition("##")[0]
    for title, keys in [*lists, *(each.split(":") for each in ignored.split("\n- ")[1:])]:
        named = [f"{each}." for each in re.findall(r"`(.*?)`", title)]
        above, last = named or next((places[each] for each in places if each in title), []), ""
        for key in re.findall(r"`(.*?)`", keys):
            last = last.rpartition(".")[0] + key if key.startswith(".") else key
            yield {each + last for each in above}


def test_the_config_reference_has_every_key_in_its_own_section_and_no_other():
    keys = dict([*keys_of(Fleet, "fleet:"), *keys_of(Agent)])
    documented = list(documented_keys())
    assert [each for each in documented if not each & keys.keys()] == []
    # A guild's channels and DM rules have the keys of the platform's own.
    settings = {
        re.sub(r"discord\.guilds\.(?=(channels|dm)\.)", "discord.", key) for key in keys if not keys[key]
    }
    assert settings - set().union(*documented) == set()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_example_configs_load(path, tmp_path):
    text = path.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = path.parent / (name or path.name)
        assert target.exists()
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        )
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], name
    for example in re.findall(r"```yaml\n(agents:.*?)```", text, re.DOTALL):
        (file := tmp_path / "headway.yaml").write_text(example, encoding="utf-8")
        assert load_config(file).warnings == []


def test_systemd_accepts_the_unit(tmp_path):
    [unit] = re.findall(r"```ini\n(.*?)```", (DOCS / "operation.md").read_text(encoding="utf-8"), re.DOTALL)
    (file := tmp_path / "headway.service").write_text(re.sub(r"(?<=ExecStart=)\S+", HEADWAY[0], unit))
    program = shutil.which("systemd-analyze") or missing("systemd")
    done = subprocess.run([program, "verify", file], capture_output=True, text=True)
    assert done.returncode == 0 and "headway.service" not in done.stderr, done.stderr
