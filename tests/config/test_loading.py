import json
import os

import jsonschema
import pytest
from ruamel.yaml import YAML

from headway.config.loader import load_config
from headway.config.problems import ConfigError
from headway.config.schema import json_schema
from headway.config.secrets import Secrets
from tests.support.shell import headway

CLEAN = """\
agents:
  - name: coder
    description: Café
    chat:
      discord:
        guilds: [{id: "1234567890123456789", channels: [{id: "0123", name: "no"}]}]
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(fleet, **others):
        for name, text in {"headway": fleet, **others}.items():
            (tmp_path / f"{name}.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "headway.yaml")

    return write_and_load


@pytest.fixture
def refusal(load):
    def message(fleet, **others):
        with pytest.raises(ConfigError) as caught:
            load(fleet, **others)
        return str(caught.value)

    return message


@pytest.mark.parametrize("name", ["slack-chat-bot", "discord-chat-bot"])
def test_herdctl_s_own_examples_load_unchanged(samples, name):
    os.environ.update(SLACK_CHANNEL_ID="C1", DISCORD_GUILD_ID="1", DISCORD_CHANNEL_ID="2")
    folder = samples / "herdctl" / name
    assert "is valid" in headway("config", "check", cwd=folder).stderr
    jsonschema.validate(YAML().load(folder / "herdctl.yaml"), json_schema())
    jsonschema.validate(YAML().load(next(folder.glob("agents/*"))), json_schema(for_agent_file=True))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace('"', ""),
        f"---\n{CLEAN}...\n",
    ],
)
def test_a_file_as_it_is_really_saved(load, saved):
    assert load(saved).agents == load(CLEAN).agents


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.replace("    chat", "\tchat"), "tabs"),
        (CLEAN + "agents: []", "twice"),
        ("", "empty"),
        (CLEAN + "#" * 300_000, "limit"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_read_is_named(refusal, saved, cause):
    assert cause in refusal(saved)


def test_every_mistake_comes_at_once_with_its_line_and_a_suggestion(refusal):
    agent = (
        "name: a\npermission_mode: acceptEdit\nmodel: ${UNSET}\nchat:\n  slack:\n    dm: {allow_list: [U1]}\n"
    )
    message = refusal("agents: [{path: a.yaml}]\nwebb: {}\n", a=agent)
    lines = {line.split(": ")[0].rpartition("/")[2]: line for line in message.splitlines()[1:]}
    assert "`acceptEdits`" in lines["a.yaml:2"]
    assert "UNSET" in lines["a.yaml:3"]
    assert "`allowlist`" in lines["a.yaml:6"]
    assert "`web`" in lines["headway.yaml:2"]


def test_layers_variables_and_sub_fleets(load, tmp_path):
    (tmp_path / ".env").write_text("MODE=plan\nMODEL=from-file\n")
    os.environ["MODEL"] = "from-environment"
    config = load(
        "defaults: {max_turns: 1, allowed_tools: [A, B], docker: {memory: 1g}}\n"
        "fleets: [{path: sub.yaml, name: team}]",
        sub="defaults: {max_turns: 2, description: sub}\n"
        "agents: [{path: a.yaml, overrides: {description: '${NONE:-last}', docker: {pids_limit: 9}}}]",
        a="name: a\nworkspace: ./work\nallowed_tools: [C]\npermission_mode: ${MODE}\nmodel: ${MODEL}",
    )
    agent = config.agents["team.a"]
    assert (agent.max_turns, agent.allowed_tools, agent.description) == (2, ["C"], "last")
    assert (agent.permission_mode, agent.model, agent.folder) == (
        "plan",
        "from-environment",
        tmp_path / "work",
    )
    assert (agent.docker.memory, agent.docker.pids_limit) == ("1g", 9)


def test_cycles_and_name_clashes_are_errors(refusal):
    assert "cycle" in refusal("fleets: [{path: sub.yaml}]", sub="fleets: [{path: headway.yaml}]")
    assert "two agents are named" in refusal("agents: [{name: a}, {name: a}]")


@pytest.mark.parametrize("key", ["volumes: ['/:/host']", "network: host", "user: root", "enabled: false"])
def test_an_agent_s_own_file_cannot_widen_its_container(refusal, key):
    fleet = "defaults: {docker: {enabled: true}}\nagents: [{path: a.yaml}]"
    assert "only the fleet file" in refusal(fleet, a=f"name: a\ndocker: {{{key}}}")


@pytest.mark.parametrize("written", ["[]", ""])
def test_an_empty_access_list_admits_nobody(load, written):
    assert not load(f"agents:\n- name: a\n  allowed_users: {written}").agent("a").admits("slack", "U1")


def test_check_hides_secrets(load, tmp_path):
    (tmp_path / ".env").write_text(
        "TRACKER=tracker-secret\nMODEL=sonnet\nHEADWAY_DATABASE_URL=postgres://a:b[c@d/e"
    )
    servers = {
        "a": {
            "url": "https://me:url-secret@tracker.invalid/?key=query-secret",
            "headers": {"X": "header-secret"},
        },
        "b": {
            "command": "run",
            "args": ["--with=${TRACKER}", "--api-key", "flag-secret", "--password=inline-secret"],
            "env": {"Y": "env-secret"},
        },
    }
    load(json.dumps({"agents": [{"name": "a", "model": "${MODEL}", "mcp_servers": servers}]}))
    shown = headway("config", "check", cwd=tmp_path).stdout
    assert "model: sonnet" in shown and "tracker.invalid" in shown and "-secret" not in shown


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("ANTHROPIC_API_KEY=sk-ant-made-up", "[hidden]"),
        ("DB_PASSWORD=482913", "[hidden]"),
        ("MYSQL_PWD=swordfish", "[hidden]"),
        ("REDIS_URL=redis://app:s3cr%65t@cache/0", "redis://app:[hidden]@cache/0"),
        ("STRIPE=a1B2c3D4e5F6g7H8i9J0k", "[hidden]"),
        ("POSTGRES_PASSWORD=postgres", "postgres"),
        ("GIT_AUTHOR_NAME=The builder", "The builder"),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS=128000", "128000"),
        ("ANTHROPIC_MODEL=claude-sonnet-4-5-20250929", "claude-sonnet-4-5-20250929"),
        ("TLS_KEY=/dev/null", "/dev/null"),
    ],
)
def test_the_secrets_of_dotenv_are_hidden_and_agents_still_get_them(load, tmp_path, line, shown):
    (tmp_path / ".env").write_text(line)
    name, _, value = line.partition("=")
    (secrets := Secrets(load(CLEAN))).prepare_environment()
    assert (secrets.scrub(value), os.environ[name]) == (shown, value)


def test_the_schema_refuses_a_typo():
    jsonschema.validate(YAML().load(CLEAN), json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(YAML().load(CLEAN.replace("guilds", "guild")), json_schema())
