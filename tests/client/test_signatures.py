"""What `help`, `inspect` and a type checker show of the public calls."""

import inspect
import pydoc
import subprocess
import sys
from collections.abc import AsyncGenerator, Generator
from typing import get_type_hints

import pytest

import refundnet
import refundnet.x402
from refundnet import AsyncClient, Client, Receipt
from refundnet.views.trades import TradeRecord


def public_calls():
    for package in (refundnet, refundnet.x402):
        for name in package.__all__:
            found = getattr(package, name)
            if inspect.isfunction(found):
                yield name, found
            elif inspect.isclass(found):
                for member, value in inspect.getmembers(found):
                    is_call = inspect.isfunction(value) or inspect.ismethod(value)
                    if not member.startswith("_") and (is_call or isinstance(value, property)):
                        yield f"{name}.{member}", value


def test_every_public_call_has_a_docstring_and_shows_no_steps():
    calls = dict(public_calls())
    assert {"Client.refund", "AsyncClient.events", "Wallet.pay"} <= calls.keys()
    assert [name for name, found in calls.items() if not inspect.getdoc(found)] == []
    assert [name for name, found in calls.items() if "client.steps" in pydoc.render_doc(found)] == []


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_a_call_shows_its_own_parameters_and_result(kind):
    for method in (kind.refund, kind("http://127.0.0.1:1").refund):
        signature = inspect.signature(method)
        assert [name for name in signature.parameters if name != "self"][:2] == ["trade", "amount"]
        assert signature.return_annotation is get_type_hints(method)["return"] is Receipt
        assert inspect.iscoroutinefunction(method) == (kind is AsyncClient)
    assert "Send value back on a trade" in pydoc.render_doc(kind)
    items = Generator[TradeRecord, None, None] if kind is Client else AsyncGenerator[TradeRecord, None]
    assert inspect.signature(kind.trades).return_annotation == items


_PROGRAM = """
from typing import assert_type
from refundnet import AsyncClient, Client, Receipt

async def use(blocking: Client, awaiting: AsyncClient) -> None:
    assert_type(blocking.refund("t", "5", idempotency_key="k"), Receipt)
    assert_type(Client.refund(blocking, "t", "5", idempotency_key="k"), Receipt)
    assert_type(await awaiting.refund("t", "5", idempotency_key="k"), Receipt)
    assert_type(next(blocking.trades()).amount, str)
    assert_type((await anext(awaiting.trades())).amount, str)
    blocking.refund("t", 5, idempotency_key="k")  # type: ignore[arg-type]
    await awaiting.refund("t", "5")  # type: ignore[call-arg]
"""


@pytest.mark.long
def test_a_type_checker_sees_the_same():
    words = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "-c", _PROGRAM]
    ran = subprocess.run(words, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
