"""What the customers of an invented shop write, and what the tools of its support agent do."""

import re

import numpy as np

_ORDER, _INVOICE, _TICKET, _BOOKING = "order #{n}", "invoice INV-{n}", "ticket T-{n}", "booking B{n}"
# For each skill its description, and then requests that need it.
_SKILLS = {
    "get_order": (
        "Show the status and contents of a customer's order.",
        f"Has my {_ORDER} been packed yet?",
        f"Can you remind me what was in {_ORDER}?",
        f"I placed {_ORDER} on Monday and have heard nothing since.",
        f"Please look up {_ORDER}. Did the payment go through?",
    ),
    "create_order": (
        "Place a new order for a customer.",
        "I'd like two of item {n}, please.",
        "Send me the desk lamp, article {n}.",
    ),
    "update_order": (
        "Change the items or the address of a customer's order.",
        f"Please send {_ORDER} to my office instead.",
        f"Can you add a second chair to {_ORDER}?",
    ),
    "cancel_order": (
        "Cancel a customer's order that has not shipped.",
        f"I no longer want {_ORDER}.",
        f"I placed {_ORDER} by mistake. Please stop it.",
    ),
    "get_invoice": (
        "Fetch an invoice that we sent to a customer.",
        f"Could I have a copy of {_INVOICE}?",
        f"When is {_INVOICE} due?",
    ),
    "create_invoice": (
        "Issue an invoice to a customer.",
        f"I need an invoice for {_ORDER}, for my accountant.",
        f"Please bill my company for {_ORDER}.",
    ),
    "update_invoice": (
        "Correct the details on a customer's invoice.",
        f"Our VAT number is missing from {_INVOICE}.",
        f"You misspelt my name on {_INVOICE}.",
    ),
    "cancel_invoice": (
        "Cancel an invoice that we sent to a customer, and credit them.",
        f"You billed me twice. Please cancel {_INVOICE}.",
        f"I returned everything, so {_INVOICE} should be void.",
        f"You sent me {_INVOICE}, but I never bought anything.",
        f"Please withdraw {_INVOICE}. Your colleague said that the repair was free.",
    ),
    "get_ticket": (
        "Show the state of a support ticket.",
        f"Is there any news on {_TICKET}?",
        f"Who is handling {_TICKET}?",
    ),
    "create_ticket": (
        "Open a support ticket about a problem.",
        "My heater shows error {n} and will not start.",
        "The shelf, article {n}, came with no screws.",
    ),
    "update_ticket": (
        "Add information to a support ticket.",
        f"For {_TICKET}: it only happens in the morning.",
        f"Please add my new phone number to {_TICKET}.",
    ),
    "cancel_ticket": (
        "Close a support ticket that is no longer needed.",
        f"Never mind {_TICKET}, it works now.",
        f"You can close {_TICKET}.",
    ),
    "get_booking": (
        "Show a booked visit from a technician.",
        f"What time is the technician coming for {_BOOKING}?",
        f"Is {_BOOKING} confirmed?",
    ),
    "create_booking": (
        "Book a visit from a technician.",
        f"Can someone come and install {_ORDER}?",
        "I need a technician for my boiler, serial number {n}.",
    ),
    "update_booking": (
        "Move a booked visit to another time.",
        f"Can we move {_BOOKING} to Friday?",
        f"The afternoon would suit me better for {_BOOKING}.",
    ),
    "cancel_booking": (
        "Cancel a booked visit.",
        f"I fixed it myself, so please drop {_BOOKING}.",
        f"I do not need the visit any more: {_BOOKING}.",
    ),
}
SKILLS = list(_SKILLS)
SYSTEM_PROMPT = "You are the support agent of a furniture shop. You talk to its customers."
DESCRIPTIONS = {name: texts[0] for name, texts in _SKILLS.items()} | {
    "lookup_order": "Look up a purchase order that the shop placed with a supplier.",
    "void_invoice": "Void an invoice that a supplier sent to the shop.",
}
_SKILL_OF = {text: name for name, texts in _SKILLS.items() for text in texts[1:]}


def request_for(skill: str, rng: np.random.Generator) -> str:
    texts = _SKILLS[skill][1:]
    return texts[rng.integers(len(texts))].format(n=rng.integers(10_000, 100_000))


def skill_needed(request: str) -> str:
    """The simulation's own truth."""
    return _SKILL_OF[re.sub(r"\d+", "{n}", request)]
