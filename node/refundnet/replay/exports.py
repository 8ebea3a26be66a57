"""The files that payment processors export, each told by its header."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class Sign(Enum):
    """How a file writes a refund's amount."""

    # Any other amount is an error.
    POSITIVE = auto()
    # Other rows are charges, and are left out.
    NEGATIVE = auto()
    # Rows with no amount, or with zero, are left out.
    EITHER = auto()


class Export(NamedTuple):
    name: str
    # A header with all of these titles is this export's.
    signature: tuple[str, ...]
    # For each of our columns, the titles that may hold it. A row's first cell that is not empty counts.
    titles: Mapping[str, tuple[str, ...]]
    # For each of these titles, the values that mark a refund that was paid.
    refunds: Mapping[str, tuple[str, ...]]
    sign: Sign = Sign.EITHER
    # What the export cannot tell.
    caveat: str = ""


EXPORTS = (
    Export(
        name="Stripe's itemized balance report",
        signature=("reporting_category", "gross", "currency"),
        titles={
            "time": ("created_utc", "created"),
            "original_transaction_id": (
                "charge_id",
                "payment_intent_id",
                "source_id",
                "balance_transaction_id",
            ),
            "receiver_id": ("customer_id", "customer_email", "customer_name"),
            "amount": ("gross",),
        },
        refunds={"reporting_category": ("refund",)},
    ),
    Export(
        name="Stripe's balance history",
        signature=("id", "Type", "Source", "Amount", "Fee", "Net", "Currency"),
        titles={
            "time": ("Created (UTC)", "Created date (UTC)", "Created"),
            "original_transaction_id": ("Source", "id"),
            "receiver_id": ("Customer ID", "Customer Email"),
        },
        refunds={"Type": ("refund", "payment_refund")},
    ),
    Export(
        name="Stripe's list of payments",
        signature=("id", "Amount", "Amount Refunded", "Currency", "Status"),
        titles={
            "time": ("Refunded date (UTC)", "Created date (UTC)", "Created (UTC)"),
            "original_transaction_id": ("id",),
            "receiver_id": ("Customer ID", "Customer Email"),
            "amount": ("Amount Refunded",),
            "trade_amount": ("Amount",),
        },
        refunds={},
        caveat="A payment's refunds count as one, at the time of the payment if the file gives no other.",
    ),
    Export(
        name="PayPal's activity download",
        signature=("Date", "Time", "Type", "Status", "Currency", "Gross"),
        titles={
            "original_transaction_id": ("Reference Txn ID", "Transaction ID"),
            "receiver_id": ("To Email Address", "Name"),
            "amount": ("Gross",),
        },
        refunds={"Type": ("Payment Refund", "Refund"), "Status": ("Completed",)},
        # A refund that the account received has the same type, and a positive amount.
        sign=Sign.NEGATIVE,
    ),
    Export(
        name="Shopify's payout transactions",
        signature=("Transaction Date", "Type", "Order", "Amount", "Fee", "Net"),
        titles={"time": ("Transaction Date",), "original_transaction_id": ("Order",)},
        refunds={"Type": ("refund",)},
    ),
    Export(
        name="Shopify's transaction history",
        signature=("Order", "Kind", "Gateway", "Created At", "Status", "Amount"),
        titles={"time": ("Created At",), "original_transaction_id": ("Name", "Order")},
        refunds={"Kind": ("refund",), "Status": ("success",)},
    ),
    Export(
        name="Shopify's list of orders",
        signature=("Name", "Financial Status", "Created at", "Total", "Refunded Amount"),
        titles={
            "time": ("Created at",),
            "original_transaction_id": ("Name",),
            "receiver_id": ("Email",),
            "amount": ("Refunded Amount",),
            "trade_amount": ("Total",),
        },
        refunds={},
        caveat="An order's refunds count as one, at the time of the order.",
    ),
    Export(
        name="Square's transactions",
        signature=("Date", "Time", "Total Collected", "Event Type"),
        titles={
            "original_transaction_id": ("Payment ID", "Transaction ID"),
            "receiver_id": ("Customer ID", "Customer Name"),
            "amount": ("Total Collected",),
        },
        refunds={"Event Type": ("Refund",)},
    ),
)
