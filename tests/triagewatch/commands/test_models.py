from streams.registry.author import own_login


def test_a_model_is_added_listed_shown_and_suspended_without_kafka(triagewatch, model_folder):
    assert "is live" in triagewatch("models", "add", model_folder, "--by", "the engineer").out
    (listed,) = triagewatch("models", "list", "--json").json
    assert listed["status"] == "live"
    triagewatch("models", "suspend", "--reason", "[red]under review")
    shown = triagewatch("models", "show", listed["model_version"]).out
    assert all(fact in shown for fact in ("suspended", "the engineer", "[red]under review"))


def test_an_unknown_version_is_bad_input(triagewatch):
    status, _, err = triagewatch("models", "approve", "../abc")
    assert status == 2
    assert "not in the registry" in err


def test_a_script_must_confirm_a_model_with_no_evidence(
    triagewatch, model_folder, another_model, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "someone else")
    triagewatch("models", "add", model_folder)
    assert "no evidence" in triagewatch("models", "add", another_model()).out
    version = triagewatch("models", "list", "--json").json[1]["model_version"]
    status, _, err = triagewatch("models", "approve", version)
    assert (status, "no evidence" in err, "--yes" in err) == (2, True, True)
    assert "is live" in triagewatch("models", "approve", version, "--yes", "--by", "a\u202eb").out
    assert (
        f"a[U+202E]b (typed under the login {own_login()})"
        in triagewatch("models", "show", version).out
    )
