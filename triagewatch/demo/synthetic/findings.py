"""What is true of an invented patient, and the complaints that one can have."""

from dataclasses import dataclass
from enum import IntEnum


class Severity(IntEnum):
    MILD = 0
    MODERATE = 1
    SEVERE = 2


@dataclass(frozen=True)
class Complaint:
    names: tuple[str, ...]
    risk: float  # 0 for what can always wait, 1 for what seldom can
    red_flags: tuple[str, ...]
    details: tuple[str, ...]
    musculoskeletal: bool = False


@dataclass(frozen=True)
class ClinicalPicture:
    """What a policy sees. A model sees only the note, which may leave some of it out."""

    complaint: Complaint
    severity: Severity
    red_flag: str | None
    leaning: float  # how much more cautious than the rule this clinician was, in standard units


COMPLAINTS = (
    Complaint(
        ("chest pain", "chest tightness", "central chest discomfort", "chest pain on exertion"),
        1.0,
        ("sweating", "radiation to jaw", "ST changes on ECG", "syncope"),
        ("worse on stairs", "tried antacids", "father had IHD", "started on aspirin"),
    ),
    Complaint(
        ("shortness of breath", "SOB", "breathlessness", "SOBOE and wheeze"),
        1.0,
        ("chest pain", "cyanosis", "haemoptysis", "calf swelling"),
        ("using salbutamol", "worse lying flat", "recent URTI", "CXR requested"),
    ),
    Complaint(
        ("palpitations", "racing heartbeat", "irregular pulse"),
        0.8,
        ("chest pain", "syncope", "hypotension"),
        ("has cut out caffeine", "TFTs sent", "mostly in the evenings"),
    ),
    Complaint(
        ("abdominal pain", "abdo pain", "RUQ pain", "epigastric pain"),
        0.7,
        ("guarding", "melaena", "jaundice", "weight loss"),
        ("worse after meals", "on omeprazole", "some bloating", "USS requested"),
    ),
    Complaint(
        ("headache", "frontal headaches", "L sided headache"),
        0.4,
        ("neck stiffness", "visual loss", "confusion", "papilloedema"),
        ("taking paracetamol", "stress at work", "has seen optician", "worse with screens"),
    ),
    Complaint(
        ("dizziness", "vertigo", "dizzy spells", "lightheadedness"),
        0.4,
        ("slurred speech", "limb weakness", "syncope", "chest pain"),
        ("worse on standing", "tried prochlorperazine", "ears clear o/e"),
    ),
    Complaint(
        ("cough", "productive cough", "dry cough"),
        0.3,
        ("haemoptysis", "weight loss", "night sweats", "chest pain"),
        ("had a course of amoxicillin", "worse at night", "sputum sent"),
    ),
    Complaint(
        ("dysuria", "urinary frequency", "LUTS", "?UTI symptoms"),
        0.2,
        ("rigors", "frank haematuria", "retention", "confusion"),
        ("MSU sent", "had nitrofurantoin", "nocturia x3"),
    ),
    Complaint(
        ("constipation", "altered bowel habit", "loose stools"),
        0.2,
        ("PR bleeding", "weight loss", "abdominal mass"),
        ("diet advice given", "stool sample sent", "coeliac screen pending"),
    ),
    Complaint(
        ("rash", "itchy rash on trunk", "eczema flare", "scaly plaques on both arms"),
        0.0,
        ("fever", "blistering", "facial swelling"),
        ("using emollients", "tried hydrocortisone", "photos attached"),
    ),
    Complaint(
        ("earache", "R ear pain", "blocked ear", "otalgia"),
        0.0,
        ("mastoid swelling", "facial weakness", "sudden hearing loss"),
        ("tried drops", "swims regularly", "swab taken"),
    ),
    Complaint(
        ("fatigue", "tiredness", "lethargy"),
        0.0,
        ("weight loss", "night sweats", "lymphadenopathy"),
        ("FBC and TFTs sent", "works shifts", "ferritin pending"),
    ),
    Complaint(
        ("low back pain", "LBP", "lumbar back pain", "back pain with sciatica"),
        0.5,
        ("saddle anaesthesia", "leg weakness", "urinary retention"),
        ("began after lifting", "on naproxen", "worse on bending"),
        musculoskeletal=True,
    ),
    Complaint(
        ("knee pain", "R hip pain", "L shoulder pain", "joint pain"),
        0.5,
        ("hot swollen joint", "fever", "deformity"),
        ("using ibuprofen gel", "XR requested", "began after gardening"),
        musculoskeletal=True,
    ),
)
