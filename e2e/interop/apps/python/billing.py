"""A FastAPI app that begins with its housekeeping, as most do."""

import os

from fastapi import FastAPI

app = FastAPI(
    title="Billing",
    description="Invoices and refunds for the shop.",
    version="2.1.0",
    root_path=os.environ.get("BILLING_ROOT_PATH", ""),
)


@app.get("/health", tags=["ops"])
def health_check_endpoint() -> dict[str, bool]:
    return {"ok": True}


@app.post("/token", tags=["auth"])
def login_for_access_token() -> dict[str, str]:
    return {"access_token": "none"}


@app.get("/users/me", tags=["auth"])
def read_users_me() -> dict[str, str]:
    return {"name": "Ada"}


@app.get("/invoices", tags=["invoices"])
def read_invoices() -> list[int]:
    """List the unpaid invoices of a customer."""
    return [7]


@app.post("/invoices", tags=["invoices"])
def create_invoice() -> int:
    """Send a new invoice to a customer."""
    return 8


@app.post("/invoices/{number}/refund", tags=["refunds"])
def create_refund_for_invoice(number: int) -> int:
    """Refund a payment in full or in part.

    The money goes back to the card that paid.
    """
    return number
