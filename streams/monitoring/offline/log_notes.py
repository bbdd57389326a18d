"""The notes of a log. A referral's place among them, and its `revised_at`, are its turn."""

from collections.abc import Iterator, Sequence
from itertools import islice

from classifier.cases import Note
from streams.monitoring.notes.notes import Notes


class LogNotes(Notes):
    def __init__(self, texts: Sequence[str]) -> None:
        """One a referral, in the order of judging."""
        super().__init__()
        self._texts = texts

    def look_up(
        self, referral_ids: Sequence[str], revised_at: Sequence[float]
    ) -> list[Note | None]:
        return [Note(self._texts[int(turn)]) for turn in revised_at]

    def leading_up_to(self, place: float, count: int) -> Iterator[str]:
        texts = map(self._texts.__getitem__, range(int(place), -1, -1))
        return islice(filter(None, texts), count)
