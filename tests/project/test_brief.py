import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given
from hypothesis import strategies as st

from headway.project import ProjectError
from headway.project.brief import BUDGET_BYTES, build_brief
from headway.project.folder import Folder
from headway.project.pins import with_pin
from tests.support.shell import headway

LONG = st.builds(str.__mul__, st.text(min_size=1, max_size=12), st.integers(1, 400))


def accepted(texts):
    pins = []
    for text in texts:
        with suppress(ProjectError):
            pins = with_pin(pins, text)
    return pins


@given(st.lists(LONG), st.lists(LONG), LONG, st.lists(LONG))
def test_it_keeps_its_budget_and_cuts_no_pin(shared, own, request, tasks):
    pins = accepted(shared) + accepted(own)
    with TemporaryDirectory() as root:
        brief = build_brief(Folder(root), pins, request, tasks, tasks)
        cut = re.search(r"The full text is in (.*)\]", brief)
        assert request in brief or Path(cut[1]).read_bytes().decode() == request
    assert len(brief.encode()) <= BUDGET_BYTES
    assert all(pin in brief for pin in pins)


def test_changed_files_come_from_tools_and_from_git(repo):
    (repo / "through-bash.txt").touch()
    brief = build_brief(Folder(repo), [], None, ["Write tests"], [str(repo / "app.py")])
    assert "- app.py\n- through-bash.txt" in brief
    assert "## Open tasks\n- Write tests" in brief


def test_project_pins(repo):
    headway("pin", "Never", "force-push", cwd=repo)
    assert "does not fit" in headway("pin", "x" * 3000, cwd=repo, status=1).stderr
    assert headway("pin", cwd=repo).stdout == "1. Never force-push\n"
    assert "Nothing is pinned" in headway("pin", "--remove", "1", cwd=repo).stdout
