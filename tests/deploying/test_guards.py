"""Rate limits, the content policy, downloads and logs."""

import io
import json
import logging
import uuid
from types import SimpleNamespace

import pytest

from portal import encryption, logs, rates
from portal.downloads import attachment
from portal.services import accounts


@pytest.fixture
def clock(monkeypatch):
    """Stands still, in a minute that no other test has counted in."""
    clock = SimpleNamespace(now=uuid.uuid4().int % 10**7 * 60 + 20)
    monkeypatch.setattr(rates, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_a_user_over_the_limit_is_told_to_wait_and_nobody_else_is(client, member, viewer, clock, monkeypatch):
    monkeypatch.setenv("SKERRY_MAX_API_REQUESTS", "2")

    def ask(user):
        token = accounts.create_token(actor=user, name="new")[1]
        return client.get("/api/v1/teams/", headers={"Authorization": f"Bearer {token}"})

    *allowed, refused = (ask(member) for _ in range(3))

    assert [response.status_code for response in (*allowed, refused, ask(viewer))] == [200, 200, 429, 200]
    assert (refused["Retry-After"], refused.json()["error_type"]) == ("40", "SYSTEM_NETWORK")
    assert "SKERRY_MAX_API_REQUESTS" in refused.json()["msg"]
    clock.now += 40
    assert ask(member).status_code == 200


def test_one_address_cannot_try_many_accounts_whatever_it_claims_to_be(client, db, clock, monkeypatch):
    monkeypatch.setenv("SKERRY_MAX_SIGN_INS", "2")

    def attempt(number, address="192.0.2.1"):
        origin = {"REMOTE_ADDR": address, "HTTP_X_FORWARDED_FOR": f"198.51.100.{number}"}
        return client.post("/login/", {"username": f"user{number}", "password": "guess"}, **origin)

    assert [attempt(number).status_code for number in range(3)] == [200, 200, 429]
    assert "Try again in 40 s" in attempt(3).text
    assert attempt(4, "192.0.2.2").status_code == 200


def test_behind_a_proxy_a_lock_out_holds_only_for_the_address_that_guessed(client, member, settings, clock):
    settings.REST_FRAMEWORK = settings.REST_FRAMEWORK | {"NUM_PROXIES": 1}
    settings.AXES_FAILURE_LIMIT = 2
    member.set_password("right")
    member.save()

    def attempt(password, address):
        fields = {"username": "member", "password": password}
        return client.post("/login/", fields, headers={"X-Forwarded-For": address})

    for _ in range(2):
        attempt("wrong", "192.0.2.1")

    assert "Too many wrong passwords" in attempt("right", "192.0.2.9, 192.0.2.1").text
    assert attempt("right", "192.0.2.2").status_code == 302


@pytest.mark.parametrize("path", ["/login/", "/nowhere/", "/static/portal/icon.svg", "/api/v1/"])
def test_every_response_allows_scripts_from_the_portal_alone(client, db, path):
    directives = client.get(path)["Content-Security-Policy"].split("; ")

    assert {"script-src 'self' 'unsafe-eval'", "default-src 'self'", "base-uri 'none'"} <= set(directives)


def test_a_download_is_saved_and_could_not_run_even_if_it_were_shown():
    response = attachment(io.BytesIO(b"<script>alert(1)</script>"), "report.html")

    assert response["Content-Disposition"].startswith("attachment")
    assert response["Content-Type"] == "application/octet-stream"
    assert "sandbox" in response["Content-Security-Policy"]


def test_a_browser_runs_no_injected_script_and_still_draws_the_api_reference(browser, portal):
    with browser.new_context(base_url=portal.url) as context:
        page = context.new_page()
        page.goto("/api/v1/")
        # It draws only the endpoints that are in view.
        page.locator(".opblock-summary-path").first.wait_for(timeout=60_000)
        page.evaluate("""() => {
            const script = document.createElement("script");
            script.textContent = "window.ran = true";
            document.body.append(script);
        }""")

        assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("formatter", [logs.Plain(), logs.Json()])
def test_no_secret_reaches_a_log_line_or_its_traceback(formatter, member, settings):
    stored = 'a "stored" \\ key'
    encryption.decrypt(encryption.encrypt(stored), what="The key")
    token, link = accounts.create_token(actor=member, name="x")[1], accounts.sign_in_path(member)
    hidden = [settings.SECRET_KEY, settings.ENCRYPTION_KEY, stored, token]
    quoted = f"{link} redis://:hunter2@host Bearer hunter2 /oidc/callback/?code=hunter2 sk-hunter2{'0' * 9}"
    failure = ValueError(" ".join([*hidden, quoted, "is wrong"]))
    fields = {"msg": "Failed: %s", "args": (failure,), "exc_info": (ValueError, failure, None)}

    line = formatter.format(logging.makeLogRecord(fields | {"data": {"key": stored}}))

    assert line.count("is wrong") == 2
    assert [it for it in (*hidden, "stored", "hunter2", link.split("/")[3]) if it in line] == []
    if isinstance(formatter, logs.Json):
        assert json.loads(line)["traceback"].startswith("ValueError")
