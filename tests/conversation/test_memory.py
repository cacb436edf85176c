"""The brief, through compaction, handoff and a crash."""

import asyncio

from headway.context.entries import ERASED
from headway.demo.model import Step
from headway.project.folder import Folder
from headway.project.state import pin_file
from tests.support.people import OnSlack
from tests.support.shell import headway_async
from tests.support.steps import bash, question, write
from tests.support.waiting import until

PINS = [f"Rule {number}: keep `thing_{number}` “as it is”, café." for number in range(20)]
LIST = [("Bash", {"command": "ls"})]


DECISIONS = [
    f"Decision {number}: " + f"use option {number}, “as written”. " * 30 + "End." for number in range(12)
]
NOTE = {"goal": "Ship the shop", "decisions": ["No ORM, it hides queries"], "next_step": "Write the tests"}


def check_brief(text, request):
    assert text.count("<headway-brief>") == 1
    brief = text.partition("<headway-brief>")[2].partition("</headway-brief>")[0]
    assert [pin for pin in PINS if pin not in brief] == []
    assert f"\n{request}\n" in brief


def after_last_compaction(world):
    calls = list(world.model.calls)
    return "\n".join(calls[max(index for index, call in enumerate(calls) if call.is_compaction) + 1].texts)


async def test_20_pins_and_the_request_outlive_10_compactions_3_handoffs_and_a_kill(world):
    world.configure()
    world.slack.post_limit.per_second = 1000
    gateway, person = await world.spawn("start"), OnSlack(world.slack)
    for pin in PINS[:10]:
        pin_file.pin(Folder(world.repo), pin)
    for pin in PINS[10:]:
        await person.ask(f"!pin {pin}", "Pinned")
    await person.ask("Warm up")
    for number in range(10):
        request = f"Request {number},\nover two lines."
        (world.repo / "app.py").write_text(str(number))
        if number % 3 == 0:
            await person.ask(request)
            await person.ask("!compact", "Context compacted")
            await person.ask("Go on")
        else:  # In the middle of a turn.
            world.model.plan(Step(tools=LIST, tokens=170_000), Step("Okay.", tokens=30_000))
            await person.ask(request)
        check_brief(after_last_compaction(world), request)
    assert sum(call.is_compaction for call in world.model.calls) == world.labels().count("compaction") == 10
    for number in range(3):
        await person.ask(request := f"Before handoff {number}")
        world.model.plan(Step(f"Note {number}"))
        await person.ask("!handoff ship it", "Handed off")
        check_brief(world.sent(), request)
        assert f"Note {number}" in world.sent() and "ship it" in world.sent()
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await person.ask("The last request", "Working", in_draft=True)
    await gateway.kill()
    await world.spawn("start")
    await person.ask("Where were we?")
    assert "The last request" in world.sent() and [world.sent().count(pin) for pin in PINS] == [1] * 20
    assert (await person.status()).count("(on request)") == 3


async def test_a_pin_reaches_the_agent_once_and_an_unpin_is_told(world):
    person = await world.start()
    await person.ask("One")
    await person.ask("!pin Use tabs", "Pinned")
    await person.ask("Two")
    await person.ask("Three")
    assert world.sent().count("Use tabs") == 1
    await person.ask("!pin " + "x" * 3000, "does not fit")
    await person.ask("!unpin 1", "Unpinned")
    await person.ask("Four")
    assert "no longer apply:\n- Use tabs" in world.sent()


async def test_the_brief_has_the_open_tasks_the_files_and_the_project(world):
    world.project.init("shop")
    person = await world.start()
    steps = [
        ("TaskCreate", {"subject": "Finished task", "description": "-"}),
        ("TaskCreate", {"subject": "Open task", "description": "-"}),
        ("TaskUpdate", {"taskId": "1", "status": "completed"}),
        ("Write", {"file_path": str(world.repo / "new.py"), "content": "1"}),
        ("mcp__headway__update_state", {"updates": {"nextStep": "Ship it"}}),
        ("mcp__headway__checkpoint", {"label": "by the agent"}),
    ]
    world.model.plan(*(Step(tools=[step]) for step in steps))
    await person.ask("Go")
    brief = await person.ask("!brief", "<headway-brief>")
    facts = ("- Open task", "- new.py", "Next step: Ship it", "Last checkpoint: by the agent, ")
    assert [each for each in facts if each not in brief] == []
    assert "Finished task" not in brief


async def test_a_handoff_without_a_note_goes_on_with_the_brief(world):
    person = await world.start()
    await person.ask("The request")
    world.model.improvise = lambda call: (
        Step(error=(400, "no")) if "handoff note" in call.prompt else Step("Okay.")
    )
    assert "brief alone" in await person.ask("!handoff", "Handed off")
    assert "answered]\nThe request" in world.sent()


async def test_a_failed_handoff_leaves_the_old_session_in_use(world):
    person = await world.start()
    await person.ask("About walruses")
    old = world.stored()[1].id
    world.model.improvise = lambda call: (
        Step(error=(400, "no")) if "taking over" in call.prompt else Step("Okay.")
    )
    await person.ask("!handoff", "old session stays in use")
    await person.ask("Go on")
    assert world.stored()[1].id == old and "About walruses" in world.sent()


async def test_an_automatic_handoff_cannot_loop(world):
    person = await world.start(handoff={"at_percent": 50})
    world.model.plan(Step("Okay.", tokens=80_000))
    await person.ask("One")
    assert "Next automatic handoff at 83,500" in await person.status()
    world.model.improvise = lambda _: Step("Okay.", tokens=90_000)
    assert "will not hand off by itself" in await person.ask("Two", "Handed off")
    await person.ask("Three")
    await until(lambda: world.stored()[0].state == "idle")
    assert len(world.stored()[0].handoffs) == 1


async def test_a_restore_is_confirmed_and_refused_while_a_turn_runs(world):
    person, neighbour = await world.start(), OnSlack(world.slack, "C2")
    await person.ask("!checkpoint clean", "saved")
    (world.repo / "app.py").write_text("broken\n")
    assert "+broken" in await person.ask("!diff", "uncommitted change")
    assert "clean" in await person.ask("!checkpoints", "Latest checkpoints")
    await person.ask("!restore clean", "would change")
    await OnSlack(world.slack, user="U2").ask("!confirm", "Only whoever asked")
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await neighbour.ask("Go", "Working", in_draft=True)
    await person.ask("!confirm", "turn is running")
    await neighbour.ask("!stop", "Stopped")
    assert (world.repo / "app.py").read_text() == "broken\n"
    await person.ask("!restore clean", "would change")
    await person.ask("!confirm", "Restored")
    assert (world.repo / "app.py").read_text() == "print('hello')\n"


async def test_all_that_people_said_outlives_compactions_a_handoff_and_an_expiry(world):
    person = await world.start(permission_mode="default", chat={"slack": {"session_expiry_hours": 5 / 3600}})
    for decision in DECISIONS:
        await person.ask(decision)
    world.model.plan(Step(tools=[("mcp__headway__note", NOTE)]), question("Red", "Teal"), bash("git push"))
    await person.ask("Paint it", "Which colour?")
    await person.ask("2", "asks to use")
    await person.ask("!deny We never push on Fridays")
    kept = [
        *DECISIONS,
        "Which colour?\n→ Teal",
        "never push on Fridays",
        "Ship the shop",
        "No ORM",
        "Write the tests",
    ]

    async def compact():
        await person.ask("!compact", "Context compacted")
        await person.ask("go on")
        return after_last_compaction(world)

    await compact()
    sent = await compact()
    assert [each for each in kept if each not in sent] == [] and '<headway-brief part="2">' in sent
    world.model.plan(Step("The note of the handoff"))
    await person.ask("!handoff", "Handed off")
    sent = await compact()
    assert [each for each in [*kept, "The note of the handoff"] if each not in sent] == []
    world.model.plan(Step("I propose to drop the old table first."))
    await person.ask("What next?", "I propose")
    await until(lambda: world.stored()[0].has_expired(world.stored()[1]))
    assert "!resume" in await person.ask("thanks", "expired")
    await until(lambda: "thanks" in world.sent())
    assert [each for each in [*kept, "to drop the old table first"] if each not in world.sent()] == []
    await person.ask("!reset", "Session reset")
    assert "Decision" not in await person.ask("!brief", "<headway-brief>")


async def test_recall_is_for_one_conversation_and_forgetting_is_for_good(world):
    person, neighbour = await world.start(allowed_tools=["Bash"]), OnSlack(world.slack, "C2")

    async def recalled(who):
        world.model.plan(
            Step(tools=[("mcp__headway__recall", {"query": "vendor blob", "scope": "conversation"})])
        )
        await who.ask("Look it up")
        return world.sent().rpartition("Look it up")[2]

    world.model.plan(bash("echo E$((4000 + 21)) in vendorBlob.tar"))
    await person.ask("The door code is 7391")
    await person.ask("!compact", "Context compacted")
    assert "E4021" in await recalled(person) and "E4021" not in await recalled(neighbour)
    assert "would erase 1 message" in await person.ask("!forget door code", "would erase")
    await person.ask("!confirm", "Erased")
    assert "7391" not in await person.ask("!brief", "<headway-brief>")
    await person.ask("!recall 7391", "Nothing in this channel")
    await person.ask("!reset", "Session reset")
    assert "E4021" not in await recalled(person)
    assert "E4021" in await person.ask("!recall vendor blob", "Recall")
    found = await headway_async("recall", "e4021", "--conversation", "coder:slack:C1", cwd=world.root)
    assert "vendorBlob.tar" in found.stdout


async def test_forgetting_leaves_no_false_history_and_covers_tasks_and_both_indexes(world):
    person, place = await world.start(), {"cwd": world.repo, "env": world.env}
    task = ("TaskCreate", {"subject": "Rotate hunter22", "description": "Soon"})
    world.model.plan(Step("Drop the table?"), Step(tools=[task]), Step("Kept hunter22. Write docs?"))
    await person.ask("Tidy up, room 5512", "Drop the table?")
    await person.ask("No, and use hunter22", "Write docs?")
    await person.ask("yes, go on")
    assert "- Rotate hunter22" in await person.ask("!brief", "<headway-brief>")
    await person.ask("!forget hunter22", "would erase")
    await person.ask("!confirm", "Erased")
    assert "Nothing matches" in (await headway_async("recall", "hunter22", **place)).stdout
    await headway_async("forget", "5512", "--yes", **place)
    brief = await person.ask("!brief", "<headway-brief>")
    assert "hunter22" not in brief and "5512" not in brief and "cut short" not in brief
    assert f"{ERASED}”)\nyes, go on" in brief


async def test_what_was_undone_or_cut_short_says_so_wherever_it_is_shown(world):
    person = await world.start()
    world.model.plan(write(world.repo / "shop.py", "x"))
    await person.ask("Build it")
    await person.ask("!undo --yes", "Undid")
    brief = await person.ask("!brief", "<headway-brief>")
    assert "UTC to shop.py" in brief and "Files that this conversation changed" not in brief
    world.model.plan(Step("Working", hold=asyncio.Event()))
    await person.say("Ship it")
    await until(lambda: "Ship it" in world.sent())
    await world.restart()
    await person.sees("!retry")
    for command, title in (
        ("!brief", "<headway-brief>"),
        ("!recap", "Recap"),
        ("!recall build ship", "Recall"),
    ):
        shown = await person.ask(command, title)
        assert "undone" in shown and "cut short: Headway was stopped" in shown


async def test_a_subagent_gets_the_pins(world):
    person = await world.start()
    await person.ask("!pin Use tabs", "Pinned")
    task = {"description": "Look", "prompt": "The errand", "run_in_background": False}
    world.model.plan(Step(tools=[("Agent", task)]))
    await person.ask("Go")
    errands = ["\n".join(call.texts) for call in world.model.calls if "The errand" in "".join(call.texts)]
    assert "Use tabs" in errands[0] and "writes]" not in errands[0]
