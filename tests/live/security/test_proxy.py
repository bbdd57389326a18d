"""The console behind a real nginx, set up as docs/console.md shows."""

import grp
import os
import re
import socket
from pathlib import Path

import pytest
from playwright.sync_api import expect

from streams.registry.registry import Registry
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.process import Process

SECRET = "a-secret-of-some-length"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
user root {group};  # only root heeds this, and a build's default group may not exist
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    server {{ listen {address}; {location} }}
}}
"""


@pytest.fixture
def address(site, nginx, model_folder):
    site.command("models", "add", model_folder)
    folder, port = site.folder / "nginx", free_port()
    folder.mkdir()
    (folder / "users").write_text("lead:{PLAIN}secret\nreader:{PLAIN}secret\n")
    page = (Path(__file__).parents[3] / "docs" / "console.md").read_text()
    with site.console(console_token=SECRET, approvers="Lead, deputy") as link:
        location = (
            re.search(r"```nginx(.*?)```", page, re.DOTALL)[1]
            .replace("SECRET", SECRET)
            .replace("/etc/nginx/triage-users", os.fspath(folder / "users"))
            .replace("http://127.0.0.1:8787/", link.partition("?")[0])
        )
        configuration = CONFIGURATION.format(
            group=grp.getgrgid(0).gr_name, address=f"{LOOPBACK}:{port}", location=location
        )
        (folder / "nginx.conf").write_text(configuration)
        proxy = Process(folder)
        command = [nginx, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
        proxy.start(list(map(os.fspath, command)), detached=False)

        def listens():
            assert proxy.is_running(), proxy.log()
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        try:
            site.wait_for(listens)
            yield f"http://{LOOPBACK}:{port}/triage/"
        finally:
            proxy.stop(gracefully=True)


def test_a_reader_reads_and_only_an_approver_decides(site, address, browser):
    def signed_in(user):
        credentials = {"username": user, "password": "secret"}
        claim = {"X-Forwarded-User": "lead", "X_Forwarded_User": "lead"}
        page = browser.new_page(http_credentials=credentials, extra_http_headers=claim)
        page.goto(address)
        page.get_by_role("link", name="Models", exact=True).click()
        return page

    registry, reader, lead = Registry(site.folder / "home"), signed_in("reader"), signed_in("lead")
    expect(reader.get_by_text("Only an approver may decide")).to_be_visible()
    assert reader.locator("form").count() == 0
    form = {each.get_attribute("name"): each.input_value() for each in lead.locator("input").all()}
    form |= {"action": "suspend", "reason": "unsafe", "by": "lead"}
    assert reader.request.post(f"{address}models", form=form).status == 403
    assert registry.audit_log().live

    lead.get_by_text("Suspend", exact=True).click()
    lead.get_by_label("Reason").fill("Until the review")
    lead.get_by_role("button", name="Suspend the model").click()
    expect(lead.get_by_role("status").last).to_contain_text("Recorded. Suspended model")
    assert lead.url.startswith(f"{address}models")
    step = registry.audit_log().steps[-1]
    assert (step.action, step.by, step.login) == ("suspended", "lead", "lead")
