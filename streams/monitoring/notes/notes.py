"""The monitor's way to the notes. It knows a term only by a keyed hash."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b

from classifier.cases import Note
from schemas.terms import term_of, words_in

WORDS_CACHED = 2**17

Terms = tuple[int, ...]


class Notes:
    """This one has none. `key_of` hashes a word's term."""

    def __init__(self, secret: bytes = b"") -> None:
        self.key_of = keys_under(secret)

    def look_up(
        self, referral_ids: Sequence[str], revised_at: Sequence[float]
    ) -> list[Note | None]:
        """Each as it stood then. A later amendment could give the label away."""
        return [None] * len(referral_ids)

    def leading_up_to(self, place: float, count: int) -> Iterator[str]:
        """The texts of that many different referrals at most, newest first. See `Moment`."""
        return iter(())

    def terms_in(self, text: str) -> Terms:
        return tuple(set(map(self.key_of, words_in(text))))

    def terms_of(self, notes: Sequence[Note | None]) -> list[Terms]:
        return [self.terms_in(note.text) if note else () for note in notes]


@lru_cache(4)
def keys_under(secret: bytes) -> Callable[[str], int]:
    @lru_cache(WORDS_CACHED)
    def key_of(word: str) -> int:
        digest = blake2b(term_of(word).encode(), digest_size=8, key=secret).digest()
        return int.from_bytes(digest) >> 1

    return key_of
