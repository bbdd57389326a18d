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
