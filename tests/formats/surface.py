"""Lists all that programs can be written against, one fact a line.

`python -m tests.formats.surface` records what is new. What a thing needs is on its own first line, so a new
argument that is required shows as a change, and an optional one as an addition.
"""

import inspect
import pkgutil
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Union, get_args, get_origin, get_type_hints

import trio

import refundnet
import refundnet.rails
import refundnet.rails.evm
import refundnet.rails.stripe
import refundnet.views
import refundnet.x402
from refundnet.api import create_app
from refundnet.cli.root import build
from refundnet.client.steps import call, stream
from refundnet.mcp.server import Server
from refundnet.replay.verdicts import FIELDS as REPLAY_FIELDS
from refundnet.server.settings import Settings
from refundnet.sidecar.calls import SidecarClient
from refundnet.sidecar.fields import KEY_HEADER, Form
from refundnet.sidecar.table import ROUTES
from refundnet_protocol.ledger.actions import ACTIONS
from refundnet_protocol.ledger.log import NOTICE_KINDS
from refundnet_protocol.ledger.outcomes import REASONS
from refundnet_protocol.ledger.verdicts import Verdict
from refundnet_protocol.policy import Policy, policy_to_dict
from refundnet_protocol.schema import Meaning

RELEASED = Path(__file__).parent / "released"
# Each release lists what it added. Only the listing of the one that is not out yet may change.
LISTING = RELEASED / "2/surface.txt"


def recorded():
    return {line for listing in RELEASED.glob("*/surface.txt") for line in listing.read_text().splitlines()}


def surface():
    parts = (python, commands, routes, agent_routes, views, log, settings, tools)
    return {line for part in parts for line in part()}


def python():
    for package in (refundnet, refundnet.x402, refundnet.rails, refundnet.rails.evm, refundnet.rails.stripe):
        for name in package.__all__:
            found = getattr(package, name)
            yield f"export {package.__name__}.{name}"
            if inspect.isfunction(found):
                yield from signature(name, found)
            elif inspect.isclass(found) and issubclass(found, Exception):
                bases = (base for base in found.__mro__[1:-3] if not base.__name__.startswith("_"))
                yield from (f"exception {name} is {base.__name__}" for base in bases)
            elif inspect.isclass(found) and not issubclass(found, Enum):
                yield from members(name, found)


def members(owner, kind):
    # A view's fields are listed with the views. Of those, a user makes only a ruling.
    if not kind.__module__.startswith("refundnet.views") or kind is refundnet.Ruling:
        yield from signature(owner, kind)
    for name, member in inspect.getmembers_static(kind):
        if name.startswith("_"):
            continue
        if isinstance(member, call | stream):
            # The two clients have the same ones.
            yield from signature(f"Client.{name}", member.steps, result=True)
            assert inspect.getattr_static(refundnet.AsyncClient, name) is inspect.getattr_static(
                refundnet.Client, name
            )
        elif isinstance(member, property):
            yield f"property {owner}.{name}"
        elif inspect.isroutine(member):
            yield from signature(f"{owner}.{name}", getattr(kind, name))


def signature(name, function, result=False):
    found = inspect.signature(function)
    parameters = [each for each in found.parameters.values() if each.name != "self"]
    yield f"call {name} {needs(each.name for each in parameters if each.default is each.empty)}"
    for at, each in enumerate(parameters):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else at
        yield f"call {name} {each.name} ({place})" + (
            "" if each.default is each.empty else f" = {each.default!r}"
        )
    if result:
        effects, _, returned = get_args(found.return_annotation)
        emitted = [get_args(each)[0] for each in get_args(effects) if get_origin(each)]
        yield f"call {name} " + (f"yields {spelt(emitted[0])}" if emitted else f"returns {spelt(returned)}")


def commands():
    """Every command, by its words."""
    unread = [((name,), command) for name, command in build(None).commands.items()]
    for path, command in unread:
        words = " ".join(path)
        if hasattr(command, "commands"):
            unread += [((*path, name), inner) for name, inner in command.commands.items()]
        else:
            hints = get_type_hints(inspect.unwrap(command.callback))
            arguments = [each for each in command.params if each.param_type_name == "argument"]
            names = {
                each.name: [f"argument {arguments.index(each)}"]
                if each in arguments
                else each.opts + each.secondary_opts
                for each in command.params
            }
            yield f"command {words} {needs(names[each.name][0] for each in command.params if each.required)}"
            for each in command.params:
                default = "" if each.required or each.default in (None, False, "") else f" = {each.default}"
                first = names[each.name][0]
                yield from (f"command {words} {name}{default}" for name in names[each.name])
                yield from (f"command {words} {first} takes {one}" for one in choices(hints.get(each.name)))
                if each.envvar:
                    yield f"command {words} {first} from ${each.envvar}"


def routes():
    document = create_app(None).openapi()
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            name, parameters = f"route {method.upper()} {path}", route.get("parameters", ())
            yield f"{name} {needs(each['name'] for each in parameters if each['required'])}"
            for each in parameters:
                yield f"{name} {each['in']} {each['name']}: {shape(each['schema'])}"
            for body in route.get("requestBody", {}).get("content", {}).values():
                yield f"{name} takes {shape(body['schema'])}"
            for media_type, body in route["responses"]["200"]["content"].items():
                yield f"{name} gives {media_type} {shape(body.get('schema', {}))}"
    for name in ("Submission", "BulkSubmission", "Trial", "TrialAction"):
        yield from properties(f"body {name}", document["components"]["schemas"][name])


def agent_routes():
    """Those of `refundnet agent serve`. Their answers are views."""
    with SidecarClient("http://127.0.0.1:7401") as client:
        for route in ROUTES:
            form = Form(route, getattr(client, route.call))
            taken = form.model.model_fields
            required = [name for name, each in taken.items() if each.is_required()]
            name = f"agent route {route.method} {route.path}"
            yield f"{name} {needs(required + [KEY_HEADER] * form.needs_key)}"
            yield from (f"{name} takes {each}" for each in taken if each not in required)


def views():
    for module in pkgutil.iter_modules(refundnet.views.__path__, "refundnet.views."):
        for name, view in inspect.getmembers(import_module(module.name), is_dataclass):
            if view.__module__ == module.name and not name.startswith("_"):
                hints = get_type_hints(view)
                for field in fields(view):
                    mark = (
                        "" if field.default is MISSING and field.default_factory is MISSING else ", optional"
                    )
                    yield f"view {name}.{field.name}: {spelt(hints[field.name])}{mark}"
                    yield from values(f"view {name}.{field.name}", hints[field.name])
    yield from (f"replay's row has {name}" for name in REPLAY_FIELDS)


def log():
    records = [kind.action for kind in ACTIONS]
    yield from (f"verdict {verdict}" for verdict in Verdict)
    for kind in ACTIONS:
        required = (name for name in kind.action._fields if name not in kind.action._field_defaults)
        yield f"action {kind.name} is {kind.action.__name__}, and {needs(required)}"
    for name, each in (
        *((f"verdict {verdict} cause {cause}", reason) for (verdict, cause), reason in REASONS.items()),
        *((f"notice {name}", kind) for name, kind in NOTICE_KINDS.items()),
    ):
        marks = [mark for mark in ("accepted", "retryable") if getattr(each, mark, False)]
        yield f"{name}: {', '.join([each.detail.__name__ if each.detail else 'no detail', *marks])}"
        records += [each.detail] if each.detail else []
    seen = {Policy}
    for record in records:
        if record not in seen:
            seen.add(record)
            for name, hint in get_type_hints(record, include_extras=True).items():
                yield f"record {record.__name__}.{name}: {spelt(hint)}"
                yield from values(f"record {record.__name__}.{name}", hint)
                records += [each for each in leaves(hint) if hasattr(each, "_fields")]


def settings():
    yield from (f"setting {field.name}" for field in fields(Settings))
    policy = policy_to_dict(Policy())
    policy |= {f"loop_prevention.{name}": value for name, value in policy.pop("loop_prevention").items()}
    yield from (f"policy {name} = {value}" for name, value in policy.items())


def tools():
    server = Server(SimpleNamespace(client=None, budget=SimpleNamespace(limits=None)))
    for tool in trio.run(server.list_tools):
        yield from properties(f"tool {tool.name}", tool.input_schema)


def needs(names):
    return f"needs {', '.join(names) or 'nothing'}"


def properties(name, schema):
    yield f"{name} {needs(schema.get('required', ()))}"
    for field, each in schema["properties"].items():
        yield f"{name} {field}: {shape(each)}"
        yield from (f"{name} {field} takes {value}" for value in each.get("enum", ()))


def shape(schema):
    """Of a JSON schema."""
    if "anyOf" in schema:
        return " | ".join(map(shape, schema["anyOf"]))
    name = schema.get("$ref", schema.get("type", "any")).rpartition("/")[2]
    name += f" of {shape(schema['items'])}" if "items" in schema else ""
    return name + (f" = {schema['default']!r}" if "default" in schema else "")


def spelt(hint):
    """Of an annotation, the same in every version of Python."""
    origin, arguments = get_origin(hint), [each for each in get_args(hint) if each is not ...]
    if origin is Annotated:
        return next((str(each) for each in arguments if isinstance(each, Meaning)), spelt(arguments[0]))
    if origin in (Union, UnionType):
        return " | ".join(map(spelt, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(spelt, arguments))}]"
    return "None" if hint in (None, NoneType) else hint.__name__


def leaves(hint):
    return [leaf for each in get_args(hint) for leaf in leaves(each)] if get_origin(hint) else [hint]


def choices(hint):
    """Verdicts have lines of their own."""
    enums = (each for each in leaves(hint) if inspect.isclass(each) and issubclass(each, Enum))
    return [member for each in enums if each is not Verdict for member in each]


def values(name, hint):
    return (f"{name} may be {member}" for member in choices(hint))


if __name__ == "__main__":
    LISTING.touch()
    new = surface() - recorded()
    LISTING.write_text("".join(f"{line}\n" for line in sorted({*LISTING.read_text().splitlines(), *new})))
    print(f"Recorded {len(new)} lines in {LISTING}.")
