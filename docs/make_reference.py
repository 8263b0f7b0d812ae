"""Build reference.md from the docstrings: ``python docs/make_reference.py``."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

MODULES = {
    "solvers": ("Solving", "ik."),
    "operators": ("Operators", "ik."),
    "functions": ("Losses and priors", "ik."),
    "learned": ("Networks and training", "ik."),
    "tasks": ("Tasks", "ik.tasks."),
    "report": ("Comparing", "ik."),
    "testing": ("Conformance", "ik.testing."),
}


def signature(item):
    """Without annotations, and without `self`."""
    parameters = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return "" if [p.name for p in bare] == ["args", "kwargs"] else str(inspect.Signature(bare))


def markdown(docstring):
    """From numpydoc's sections."""
    text, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring.replace("``", "`"))
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            text += f"\n\n```pycon\n{body}\n```"
        else:
            entries = (entry.split("\n") for entry in re.split(r"\n(?=\S)", body))
            lines = (
                f"- `{name}` {' '.join(map(str.strip, rest))}".rstrip() for name, *rest in entries
            )
            text += f"\n\n{title}:\n\n" + "\n".join(lines)
    return text


def entry(name, item):
    is_exception = inspect.isclass(item) and issubclass(item, Exception)
    call = "" if is_exception else f"`{name.split('.')[-1]}{signature(item)}`\n\n"
    text = f"### `{name}`\n\n{call}{markdown(inspect.cleandoc(item.__doc__))}\n"
    members = vars(item).items() if inspect.isclass(item) else ()
    for own, member in members:
        member = getattr(member, "__func__", member)
        is_property = isinstance(member, property | cached_property)
        if own[0] != "_" and (is_property or inspect.isfunction(member)) and member.__doc__:
            call = "" if is_property else signature(member).replace("cls, ", "")
            text += f"\n`.{own}{call}`: {member.__doc__.splitlines()[0].replace('``', '`')}\n"
    return text


def reference():
    parts = ["# API reference\n\nBuilt from the docstrings by `python docs/make_reference.py`.\n"]
    for module, (title, prefix) in MODULES.items():
        source = import_module(f"invkit.{module}")
        parts += [
            f"## {title}\n",
            *(entry(prefix + name, getattr(source, name)) for name in source.__all__),
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
