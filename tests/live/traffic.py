"""Sends cases to a site, and knows what its services should make of them."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

from triagewatch.demo.synthetic import generate_referrals, usual_policy

OTHER_MODEL = "theirs"  # its drift starts no retraining


class Traffic:
    def __init__(self, site):
        self._site, self._labels, self._referrals = site, {}, []

    def send(self, count, repeats=1):
        """Referrals and their labels. `repeats` makes the notes that many times as long."""
        referrals = generate_referrals(count, seed=len(self._labels))
        texts = {r.referral_id: " ".join([r.text] * repeats) for r in referrals}
        self._site.send("referrals", [{"referral_id": id_, "text": x} for id_, x in texts.items()])
        self._label({referral.referral_id: usual_policy(referral) for referral in referrals})
        self._referrals += texts

    def send_outcomes(self, count, *, right):
        """Predictions of somebody else's model, and labels that all agree or all differ."""
        ids = [f"outcome-{len(self._labels) + number}" for number in range(count)]
        answer = {
            "model_version": OTHER_MODEL,
            "probabilities": {"1": 0.9, "2": 0.1},
            "predicted": "1",
        }
        self._site.send("predictions", [{"referral_id": id_, **answer} for id_ in ids])
        self._label(dict.fromkeys(ids, "1" if right else "2"))

    def send_drift(self):
        self.send_outcomes(200, right=True)
        self.send_outcomes(200, right=False)

    @property
    def unanswered(self):
        return self._labels.keys() - {p["referral_id"] for p in self._site.read("predictions")}

    @property
    def alarms(self):
        events = self._site.read("drift")
        return [e for e in events if (e["level"], e["model_version"]) == ("drift", OTHER_MODEL)]

    def assert_each_is_answered_and_judged_once(self):
        """And that no service that has run is left with any lag."""
        predictions = self._site.predictions(list(self._labels))
        assert all(prediction["predicted"] for prediction in predictions)
        answers = {
            (p["referral_id"], p.get("revised_at"), p["predicted"])
            for p in self._site.read("predictions")
        }
        assert len(answers) == len(predictions)  # what was sent again says the same
        errors = sum(p["predicted"] != self._labels[p["referral_id"]] for p in predictions)
        counts, sent = self._site.settled_counts(judged=len(self._labels)), len(self._labels)
        assert (counts["predictions"], counts["labels"], counts["judged"]) == (sent, sent, sent)
        assert (counts["errors"], counts["waiting"]) == (errors, 0)

    def assert_the_drift_has_one_id(self):
        ids = defaultdict(set)
        for alarm in self._site.wait_for(lambda: self.alarms):
            ids[alarm["kind"]].add((alarm["event_id"], alarm["incident_id"]))
        assert all(len(own) == 1 for own in ids.values()), ids

    def assert_each_is_archived_once(self, archive=None):
        self._site.wait_for(lambda: self._site.poll()["lag_by_service"]["retrain"] == 0)
        with closing(sqlite3.connect(archive or self._site.folder / "home/cases.sqlite")) as db:
            referrals = Counter(id_ for (id_,) in db.execute("SELECT referral_id FROM revisions"))
            labels = Counter(db.execute("SELECT referral_id, label FROM labels"))
        assert referrals == Counter(self._referrals)
        assert labels == Counter(self._labels.items())

    def _label(self, labels):
        self._site.send("labels", [{"referral_id": id_, "label": x} for id_, x in labels.items()])
        self._labels |= labels
