import json
import re
import socket

import pytest

from headway.demo.model import Step
from headway.errors import HeadwayError
from tests.support.waiting import until

ONE = "/api/conversations/coder:web:main"
GUARDED = [
    *(
        ("GET", path)
        for path in (
            "/metrics",
            "/api/agents",
            "/api/events",
            "/api/file",
            "/api/conversations",
            "/api/search",
            "/api/work",
            "/api/budgets",
            "/api/waiting",
        )
    ),
    *(
        ("GET", ONE + path)
        for path in ("", "/project", "/messages", "/checkpoints/a", "/history", "/turns/a")
    ),
    *(
        ("POST", ONE + path)
        for path in ("/messages", "/checkpoints/a/restore", "/turns/a/undo", "/turns/a/redo")
    ),
    *(("POST", path) for path in ("/api/schedules/run", "/api/runs/a/stop")),
]


async def test_every_route_with_data_needs_the_token_our_host_and_our_origin(world):
    await world.start("web")
    for headers, status in (
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wröng"}, 401),
        ({"Host": "rebound.invalid"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
    ):
        assert {(await world.request(*route, headers=headers)).status for route in GUARDED} == {status}
    health = await world.request("GET", "/healthz", headers={"Authorization": ""})
    assert await health.json() == {"status": "ok"}
    page = await world.request("GET", "/", headers={"Authorization": ""})
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]


async def test_bad_requests_get_a_reason(world):
    await world.start("web")
    for path, body, status in (
        (f"{ONE}/messages", "[1]", 400),
        (f"{ONE}/messages", "{", 400),
        (f"{ONE}/messages", '{"text": 5}', 400),
        (f"{ONE}/messages", '{"text": " "}', 400),
        ("/api/conversations/coder:slack:C1/messages", '{"text": "a"}', 404),
        ("/api/conversations/coder:slack:C1/checkpoints/a/restore", "", 404),
        ("/api/conversations/coder:job:job-1/messages", '{"text": "a"}', 404),
        ("/api/conversations/coder/messages", '{"text": "a"}', 404),
        ("/api/schedules/run?agent=coder", "", 400),
        ("/api/schedules/pause?agent=coder&name=none%00", "", 400),
        ("/api/schedules/run?agent=nobody&name=a", "", 404),
        ("/api/runs/job-1/stop", "", 404),
    ):
        response = await world.request("POST", path, data=body, headers={"Content-Type": "application/json"})
        assert (response.status, bool((await response.json())["error"])) == (status, True)


async def test_the_same_id_runs_once_and_the_metrics_count(world):
    person = await world.start("web")
    world.model.plan(Step("Okay.", tokens=122_003), Step(error=(404, "no"), times=9))
    for _ in range(2):
        await world.request("POST", f"{ONE}/messages", json={"text": "Go \ud83d \0", "id": "same"})
    await person.sees("Okay.")
    await person.ask("Fail", "not found")
    await person.status()

    async def has_every_figure():
        lines = (await (await world.request("GET", "/metrics")).text()).splitlines()
        assert all(line.startswith(("#", "headway_")) for line in lines)
        return set(lines) >= {
            'headway_context_tokens{agent="coder",conversation="coder:web:main"} 122003.0',
            'headway_turns_total{agent="coder"} 2.0',
            'headway_turn_failures_total{agent="coder",cause="no_model"} 1.0',
            'headway_queue_depth{agent="coder"} 0.0',
            'headway_commands_total{agent="coder",command="status"} 1.0',
            'headway_command_seconds_count{command="status"} 1.0',
        }

    await until(has_every_figure)


async def test_a_port_in_use_is_a_clear_message(world):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(HeadwayError, match=r"in use.*--web-port"),
    ):
        await world.start("web", fleet={"web": {"port": taken.getsockname()[1]}})


async def test_with_no_config_one_agent_is_served_and_the_token_is_printed_once(world):
    del world.env["HEADWAY_WEB_TOKEN"]
    gateway = await world.spawn("start", "--web-port", "0")
    world.url, token = re.search(r"(http://127\.0\.0\.1:\d+/)#token=(\S+)", gateway.output).groups()
    response = await world.request("GET", "/api/agents", headers={"Authorization": f"Bearer {token}"})
    assert [each["folder"] for each in json.loads(await response.text())["agents"]] == [str(world.root)]
    assert (await gateway.stop(), gateway.output.count(token)) == (0, 1)
    [kept] = world.home.glob(".local/share/headway/gateways/*/web-token")
    assert kept.stat().st_mode & 0o777 == 0o600
    for options, is_kept in (([], True), (["--new-token"], False)):
        gateway = await world.spawn("start", "--web-port", "0", *options)
        assert (token in gateway.output, await gateway.stop()) == (is_kept, 0)


async def test_the_filter_forgives_spacing_case_accents_and_order(world):
    person = await world.start("web")
    await person.ask("!pin First a command", "Pinned")
    await person.ask("Übersetzung of bulk-217")
    for query, total in {
        "bulk-217 ": 1,
        "übersetzung": 1,
        "bulk UBERSETZUNG": 1,
        "bulk-218": 0,
        "%": 0,
        "web": 0,
        "main": 0,
        "coder:web:main": 1,
    }.items():
        assert (await (await world.request("GET", "/api/conversations", params={"q": query})).json())[
            "total"
        ] == total
