"""Writes api.md from the docstrings."""

import inspect
import re
from pathlib import Path

import igeom as ig

MODULES = {
    "ig": ig,
    "ig.families": ig.families,
    "ig.models": ig.models,
    "ig.special": ig.special,
    "ig.dynamics": ig.dynamics,
    "ig.mete": ig.mete,
    "ig.plot": ig.plot,
}
WITH_METHODS = {ig.mete.Fit, ig.mete.Census, ig.dynamics.Density}


def signature(function):
    """Without annotations, whose text changes with the versions of Python and JAX."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    plain = [p.replace(annotation=p.empty) for p in parameters]
    text = str(inspect.Signature(plain)).replace(repr(ig.Mean), "Mean")
    return re.sub(r"<function .*? at 0x\w+>", "...", text)


def describe(name, thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    if not inspect.isclass(thing):
        text = re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", text.replace("Args:\n", ""), flags=re.M)
        return f"### `{name}{signature(thing)}`\n\n{text}"
    fields = ", ".join(f"`{field}`" for field in getattr(thing, "__dataclass_fields__", ()))
    parts = [
        f"### `{name}`",
        "" if text.startswith(f"{name}(") else text,
        fields and f"Fields: {fields}.",
    ]
    members = [
        f"- `{key}{'' if isinstance(member, property) else signature(getattr(thing, key))}`: "
        + inspect.getdoc(getattr(thing, key)).splitlines()[0]
        for key, member in vars(thing).items()
        if thing in WITH_METHODS
        and not key.startswith("_")
        and key not in thing.__dataclass_fields__
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(members)]))


def reference():
    parts = ["# API reference", "Made from the docstrings by `docs/build_api.py`."]
    for title, module in MODULES.items():
        things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        parts.append(f"## {title}")
        parts += [
            describe(*pair).strip() for pair in things.items() if not inspect.ismodule(pair[1])
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
