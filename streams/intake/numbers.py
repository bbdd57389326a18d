"""The numbers that a visit goes by, which may change while its content does not."""

from collections.abc import Iterator, Sequence

from schemas.limits import MAX_FORMER_IDS
from schemas.updates import Filing, Update
from streams.intake.history import Address
from streams.intake.visit import UpdatesOf


def patient_number_in(updates: Sequence[Update]) -> str | None:
    """A result that went under another must be sent again, though the prediction is the same."""
    return next((each.patient_number for each in reversed(updates) if each.patient_number), None)


def filing_of(addresses: Sequence[Address], by_record: Sequence[Sequence[Update]]) -> Filing | None:
    """That of the latest update. An earlier one may be of another patient with its number."""
    for address, updates in reversed(list(zip(addresses, by_record, strict=False))):
        for update in reversed(updates):
            if update.filing and update.patient_number:
                place = address.partition, address.offset
                return update.filing.model_copy(update={"patient_number_at": place})
            if update.filing:
                return update.filing
    return None


def first_ids_of(
    referral_id: str, updates: Sequence[Update], updates_of: UpdatesOf
) -> tuple[str, ...]:
    """Those under which it began, before any renumbering or merge."""
    seen = {referral_id}

    def beginnings(own_id: str, own: Sequence[Update]) -> Iterator[str]:
        for number, update in enumerate(own):
            formers = [each for each in update.former_ids if updates_of(each)]
            if number == 0 and not formers:
                yield own_id
            for former_id in formers:
                if former_id not in seen and len(seen) <= MAX_FORMER_IDS:
                    seen.add(former_id)
                    yield from beginnings(former_id, updates_of(former_id))

    return tuple(beginnings(referral_id, updates))
