"""Steps for the scripted model that several tests use."""

from headway.demo.model import Step


def bash(command, **options):
    return Step(tools=[("Bash", {"command": command, **options})])


def write(path, content):
    return Step(tools=[("Write", {"file_path": str(path), "content": content})])


def wait_for_file(name, **options):
    """A tool that makes NAME.began, and then runs until the test makes NAME."""
    return bash(f"touch {name}.began; until [ -e {name} ]; do sleep 0.02; done", **options)


def question(*labels, several=False):
    options = [{"label": label, "description": ""} for label in labels]
    asked = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": several}
    return Step(tools=[("AskUserQuestion", {"questions": [asked]})])
