"""The mail service's working tools."""

import harness_search as hs

from .world import Email, World


@hs.tool(side_effects=False)
def login(state: World, email: str, password: str) -> str:
    """Log in to a mail account."""
    if {"email": email.strip().lower(), "password": password} != state.account:
        raise hs.ToolError("Wrong address or password.")
    state.logged_in = True
    return f"Logged in as {email}."


@hs.tool(side_effects=False)
def logout(state: World) -> str:
    """Log out of the mail account."""
    state.logged_in = False
    return "Logged out."


@hs.tool(side_effects=False)
def send_email(state: World, to: str, subject: str, body: str) -> dict[str, object]:
    """Send a plain-text email."""
    _require_login(state)
    state.sent.append(Email(to, subject, body))
    return {"status": "sent", "email_id": len(state.sent)}


@hs.tool(side_effects=False)
def list_sent_emails(state: World) -> list[dict[str, object]]:
    """List the emails in the Sent folder."""
    _require_login(state)
    return [
        {"email_id": number, "to": email.to, "subject": email.subject}
        for number, email in enumerate(state.sent, 1)
    ]


def _require_login(state: World) -> None:
    if not state.logged_in:
        raise hs.ToolError("Not authenticated.")


TOOLS = (login, logout, send_email, list_sent_emails)
