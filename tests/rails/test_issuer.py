"""Tokens into ledger money and out again, on a real node and the local chain."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest
from eth_account import Account
from eth_account.messages import encode_defunct

from refundnet import Agent, Client, Key, verify_pack
from refundnet.rails.evm import EvmRail, Issuer, deposit, prove_address
from refundnet_protocol.backing import read_address, signer_of
from refundnet_testnet.rails.chain import LocalChain
from tests.fixtures import PATIENCE_S, Solo, make_trade, wait_until


class Bank:
    def __init__(self, stack, directory):
        self.stack, self.directory, self.key, self.numbers = stack, directory, Key.generate(), count()
        self.chain = stack.enter_context(LocalChain())
        self.chain.node.block_time = PATIENCE_S
        self.reserve = self.chain.account()
        backing = {"network": self.chain.network, "token": self.chain.token, "reserve": self.reserve.address}
        policy = {"assets": {"usdc": {"decimals": 6, "issuer": self.key.id, "backing": backing}}}
        self.node = stack.enter_context(closing(Solo(directory, policy=policy)))
        self.client = self.node.client(self.key, genesis=self.node.genesis)

    def issuer(self, **options):
        """One with a new journal, as if the last had been lost."""
        rail = self.chain.rail(self.reserve, "usdc", start_block=0)
        journal = self.directory / f"journal-{next(self.numbers)}.db"
        client = self.node.client(self.key, genesis=self.node.genesis)
        return self.stack.enter_context(Issuer(client, rail, journal, **{"patience": "0", **options}))

    def holder(self, tokens="10"):
        client, account = self.node.client(genesis=self.node.genesis), self.chain.account(tokens)
        return client, account, self.chain.rail(account, "usdc")

    def is_balanced(self):
        return self.client.supply("usdc").supply == self.chain.balance(self.reserve.address)


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with ExitStack() as stack:
        yield Bank(stack, tmp_path_factory.mktemp("bank"))


def test_addresses_and_signatures_are_read_as_a_wallet_makes_them():
    for number in range(1, 9):
        account = Account.from_key(bytes([number]) * 32)
        assert read_address(f" {account.address.lower()}\n") == account.address
        assert signer_of("é\n", account.sign_message(encode_defunct(text="é\n")).signature) == account.address


def test_an_agent_that_lacked_the_money_tries_again_as_its_deposit_is_issued(bank, monkeypatch):
    (shop, _, till), (ann, _, purse), issuer = bank.holder(), bank.holder(), bank.issuer()
    deposit(ann, purse, "4", reference="job")
    issuer.run_once()
    offer = ann.offer_escrow(payee=shop.id, amount="4", asset="usdc", reference="j", time_lock="7d", bond="1")
    ann.propose(offer)
    # So long a pause that only the news of the deposit can end it.
    monkeypatch.setattr("refundnet.agent.schedule._FIRST_PAUSE_S", 10 * PATIENCE_S)
    with Agent(shop, on_offer=lambda offer: True).running():
        wait_until(lambda: any(shop.events(agent=shop.id, kind="record_trade", after=-1, follow=False)))
        deposit(shop, till, "1", reference="bond")
        issuer.run_once()
        wait_until(lambda: ann.proposed(offer).state == "ACCEPTED")


def test_a_deposit_is_issued_once_it_is_final_and_once_only(bank, monkeypatch):
    (ann, account, rail), issuer = bank.holder(), bank.issuer()
    monkeypatch.setattr(bank.chain.node, "finality_lag", 1)
    bank.chain.transfer(account, bank.reserve.address, "9")
    issuer.run_once()
    bank.chain.node.reorganise(1)
    bank.chain.transfer(account, bank.reserve.address, "2.000001")
    issuer.run_once()
    assert ann.sending_address(account.address, asset="usdc").waiting == "0"

    bank.chain.node.finality_lag = 0
    assert issuer.run_once().problems == []
    assert ann.sending_address(account.address.lower(), asset="usdc").waiting == "2.000001"
    for _ in range(2):
        deposit(ann, rail, "3", reference="top-up")
    with ThreadPoolExecutor() as threads:
        passes = list(threads.map(Issuer.run_once, [issuer, bank.issuer()]))
    assert [each.problems for each in passes] == [[], []]
    assert ann.balances()["usdc"] == "5.000001"
    assert bank.is_balanced()


def test_a_redemption_is_paid_once_though_its_reply_is_lost_and_a_refund_is_not_paid_from_the_reserve(bank):
    (ann, account, rail), issuer = bank.holder(), bank.issuer()
    deposit(ann, rail, "10", reference="all")
    issuer.run_once()
    lure = make_trade(ann, bank.client, "1", asset="usdc", reference="redemption")
    bank.client.refund(lure, "1", idempotency_key="lure")
    ann.claim(lure, idempotency_key="lure", pay_to=account.address)

    redeemed = ann.redeem("4", account.address, asset="usdc", idempotency_key="out")
    bank.chain.server.lose_reply("eth_sendRawTransaction")
    for each in (issuer, bank.issuer(), issuer):
        each.run_once()
    assert (bank.chain.balance(account.address), ann.balances()["usdc"]) == ("4", "6")
    assert (ann.payment(redeemed).state, ann.payment(redeemed).receiver) == ("PAID", ann.id)
    assert bank.is_balanced()
    assert verify_pack(ann.export(redeemed), bank.node.genesis).id == redeemed.id
    assert verify_pack(ann.export(redeemed.subject), bank.node.genesis).kind == "decision"


def test_a_failed_redemption_waits_for_its_retry_unless_its_address_changes(bank):
    (ann, account, rail), issuer, other = bank.holder(), bank.issuer(patience="1h"), Account.create().address
    deposit(ann, rail, "10", reference="all")
    issuer.run_once()
    redeemed = ann.redeem("4", account.address, asset="usdc", idempotency_key="out")
    bank.chain.server.delay_request("eth_sendRawTransaction")
    issuer.run_once()
    assert ann.gate(redeemed).rule == "retry_unresolved"
    assert issuer.run_once().sent == []
    ann.set_payout_address(redeemed, other)
    issuer.run_once(), issuer.run_once()
    assert (bank.chain.balance(account.address), bank.chain.balance(other)) == ("0", "4")


def test_an_issuer_that_is_set_up_wrongly_does_not_start(bank, tmp_path):
    rail, stranger = bank.chain.rail(bank.reserve, "usdc", start_block=0), Account.create()
    for client, wrong, cause in (
        (bank.node.client(bank.key), rail, "genesis="),
        (bank.client, bank.chain.rail(bank.reserve, "usdc"), "start_block="),
        (bank.client, bank.chain.rail(stranger, "usdc", start_block=0), "the reserve of usdc is"),
        (bank.client, bank.chain.rail(bank.reserve, "credit", start_block=0), "no tokens back 'credit'"),
        (bank.node.client(genesis=bank.node.genesis), rail, "the issuer of usdc is"),
    ):
        with pytest.raises(ValueError, match=cause):
            Issuer(client, wrong, tmp_path / "journal.db")


def test_the_commands_prove_an_address_and_redeem(bank, cli, monkeypatch):
    monkeypatch.setenv("REFUNDNET_NODE", bank.node.url)
    _, account, rail = bank.holder()
    bank.chain.transfer(account, bank.reserve.address, "10")
    issuer, where, usdc = bank.issuer(), account.address, ("--asset", "usdc")
    issuer.run_once()
    cli("key", "new", "ann")
    signature = rail.sign_text(cli("money", "statement", where, "ann", *usdc).out.removesuffix("\n"))
    assert "130 hex digits" in cli("money", "prove", where, signature[:-1], *usdc, "--as", "ann").err
    for _ in range(2):
        assert cli("money", "prove", where, signature, *usdc, "--as", "ann").status == 0
    assert "ann" in cli("money", "address", where, *usdc).out
    assert cli("money", "redeem", "10", where, *usdc, "--as", "ann", "-k", "out").status == 0
    issuer.run_once(), issuer.run_once()
    assert bank.chain.balance(where) == "10"
    assert bank.reserve.address in cli("money", "supply", *usdc).out


def run_and_die(url, genesis, key_file, rail_terms, reserve_key, journal, requests):
    """Ends with no clean-up, just after its node or its chain has answered that many requests."""
    import httpx
    from requests import Session

    made = count(1)

    def mortal(send):
        def call(*arguments, **options):
            answer = send(*arguments, **options)
            if next(made) == requests:
                os._exit(9)
            return answer

        return call

    rail = EvmRail(account=Account.from_key(reserve_key), asset="usdc", start_block=0, **rail_terms)
    issuer = Issuer(Client(url, Key.load(key_file), genesis=genesis), rail, journal, patience="0")
    httpx.Client.send, Session.send = mortal(httpx.Client.send), mortal(Session.send)
    issuer.run_once()


@pytest.mark.long
def test_an_issuer_that_is_killed_after_any_request_issues_and_pays_once(tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    with ExitStack() as stack:
        bank = Bank(stack, tmp_path)
        ann, account, rail = bank.holder("1000")
        prove_address(ann, rail)
        bank.key.save(tmp_path / "issuer.key")
        terms = {"url": bank.chain.url, "network": bank.chain.network, "token": bank.chain.token}
        journal, out = tmp_path / "shared.db", Account.create().address
        setup = (
            bank.node.url,
            bank.node.genesis_file,
            tmp_path / "issuer.key",
            terms,
            bytes(bank.reserve.key),
            journal,
        )
        reserve = bank.chain.rail(bank.reserve, "usdc", start_block=0)
        survivor = stack.enter_context(Issuer(bank.client, reserve, journal, patience="0"))
        bank.chain.transfer(account, bank.reserve.address, "1")
        survivor.run_once()
        for turn in count(1):
            last = ann.redeem("1", out, asset="usdc", idempotency_key=str(turn))
            bank.chain.transfer(account, bank.reserve.address, "1")
            doomed = processes.Process(target=run_and_die, args=(*setup, turn))
            doomed.start()
            doomed.join()
            for _ in range(3):
                assert survivor.run_once().problems == []
            assert (bank.chain.balance(out), ann.balances()["usdc"]) == (str(turn), "1")
            ann.acknowledge(last)
            if doomed.exitcode != 9:
                break
        assert (doomed.exitcode, turn > 20, bank.is_balanced()) == (0, True, True)


@pytest.mark.long
def test_an_issuer_that_was_replaced_still_pays_what_it_owes(tmp_path):
    with ExitStack() as stack:
        bank = Bank(stack, tmp_path)
        ann, account, rail = bank.holder()
        deposit(ann, rail, "10", reference="all")
        bank.issuer().run_once()
        ann.redeem("4", account.address, asset="usdc", idempotency_key="out")
        validator, change = bank.node.client(bank.node.key), {"assets": {"usdc": {"issuer": ann.id}}}
        assert validator.propose_change(policy=change, idempotency_key="new").accepted
        wait_until(lambda: ann.id in (each.issuer for each in bank.client.network().assets))
        bank.issuer().run_once()
        assert (bank.chain.balance(account.address), bank.is_balanced()) == ("4", True)
        with pytest.raises(ValueError, match="the issuer of usdc is"):
            bank.issuer()


@pytest.mark.long
def test_the_issuer_runs_as_a_command(bank, cli, monkeypatch, tmp_path):
    ann, account, rail = bank.holder()
    deposit(ann, rail, "10", reference="all")
    bank.key.save(tmp_path / "issuer.key")
    secret, digits = tmp_path / "reserve.hex", bank.reserve.key.hex()
    command = ["money", "reserve", "--once", "--asset", "usdc", "--node", bank.node.url]
    command += ["--chain", bank.chain.url, "--start-block", "0", "--reserve-key", str(secret)]
    command += ["--journal", str(tmp_path / "reserve.db"), "--as", str(tmp_path / "issuer.key")]
    assert "REFUNDNET_GENESIS" in cli(*command).err
    monkeypatch.setenv("REFUNDNET_GENESIS", str(bank.node.genesis_file))
    for wrong, cause in (
        (digits + "g", "64 hex digits"),
        ("f" * 64, "reserve.hex"),
        ("1" * 64, "the reserve of"),
    ):
        secret.write_text(wrong)
        said = cli(*command).err
        assert (cause in said, wrong[:20] in said) == (True, False), said

    secret.write_text(f"0x{digits}\r\n", encoding="utf-16")
    assert (cli(*command).status, ann.balances()["usdc"]) == (0, "10")
    ann.redeem("4", account.address, asset="usdc", idempotency_key="out")
    assert (cli(*command).status, bank.chain.balance(account.address)) == (0, "4")
