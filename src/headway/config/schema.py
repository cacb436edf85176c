"""The config's JSON Schema, made from the settings."""

from typing import Any

from headway.config.settings import Agent, Fleet

Schema = dict[str, Any]

AGENT = {"$ref": "#/$defs/Agent"}
VARIABLE = {"type": "string", "pattern": r"\$\{"}


def json_schema(for_agent_file: bool = False) -> Schema:
    fleet, agent = Fleet.model_json_schema(), Agent.model_json_schema()
    sections = {**fleet.pop("$defs"), **agent.pop("$defs"), "Agent": agent, "Fleet": fleet}
    agent["properties"]["workspace"] = agent["properties"]["working_directory"]
    for section in sections.values():
        # Any layer may leave a key to another, any value may be a variable, and any key may be left empty.
        section["required"] = [key for key in section.get("required", []) if key in ("id", "path")]
        section["properties"] = {
            key: {"anyOf": [each, VARIABLE, {"type": "null"}]} for key, each in section["properties"].items()
        }
    by_path = {
        "type": "object",
        "properties": {"path": {"type": "string"}, "overrides": AGENT},
        "required": ["path"],
        "additionalProperties": False,
    }
    inline = {**AGENT, "required": ["name"]}
    fleet["properties"] |= {
        "defaults": AGENT,
        "agents": {"type": "array", "items": {"anyOf": [by_path, inline]}},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$ref": f"#/$defs/{'Agent' if for_agent_file else 'Fleet'}",
        "$defs": sections,
    }
