"""Commands, from the Slack event to the posted reply, against a real gateway process."""

import asyncio
import re
import time
from contextlib import closing
from functools import partial
from statistics import median, quantiles

from bench.recall import Prose
from bench.timing import alone, compared, exchange, medians, samples
from headway.context.entries import Kind
from headway.context.meter import Meter
from headway.demo.model import Step
from headway.history import intake
from headway.memory import old_sessions
from headway.store import conversations, inbox, outbox
from headway.store.records import Address, Conversation, InboxMessage, MessageKind, Outgoing, Session, Status
from headway.store.schema import open_store
from tests.support.people import OnSlack
from tests.support.shell import git
from tests.support.waiting import until


async def small_status(world):
    world.configure()
    await world.spawn("start")
    await exchange(world, "Hello")
    works = (partial(exchange, world, "!status"), partial(exchange, world, "!help"))
    status, help_ = await medians(100, *works, pause=0.02)
    yield compared("`!status`, small repository", status, help_, "`!help`", None)


async def large_status(world):
    for number in range(90_000):
        (path := world.repo / f"d{number // 30}/f{number}.txt").parent.mkdir(exist_ok=True)
        path.write_text(str(number % 100))
    git(world.repo, "add", ".")
    git(world.repo, "commit", "--quiet", "--message=Many files")
    channels = [f"C{number}" for number in range(1, 21)]
    chat = {"slack": {"channels": [{"id": each, "mode": "auto"} for each in channels]}}
    world.configure(chat=chat, instances={"max_concurrent": 20})
    world.model.improvise = lambda _: Step("word " * 5000, pace=0.2)
    await world.spawn("start")
    for channel in channels:
        await world.slack.say("Go", channel)
    await until(lambda: len(world.model.calls) == 20, 120)
    works = (
        partial(exchange, world, "!status", expecting="Status"),
        partial(exchange, world, "!help", expecting="commands"),
    )
    status, help_ = await samples(200, *works, pause=0.03)
    work = "`!status`, 90,000 files, 20 turns running"
    yield compared(f"{work}: median", median(status), median(help_), "`!help`", None)
    yield alone(f"{work}: p99", quantiles(status, n=100)[-1], "ms", 500)
    yield alone(
        "`git status` in that repository", *await medians(9, partial(git, world.repo, "status")), "ms"
    )


async def long_commands(world):
    """One runs in a conversation of 2,000 messages, with 62 MB of output. Another asks for `!help`."""
    world.configure(isolation="worktree")
    await world.spawn("start")
    await exchange(world, "The door code is 7391", expecting="Okay")
    prose, (record, _) = Prose(), world.stored()
    with closing(open_store(world.root / ".headway/headway.db")) as store:
        for _ in range(500):
            entries = [
                each._replace(
                    text=prose.words(17_700, 17_700) if each.kind is Kind.TOOL_OUTPUT else each.text
                )
                for each in prose.messages(4)
            ]
            store.run_here(intake.add, record.id, entries, str)
    person = OnSlack(world.slack)
    for text, reply in (
        ("!forget door code", "would erase"),
        ("!confirm", "Erased"),
        ("!fork", "forked from"),
    ):
        began, waits = time.perf_counter(), []
        running = asyncio.create_task(person.ask(text, reply))
        while not running.done():
            waits += await medians(1, partial(exchange, world, "!help", "C2"), pause=0.02)
        await running
        name = "The `!confirm` of `!forget`" if text == "!confirm" else f"`{text.split()[0]}`"
        yield alone(f"{name}, with 62 MB of history", (time.perf_counter() - began) * 1000, "ms")
        yield alone("The longest wait of another conversation meanwhile", max(waits), "ms", 200)


def _fill(db, count):
    for number in range(count):
        address = Address(agent="coder", platform="slack", channel=f"X{number}")
        key = f"coder:slack:X{number}"
        record = Conversation(
            id=key, address=address, session_id=key, fullness=number / count, expires_at=time.time() + 9999
        )
        conversations.ensure(db, record)
        conversations.save_session(
            db, Session(id=key, conversation=key, meter=Meter(tokens=number + 1)).to_json()
        )
        old_sessions.mark_done(db, key, key)
        inbox.add(
            db,
            InboxMessage(
                key=key,
                conversation=key,
                kind=MessageKind.PROMPT,
                address=address,
                text="a",
                author="U1",
                status=Status.DONE,
            ),
        )
        outbox.add(db, Outgoing(key=key, conversation=key, address=address, reply={}))
        outbox.record(db, key, 1, "sent", None)


async def many_conversations(world):
    world.configure("slack", "web")
    stores, links = [], []
    for count in (10, 10_000):
        (state := world.root / str(count)).mkdir()
        stores.append(world.stack.enter_context(closing(open_store(state / "headway.db"))))
        stores[-1].run_here(_fill, count)
        gateway = await world.spawn("start", "--state-dir", str(state))
        links.append(world.slack.sockets[-1])
    world.url = re.search(r"http://\S+", gateway.output)[0]

    def status(index):
        world.slack.sockets.sort(key=lambda each: each is links[index])  # Events go to the last.
        return exchange(world, "!status", f"C{index + 1}")

    def update(index):
        session = Session(
            id="coder:slack:X5", conversation="coder:slack:X5", meter=Meter(active_at=time.time())
        )
        stores[index].run_here(conversations.save_session, session.to_json())

    async def overview():
        assert (
            len((await (await world.request("GET", "/api/conversations?limit=50")).json())["conversations"])
            == 50
        )

    await asyncio.sleep(3)
    for name, work in (("`!status`", status), ("A session update", update)):
        few, many = await medians(200, partial(work, 0), partial(work, 1), pause=0.01)
        yield compared(f"{name} at 10,000 conversations", many, few, "at 10", None)
    yield alone("The page's overview at 10,000 conversations", *await medians(30, overview), "ms")
