"""The ACK that answers an HL7 v2 message: ours to a sender, and a receiver's to us."""

import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from schemas.ehr.hl7.errors import Condition, Hl7Error
from schemas.ehr.hl7.message import Hl7Message, escaped
from schemas.ehr.mapping import Place

UNREADABLE = Hl7Message(rb"MSH|^~\&|||||||||P|2.5")  # answered in place of one that is
MAX_MSA_TEXT = 80


class Reply(NamedTuple):
    """A receiver's answer to one of our results."""

    code: str  # MSA-1
    control_id: str
    condition: int | None

    def answers(self, control_id: str) -> bool:
        """A receiver that could not parse a message cannot name it either."""
        return self.control_id == control_id or not (self.control_id or self.is_accepted)

    @property
    def is_accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def is_final(self) -> bool:
        """AR and CE are also how a receiver says that it is down, unless they blame the message."""
        is_about_it = (
            self.condition is not None and self.condition < Condition.APPLICATION_RECORD_LOCKED
        )
        return self.is_accepted or self.code in ("AE", "CR") or is_about_it

    def __str__(self) -> str:
        code = self.code if self.code in ("AE", "AR", "CE", "CR") else "an unknown code"
        return f"{code}, error {self.condition}" if self.condition else code


def acknowledgement(message: Hl7Message, fault: Hl7Error | None = None) -> bytes:
    """AA: it is stored, or of no use to us. AE: its content is wrong. AR: send it again."""
    header, (field, part, _, _, subpart) = message.header, message.delimiters[:5]
    wants_commit_only = header.value(15) not in ("", "NE") and header.value(16) == "NE"
    # A commit is rejected only for its header, where an application's failure is a rejection too.
    is_outage = fault is not None and fault.condition == Condition.APPLICATION_INTERNAL_ERROR
    outcome = "A" if fault is None else "R" if is_outage and not wants_commit_only else "E"
    lines = [
        [
            "MSH" + "".join(message.delimiters),
            *map(header.raw, (5, 6, 3, 4)),
            datetime.now(UTC).strftime("%Y%m%d%H%M%S%z"),
            "",
            part.join(["ACK", escaped(header.value(9, 2), message.delimiters), "ACK"]),
            secrets.token_hex(10),
            header.raw(11) or "P",
            header.raw(12) or "2.5",
        ],
        ["MSA", ("C" if wants_commit_only else "A") + outcome, header.raw(10)],
    ]
    if fault:
        reason = escaped(str(fault), message.delimiters)
        place = [fault.place.segment, "1", str(fault.place.field)] if fault.place else ["", "", ""]
        name = fault.condition.name.replace("_", " ").capitalize()
        code = [str(fault.condition.value), name, "HL70357"]
        lines[-1].append(escaped(str(fault)[:MAX_MSA_TEXT], message.delimiters))
        # ERR-1 is for versions up to 2.4, and the rest for later ones.
        old_style = part.join([*place, subpart.join(code)])
        new_style = [part.join(place).rstrip(part), part.join(code), "E", "", "", "", reason]
        lines.append(["ERR", old_style, *new_style])
    return "".join(field.join(line) + "\r" for line in lines).encode()


def reply_in(content: bytes) -> Reply:
    """Its text is left, as it may name the patient."""
    message = Hl7Message(content)
    # ERR-1 is for versions up to 2.4.
    condition = message.value(Place("ERR", 3)) or message.value(Place("ERR", 1, 4))
    is_listed = condition.isascii() and condition.isdigit() and len(condition) == 3
    code, control_id = (message.value(Place("MSA", field)) for field in (1, 2))
    return Reply(code.upper(), control_id, int(condition) if is_listed else None)
