"""The constraints of the EAF 3.0 schema on the elements that fewhours adds, removes or moves."""

import re
from xml.etree import ElementTree

_ANNOTATION_CHILDREN = "ANNOTATION_VALUE "
CHILD_PATTERNS = {
    "ANNOTATION_DOCUMENT": "(LICENSE )*HEADER TIME_ORDER (TIER )*(LINGUISTIC_TYPE )*(LOCALE )*(LANGUAGE )*"
    "(CONSTRAINT )*(CONTROLLED_VOCABULARY )*(LEXICON_REF )*(REF_LINK_SET )*(EXTERNAL_REF )*",
    "HEADER": "(MEDIA_DESCRIPTOR )*(LINKED_FILE_DESCRIPTOR )*(PROPERTY )*",
    "TIME_ORDER": "(TIME_SLOT )*",
    "TIER": "(ANNOTATION )*",
    "ANNOTATION": "(ALIGNABLE|REF)_ANNOTATION ",
    "ALIGNABLE_ANNOTATION": _ANNOTATION_CHILDREN,
    "REF_ANNOTATION": _ANNOTATION_CHILDREN,
    "ANNOTATION_VALUE": "",
}
REQUIRED_ATTRIBUTES = {
    "ANNOTATION_DOCUMENT": {"AUTHOR", "DATE", "VERSION"},
    "MEDIA_DESCRIPTOR": {"MEDIA_URL", "MIME_TYPE"},
    "TIME_SLOT": {"TIME_SLOT_ID"},
    "TIER": {"TIER_ID", "LINGUISTIC_TYPE_REF"},
    "ALIGNABLE_ANNOTATION": {"ANNOTATION_ID", "TIME_SLOT_REF1", "TIME_SLOT_REF2"},
    "REF_ANNOTATION": {"ANNOTATION_ID", "ANNOTATION_REF"},
}
REFERENCES_BY_KEY = {
    "TIME_SLOT_ID": ("TIME_SLOT_REF1", "TIME_SLOT_REF2"),
    "ANNOTATION_ID": ("ANNOTATION_REF", "PREVIOUS_ANNOTATION"),
    "TIER_ID": ("PARENT_REF",),
    "LINGUISTIC_TYPE_ID": ("LINGUISTIC_TYPE_REF",),
    "CV_ID": ("CONTROLLED_VOCABULARY_REF",),
    "LANG_ID": ("LANG_REF",),
    "STEREOTYPE": ("CONSTRAINTS",),
}


def validate_eaf(path):
    elements = list(ElementTree.parse(path).iter())

    def list_values(*names):
        return [element.get(name) for element in elements for name in names if name in element.attrib]

    for element in elements:
        children = "".join(f"{child.tag} " for child in element)
        assert re.fullmatch(CHILD_PATTERNS.get(element.tag, ".*"), children), (path, children)
        assert REQUIRED_ATTRIBUTES.get(element.tag, set()) <= element.attrib.keys(), (path, element.attrib)
    for key, references in REFERENCES_BY_KEY.items():
        assert len(set(list_values(key))) == len(list_values(key)), (path, key)
        assert set(list_values(*references)) <= set(list_values(key)), (path, key)
    ids = list_values("TIME_SLOT_ID", "ANNOTATION_ID")
    assert len(set(ids)) == len(ids) and all(re.fullmatch(r"[^\W\d][\w.-]*", value) for value in ids), path
    assert all(value.isdecimal() for value in list_values("TIME_VALUE")), path
