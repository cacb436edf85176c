"""The state folder leaves a place where an agent could read it."""

import shutil

import pytest

from headway.demo import sandbox
from headway.store import state_place
from headway.store.database import StoreError
from headway.store.state_dir import GATEWAY, StateDir
from tests.support.shell import git

FILES = {"headway.db": "The store", "web-token": "The token", "containers/coder/a.jsonl": "A transcript"}


def old_state(folder):
    for name, text in FILES.items():
        (path := folder / ".headway" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


def is_whole(state):
    return {name: (state / name).read_text() for name in FILES} == FILES


def test_it_moves_whole_and_is_found_after_a_clean_and_a_rename_but_not_from_a_copy(repo, home):
    state, was_moved = state_place.settle(old_state(repo), [repo])
    assert was_moved and is_whole(state) and state.is_relative_to(home) and not (repo / ".headway").exists()
    git(repo, "clean", "-ffdx")
    renamed = repo.rename(repo.with_name("renamed"))
    assert state_place.find(renamed) == state and state_place.settle(renamed, [renamed]) == (state, False)
    copy = shutil.copytree(renamed, repo.with_name("copy"))
    assert state_place.settle(copy, [copy])[0] != state == state_place.find(renamed)


def test_outside_a_repository_it_moves_only_if_an_agent_works_there(tmp_path, repo):
    folder = old_state(tmp_path / "config")
    assert state_place.settle(folder, [repo]) == (folder / ".headway", False)
    state, _ = state_place.settle(folder, [folder])
    renamed = folder.rename(tmp_path / "renamed")
    assert state_place.settle(renamed, [renamed]) == (state, False)
    shutil.rmtree(renamed / ".headway")
    assert state_place.find(renamed) == state and is_whole(state)


@pytest.mark.parametrize("step", ["_write_pointer", "_point_to", "_empty"])
def test_a_move_that_was_cut_short_is_finished_by_the_next_start(repo, monkeypatch, step):
    def cut(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state_place, step, cut)
        state_place.settle(old_state(repo), [repo])
    assert is_whole(state_place.find(repo))
    assert is_whole(state_place.settle(repo, [repo])[0]) and not (repo / ".headway").exists()


def test_a_store_in_use_stays_and_a_second_one_is_never_deleted(repo):
    with (
        StateDir(old_state(repo) / ".headway").claim(GATEWAY, ""),
        pytest.raises(StoreError, match="running"),
    ):
        state_place.settle(repo, [repo])
    state_place.settle(repo, [repo])
    with pytest.raises(StoreError, match="two stores"):
        state_place.settle(old_state(repo), [repo])
    assert is_whole(repo / ".headway")


def test_a_new_clone_finds_it_once_the_old_one_is_gone_and_an_unrelated_repository_does_not(repo):
    git(repo.parent, "clone", "--quiet", "--bare", str(repo), "remote.git")
    git(repo, "remote", "add", "origin", str(repo.with_name("remote.git")))
    state, _ = state_place.settle(old_state(repo), [repo])
    git(repo.parent, "clone", "--quiet", "remote.git", "second")
    assert state_place.find(second := repo.with_name("second")) != state
    shutil.rmtree(repo)
    assert state_place.find(sandbox.repository(repo, "main", {"other": ""})) != state
    assert state_place.settle(second, [second]) == (state, False)
