import re

import pytest

from streams.registry.author import Author, own_login
from streams.registry.registry import Registry
from triagewatch.console.app import console_app
from triagewatch.console.pages import VIEWS
from triagewatch.console.snapshot import Snapshot

SECRET = "a secret of some length"
PROXY = {"Authorization": f"Bearer {SECRET}", "X-Forwarded-User": "the lead"}


class RegistryAlone:
    def __init__(self, registry):
        self.registry = registry

    def snapshot(self):
        snapshot = Snapshot(0)
        snapshot.read_registry(self.registry)
        return snapshot

    def follow_decision(self):
        pass


@pytest.fixture
def registry(tmp_path, model_folder):
    registry = Registry(tmp_path)
    registry.add(model_folder, Author("someone"))
    return registry


@pytest.fixture
def client(registry):
    return console_app(RegistryAlone(registry), SECRET).test_client()


def suspension(client, headers=None):
    page = client.get("/models", headers=headers).text
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="(\w*)"', page))
    return hidden | {"action": "suspend", "by": "a typed name", "reason": "unsafe"}


def test_nothing_is_shown_or_done_without_the_secret(client, registry):
    form = suspension(client, PROXY)
    for address in ("/", "/?token=", "/?token=é", "/incident-1", *(f"/{view}" for view in VIEWS)):
        response = client.get(address, headers=PROXY | {"Authorization": "Bearer wrong"})
        assert (response.status_code, registry.audit_log().live in response.text) == (401, False)
    assert client.post(f"/models?token={SECRET}", data=form).status_code == 401
    assert registry.audit_log().live


@pytest.mark.parametrize(
    ("change", "headers", "status"),
    [
        ({"form_token": ""}, {}, 403),
        ({}, {"Sec-Fetch-Site": "cross-site"}, 403),
        ({}, {"Sec-Fetch-Site": "same-site"}, 403),
        ({"reason": " "}, {}, 409),
        ({"by": ""}, {}, 409),
        ({"by": "\u200b\u3164"}, {}, 409),
        ({"steps_seen": "1"}, {}, 409),
        ({"action": "rollback"}, {}, 409),
        ({"reason": "x" * 200_000}, {}, 413),
    ],
)
def test_a_forged_stale_or_unsigned_decision_changes_nothing(
    client, registry, change, headers, status
):
    client.get("/", query_string={"token": SECRET})
    form = suspension(client)
    assert client.post("/models", data=form | change, headers=headers).status_code == status
    assert registry.audit_log().live
    assert client.post("/models", data=form, headers={"X-Forwarded-User": "x"}).status_code == 303
    assert (registry.audit_log().live, registry.audit_log().steps[-1].by) == (None, "a typed name")


def test_behind_a_proxy_the_signed_in_name_goes_in_the_audit_log(client, registry):
    form = suspension(client, PROXY)
    assert (
        client.post("/models", data=form, headers=PROXY | {"X-Forwarded-User": "x"}).status_code
        == 403
    )
    assert client.post("/models", data=form, headers=PROXY).status_code == 303
    step = registry.audit_log().steps[-1]
    assert (step.by, step.login, step.typed_name) == ("the lead", "the lead", "a typed name")


@pytest.mark.parametrize(
    ("approvers", "user", "status"),
    [
        (["The Lead"], "the lead", 303),
        (["a typed name"], "the lead", 403),
        ([], "the lead", 403),
        ([own_login()], "", 403),
        ([own_login()], None, 303),
        (["a typed name"], None, 403),
    ],
)
def test_only_an_approver_decides(registry, client, approvers, user, status):
    guarded = console_app(RegistryAlone(registry), SECRET, approvers).test_client()
    headers = {} if user is None else PROXY | {"X-Forwarded-User": user}
    for each in (client, guarded):
        each.get("/", query_string={"token": SECRET})
    assert ("<form" in guarded.get("/models", headers=headers).text) == (status == 303)
    form = suspension(client, headers)
    assert guarded.post("/models", data=form, headers=headers).status_code == status
    assert (registry.audit_log().live is None) == (status == 303)
