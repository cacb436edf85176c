"""A lock ends when its holder lets go, whatever the process's other threads are doing."""

import os
import signal

import pytest

from headway.project.checkpoints import folder_lock


@pytest.fixture
def begin_a_child():
    """Leaves a child between its fork and its exec, where it has a copy of every open descriptor."""
    children = []

    def begin():
        child = os.fork()
        while child == 0:
            signal.pause()
        children.append(child)

    yield begin
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def test_a_restore_can_follow_a_turn_at_once(tmp_path, begin_a_child):
    with folder_lock.shared(tmp_path):
        begin_a_child()
    with folder_lock.alone(tmp_path), pytest.raises(folder_lock.Occupied), folder_lock.shared(tmp_path):
        pass
