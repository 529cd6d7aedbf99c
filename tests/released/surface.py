"""Describes what programs outside the project may rely on. `python surface.py` prints it for the installed package."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
from unittest.mock import Mock

PACKAGES = ["diagnose.data", "diagnose.learning", "diagnose.selection"]
MODULES = ["diagnose.loop", "diagnose.jobs", "diagnose.training_jobs", "diagnose.params", "diagnose.errors"]
MODULES += ["diagnose.config", "diagnose.devices", "diagnose.environment", "diagnose.files", "diagnose.progress"]
MODULES += ["diagnose.matrices"]
SETTINGS = ["diagnose.params:Params", "diagnose.jobs:Study", "diagnose.jobs:BatchRequest", "diagnose.jobs:Service"]
SETTINGS += ["diagnose.training_jobs:Training", "diagnose.data.scenario:Scenario"]
SETTINGS += ["diagnose.project.settings:ProjectSettings"]


def resolve(name):
    module, _, attributes = name.partition(":")
    found = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        found = getattr(found, attribute)
    return found


def parameters(function):
    """Such as `(a, b=, *, c=)`."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in described:
            described.append("*")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            described.append(parameter.name + "=" * (parameter.default is not parameter.empty))
    return " ".join(described)


def python_names():
    """Each public name, with its parameters if it can be called."""
    import diagnose

    modules = list(MODULES)
    for package in PACKAGES:
        modules += [found.name for found in pkgutil.walk_packages(resolve(package).__path__, f"{package}.")]
    names = {f"diagnose:{name}": None for name in diagnose.__all__}
    for module in modules:
        source = inspect.getsource(resolve(module))
        for name, value in vars(resolve(module)).items():
            defined_here = any(f"\n{start}" in source for start in (f"def {name}(", f"class {name}", f"{name} ="))
            if name.startswith("_") or not (defined_here or f"\n{name}:" in source or f"\n{name}, " in source):
                continue
            names[f"{module}:{name}"] = None
            if inspect.isclass(value) and value.__module__ == module:
                names |= class_members(f"{module}:{name}", value)
            elif inspect.isfunction(value):
                names[f"{module}:{name}"] = parameters(value)
    return names


def class_members(prefix, kind):
    members = {}
    if "__init__" in vars(kind) and (dataclasses.is_dataclass(kind) or not getattr(kind, "_is_protocol", False)):
        members[prefix] = parameters(kind)
    for name, value in vars(kind).items():
        if not name.startswith(("_", "model_")):
            is_method = inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
            members[f"{prefix}.{name}"] = parameters(getattr(kind, name)) if is_method else None
    return members


def commands():
    """Each command's arguments in order, then its flags. A `!` marks what is required."""
    from typer.main import get_command

    from diagnose.cli.main import app

    found, waiting = {}, [("diagnose", get_command(app))]
    while waiting:
        name, command = waiting.pop()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name == "option"]
        found[name] = [f"<{place}>" + "!" * each.required for place, each in enumerate(arguments)]
        found[name] += [flag + "!" * each.required for each in options for flag in (*each.opts, *each.secondary_opts)]
        waiting += [(f"{name} {child}", each) for child, each in getattr(command, "commands", {}).items()]
    return found


def settings():
    """The keys of each form, with the choices that they offer."""
    found = {}
    for name in SETTINGS:
        schema = resolve(name).model_json_schema()
        for part in (schema, *schema.get("$defs", {}).values()):
            for key, described in part["properties"].items():
                found[f"{part['title']}.{key}"] = described.get("enum", [])
    return found


def routes():
    from diagnose.labeling.server import create_app

    served = create_app(Mock(), Mock()).routes
    return sorted(f"{method} {route.path}" for route in served for method in getattr(route, "methods", ()))


def flows():
    from diagnose.flows.deployments import FLOWS

    return {f"{flow.fn.__module__}:{flow.fn.__name__}": [flow.name, parameters(flow.fn)] for flow in FLOWS}


if __name__ == "__main__":
    parts = (python_names, commands, settings, routes, flows)
    described = {part.__name__: part() for part in parts}
    print(json.dumps(described, indent=0, sort_keys=True))
