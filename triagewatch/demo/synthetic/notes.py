"""Writes findings up as a busy referrer would."""

from random import Random

from triagewatch.demo.synthetic.findings import ClinicalPicture, Severity

MIN_WORDS = 15
TYPO_SHARE = 0.12
CAPITALS_SHARE = 0.05
AGE_STATED_SHARE = 0.9

_PATIENTS = ("{age}{s}", "{age} yo {sex}", "{age} y/o {s}", "{age} year old {sex}", "Pt aged {age}")
_OPENINGS = (
    "{patient} with {complaint} for {duration}",
    "{patient}, c/o {complaint} x {duration}",
    "{patient} presents with {complaint}, onset {duration} ago",
    "Please see: {patient}, {complaint} for {duration}",
    "{patient}. PC: {complaint}, {duration}",
    "Seen today, {patient}, reports {complaint} over the last {duration}",
)
_DURATIONS = ("2 days", "3/7", "5 days", "a week", "10 days", "2/52", "3 wks", "a month", "2/12")
_ADJECTIVES = {
    Severity.MILD: ("mild", "slight", "occasional", "minor"),
    Severity.MODERATE: ("moderate", "persistent", "troublesome", "ongoing"),
    Severity.SEVERE: ("severe", "very severe", "intense", "rapidly worsening"),
}
_IMPACTS = {
    Severity.MILD: ("Still working", "Looks well", "Improving slowly", "Managing usual activities"),
    Severity.MODERATE: ("Not settling", "Affecting sleep", "Off work", "Limits some activities"),
    Severity.SEVERE: ("Looks unwell", "Unable to cope at home", "Very distressed", "Deteriorating"),
}
_PRESENT = ("Now has {}", "Also {}", "New {} since yesterday", "Concerned about {}", "Today {}")
_ABSENT = ("No {}", "No {}", "Denies {}", "Nil {}", "No hx of {}")
_HISTORIES = ("PMH {}", "PMHx: {}", "Background of {}", "Known {}", "Hx {}")
_CONDITIONS = ("HTN", "T2DM", "asthma", "hypothyroidism", "GORD", "anxiety", "CKD 3", "obesity")
_ASIDES = (
    "NKDA",
    "Lives alone",
    "Attended with partner",
    "Ex-smoker",
    "Needs hospital transport",
    "Meds list attached",
    "Interpreter needed",
    "Safety net advice given",
)
_CLOSINGS = (
    "Grateful for your opinion",
    "Please assess",
    "Many thanks",
    "For r/v please",
    "Pls advise on further mx",
)


def write_note(findings: ClinicalPicture, age: int, sex: str, random: Random) -> str:
    complaint = findings.complaint
    name = random.choice(complaint.names)
    # Referrers give severity as a word, as its effect on the patient, or mostly as both.
    style = random.choice(("word", "effect", *["both"] * 6))
    if style != "effect":
        name = f"{random.choice(_ADJECTIVES[findings.severity])} {name}"
    patient = random.choice(_PATIENTS) if random.random() < AGE_STATED_SHARE else "Patient"
    opening = random.choice(_OPENINGS).format(
        patient=patient.format(age=age, sex=sex, s=sex[0].upper()),
        complaint=name,
        duration=random.choice(_DURATIONS),
    )

    clinical = _red_flags(findings, random)
    if style != "word":
        clinical.append(random.choice(_IMPACTS[findings.severity]))
    if random.random() < 0.6:
        clinical.append(random.choice(complaint.details))
    random.shuffle(clinical)

    sentences = [opening, *clinical]
    if random.random() < age / 100:
        conditions = random.sample(_CONDITIONS, random.randint(1, 2))
        sentences.append(random.choice(_HISTORIES).format(", ".join(conditions)))
    closing = [random.choice(_CLOSINGS)] if random.random() < 0.5 else []
    asides = random.sample(_ASIDES, len(_ASIDES))
    while len(" ".join(sentences + closing).split()) < MIN_WORDS:
        sentences.append(asides.pop())
    note = " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences + closing)
    return _as_typed(note, random)


def _red_flags(findings: ClinicalPicture, random: Random) -> list[str]:
    """The flag that is there, and some that were asked about and are not."""
    sentences = [random.choice(_PRESENT).format(findings.red_flag)] if findings.red_flag else []
    others = [flag for flag in findings.complaint.red_flags if flag != findings.red_flag]
    if absent := random.sample(others, random.choice((0, 1, 1, 2))):
        sentences.append(random.choice(_ABSENT).format(" or ".join(absent)))
    return sentences


def _as_typed(note: str, random: Random) -> str:
    words = note.split()
    long_words = [place for place, word in enumerate(words) if len(word) > 5 and word.isalpha()]
    if long_words and random.random() < TYPO_SHARE:
        place = random.choice(long_words)
        word = words[place]
        at = random.randrange(1, len(word) - 1)
        words[place] = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    note = " ".join(words)
    return note.upper() if random.random() < CAPITALS_SHARE else note
