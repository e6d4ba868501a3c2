"""The alert rules, against a real SMTP server."""

import json
from datetime import timedelta

import pytest
import trustme

from envelope_engine.engine.local import alerts
from support.choosy_smtp import ChoosySmtp
from support.mailpit import Mailpit
from support.pipelines import check, metric, pipeline, read, run, sql, target

LIST = ["a@example.com", "b@example.com"]


def alerting(value, checks=None, day=None, **spec):
    """Runs a pipeline whose check `low` fails above 1, and `lower` above 5. With no value, the run fails."""
    checks = checks or [
        check("low", "LESS_THAN", "m", 2),
        check("lower", "LESS_THAN", "m", 6),
        check("unwatched", "EQUAL_TO", "m", 0),
    ]
    step = read("absent.csv") if value is None else sql(f"SELECT {value} AS n")
    watch = {
        "type": "SYSTEM",
        "checkList": [each["id"] for each in checks[:2]],
        "mailingList": LIST,
        "config": {"path": "dq"},
    }
    return run(
        pipeline({"a": step}, quality={"metrics": [metric("m", "MAX_NUMBER", "a", "n")], "checks": checks}),
        target(**watch | spec),
        day=day,
    )


def subjects(server):
    return [mail["Subject"].removeprefix("[Envelope] test: ") for mail in server.messages()]


@pytest.fixture
def smtp(mailpit, monkeypatch):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    return mailpit


def test_mail_goes_out_when_what_fails_changes_and_once_on_recovery(smtp):
    for value in (1, 2, 3, 9, 9, None, None, 1, 1):
        alerting(value)
    assert subjects(smtp) == [
        "1 of 2 checks failed: low",
        "2 of 2 checks failed: low, lower",
        "the run failed",
        "recovered; all 2 checks passed",
    ]
    assert "there is no file at absent.csv" in smtp.messages()[2].get_body(["plain"]).get_content()


def test_a_target_that_watches_only_runs_counts_no_checks(smtp):
    for value in (None, 1):
        alerting(value, checkList=[])
    assert subjects(smtp) == ["the run failed", "recovered"]


@pytest.mark.parametrize("watched", [[], ["low"]])
def test_a_target_hears_of_a_run_that_another_check_blocks(smtp, watched):
    checks = [check("low", "LESS_THAN", "m", 9), check("gate", "EQUAL_TO", "m", 1) | {"blocking": True}]
    for value in (2, 3, 1):
        alerting(value, checks, checkList=watched)
    assert [subject.partition(";")[0] for subject in subjects(smtp)] == ["the run was blocked", "recovered"]
    assert "gate" in smtp.messages()[0].get_body(["plain"]).get_content()


def test_the_same_failure_is_repeated_after_the_interval(smtp, monkeypatch):
    start, sent = alerts.now(), []
    for minutes in (0, 89, 91):
        monkeypatch.setattr(alerts, "now", lambda minutes=minutes: start + timedelta(minutes=minutes))
        alerting(2, repeatInterval="1h30m")
        sent.append(len(smtp.messages()))
    assert sent == [1, 1, 2]
    assert subjects(smtp) == ["1 of 2 checks failed: low", "still failing; 1 of 2 checks failed: low"]


def test_a_mail_says_what_failed_and_where_the_results_are_and_text_stays_text(smtp):
    hostile = "=?utf-8?q?=0D=0A?=\r\nBcc: thief@example.com"
    report = alerting(3, [check(hostile, "LESS_THAN", "m", 2, description="<script>alert(1)</script>")])
    [mail] = smtp.messages()
    assert (mail["To"], mail["Bcc"]) == (", ".join(LIST), None)
    text, html = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
    assert all(
        fact in body for body in (text, html) for fact in ("m is 3, not less than 2", report["targets"]["watch"])
    )
    assert ("<script>" in html, "&lt;script&gt;" in html) == (False, True)
    assert [part.get_filename() for part in mail.iter_attachments()] == ["watch.csv"]


def test_an_alert_that_could_not_be_sent_goes_out_with_the_next_run(tmp_path, monkeypatch):
    late = Mailpit(tmp_path)
    assert (
        "no mail was sent to a@example.com, b@example.com: ENVELOPE_SMTP_URL is not set" in alerting(2)["warnings"][0]
    )
    monkeypatch.setenv("ENVELOPE_SMTP_URL", late.url)
    assert "did not take the mail" in alerting(2)["warnings"][0]
    with late:
        alerting(2)
        assert len(late.messages()) == 1


def test_refused_recipients_do_not_block_the_rest(tmp_path, monkeypatch):
    with Mailpit(tmp_path, "--smtp-allowed-recipients=^b@") as server:
        monkeypatch.setenv("ENVELOPE_SMTP_URL", server.url)
        monkeypatch.setenv("ENVELOPE_SMTP_ALLOWED_DOMAINS", "Example.com")
        warnings = alerting(2, mailingList=[*LIST, "b@outside.example.com"])["warnings"]
        assert [warning.split()[5] for warning in warnings] == ["b@outside.example.com", "a@example.com"]
        assert "outside" not in server.messages()[0].as_string()
        [warning] = alerting(9, mailingList=LIST[:1])["warnings"]
        assert warning.startswith("target 'watch': the mail to a@example.com was refused: the SMTP server")


@pytest.mark.parametrize(("scheme", "demand"), [("smtp", "--smtp-require-starttls"), ("smtps", "--smtp-require-tls")])
def test_tls_is_verified_and_credentials_are_used_but_never_shown(scheme, demand, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    (tmp_path / "users").write_text("bot:p@ss-word")
    options = [f"--smtp-tls-{part}={tmp_path / 'server.pem'}" for part in ("cert", "key")]
    with Mailpit(tmp_path, *options, demand, f"--smtp-auth-file={tmp_path / 'users'}") as server:
        monkeypatch.setenv("ENVELOPE_SMTP_URL", f"{scheme}://bot:p%40ss-word@127.0.0.1:{server.smtp_port}")
        report = alerting(2)
        assert "CERTIFICATE_VERIFY_FAILED" in report["warnings"][0]
        assert "ss-word" not in json.dumps(report)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (alerting(2)["warnings"], len(server.messages())) == ([], 1)


@pytest.mark.parametrize("style", ["json", "slack", "teams"])
def test_webhooks(style, webhook, monkeypatch):
    monkeypatch.setenv("ENVELOPE_WEBHOOK_TEAM_CHAT", webhook.url)
    spec = {"mailingList": [], "webhook": {"name": "team-chat", "format": style}}
    checks = [check("<!channel>", "LESS_THAN", "m", 2)]
    for webhook.status in (429, 500):
        warning = f"target 'watch': the webhook 'team-chat' did not take the alert: status {webhook.status}"
        assert alerting(3, checks, **spec)["warnings"] == [warning]
    webhook.status = 200
    alerting(3, checks, **spec)
    [body] = webhook.received
    if style == "json":
        assert (body["reason"], body["failedChecks"]) == ("failing", {"<!channel>": "m is 3, not less than 2"})
    elif style == "slack":
        assert "- &lt;!channel&gt;: m is 3, not less than 2" in body["text"]
    else:
        assert (
            body["attachments"][0]["content"]["body"][1]["inlines"][0]["text"]
            == "- <!channel>: m is 3, not less than 2"
        )


@pytest.mark.parametrize("status", [302, 410])
def test_a_webhook_that_refuses_for_good_is_told_once_and_repeats_no_mail(smtp, webhook, monkeypatch, status):
    monkeypatch.setenv("ENVELOPE_WEBHOOK_CHAT", webhook.url)
    webhook.status = status
    warnings = [alerting(2, webhook={"name": "chat"})["warnings"] for _ in range(2)]
    assert (len(warnings[0]), warnings[1], len(smtp.messages())) == (1, [], 1)


def test_only_a_recipient_that_was_put_off_is_tried_again(monkeypatch):
    with ChoosySmtp() as server:
        monkeypatch.setenv("ENVELOPE_SMTP_URL", server.url)
        server.answers["b@example.com"] = "451 later"
        assert "no mail was sent to b@example.com" in alerting(2)["warnings"][0]
        server.answers.clear()
        assert [alerting(2)["warnings"] for _ in range(2)] == [[], []]
        assert [recipients for recipients, _ in server.received] == [["a@example.com"], ["b@example.com"]]


def test_an_earlier_dates_success_is_no_recovery(smtp):
    for value, day in [(2, "2026-03-04"), (2, "2026-03-05"), (1, "2026-03-02"), (1, "2026-03-04")]:
        alerting(value, day=day)
    assert len(smtp.messages()) == 1
    alerting(1, day="2026-03-05")
    assert "for 2026-03-05: it succeeded" in smtp.messages()[1].get_body(["plain"]).get_content()


def test_smtp_logs_in_with_an_oauth_2_token_that_it_keeps(webhook, monkeypatch):
    with ChoosySmtp(token="t0ken-for-smtp") as server:
        client = {"TOKEN_URL": webhook.url, "CLIENT_ID": f"app-{server.url}", "CLIENT_SECRET": "s3cret&more"}
        for name, value in client.items():
            monkeypatch.setenv(f"ENVELOPE_SMTP_OAUTH_{name}", value)
        monkeypatch.setenv("ENVELOPE_SMTP_URL", server.url.replace("//", "//bot%40example.com@"))
        webhook.answer = {"access_token": "revoked", "expires_in": 3599}
        assert "535" in alerting(2)["warnings"][0]
        webhook.answer = {"access_token": "t0ken-for-smtp", "expires_in": 3599}
        assert [alerting(value)["warnings"] for value in (2, 9)] == [[], []]
    assert [mail["From"] for _, mail in server.received] == ["bot@example.com"] * 2
    assert [form["client_secret"] for form in webhook.received] == ["s3cret&more"] * 2
