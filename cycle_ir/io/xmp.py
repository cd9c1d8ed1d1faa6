"""XMP parsing and serialisation. An XML library does both, so a file's text is always escaped."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from cycle_ir.io.credit_fields import FIELDS, Credits, Text

_NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "cc": "http://creativecommons.org/ns#",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
}
_SYNONYMS = {
    "photoshop:DateCreated": "exif:DateTimeOriginal",
    "xmp:CreateDate": "exif:DateTimeDigitized",
}
_PACKET_HEADER = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
_PACKET_TRAILER = '<?xpacket end="r"?>'


def _qualify_name(name: str) -> str:
    prefix, local_name = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local_name}"


def find_descriptions(packets: Iterable[bytes]) -> list[Element]:
    """Return the top-level rdf:Description elements of the valid `packets`, in order."""
    descriptions: list[Element] = []
    for packet in packets:
        with suppress(ParseError, ValueError, LookupError):
            root = fromstring(packet.strip(b"\0 \r\n"))
            descriptions += next(root.iter(_qualify_name("rdf:RDF")), ())
    return descriptions


def _iter_values(parent: Element, name: str) -> Iterator[Text]:
    yield Text(parent.get(_qualify_name(name), "").strip())
    for element in parent.iterfind(_qualify_name(name)):
        for item in element.findall("*/rdf:li", _NAMESPACES) or [element]:
            text = item.get(_qualify_name("rdf:resource")) or item.text or ""
            yield Text(text.strip(), item.get(_qualify_name("xml:lang"), "x-default"))


def read_values(parents: Iterable[Element], path: str) -> list[Text]:
    """Return a property's values in any RDF form. The `path` "a/b" is member b of structure a."""
    structure, _, name = path.rpartition("/")
    if structure:
        parents = [
            element
            for parent in parents
            for structure_element in parent.iterfind(_qualify_name(structure))
            for element in structure_element.iter()
        ]
    return [value for parent in parents for value in _iter_values(parent, name) if value.text]


def read_xmp(packet: bytes) -> Credits:
    parents = find_descriptions([packet])
    texts_by_name = {
        name: read_values(parents, name) or read_values(parents, _SYNONYMS.get(name, name))
        for name in FIELDS
    }
    return {
        name: sorted(texts, key=_is_translation) for name, texts in texts_by_name.items() if texts
    }


def _is_translation(text: Text) -> bool:
    return text.language != "x-default"


def add_property(parent: Element, path: str, container: str | None, texts: Iterable[Text]) -> None:
    """Append `texts` to `parent` at `path`, in a "Seq", "Bag" or "Alt" `container` or in none."""
    name, _, member = path.partition("/")
    element = SubElement(parent, name)
    if not container:
        element.text = next(iter(texts)).text
        return
    items = SubElement(element, f"rdf:{container}")
    for text, language in texts:
        item = SubElement(items, "rdf:li", {"xml:lang": language} if container == "Alt" else {})
        if member:
            item.set("rdf:parseType", "Resource")
            item = SubElement(item, member)
        item.text = text


def build_description(credits: Credits) -> Element:
    description = Element("rdf:Description", {"rdf:about": ""})
    for name, texts in credits.items():
        add_property(description, name, FIELDS[name].container, texts)
    return description


def serialise_packet(description: Element) -> bytes:
    root = Element("x:xmpmeta", {"xmlns:x": _NAMESPACES["x"]})
    SubElement(root, "rdf:RDF", {"xmlns:rdf": _NAMESPACES["rdf"]}).append(description)
    used_prefixes = {
        name.split(":")[0]
        for element in description.iter()
        for name in (element.tag, *element.attrib)
    }
    for prefix in sorted(used_prefixes - {"rdf", "xml"}):
        description.set(f"xmlns:{prefix}", _NAMESPACES[prefix])
    return (_PACKET_HEADER + tostring(root, "unicode") + _PACKET_TRAILER).encode()


def write_xmp(credits: Credits) -> bytes:
    return serialise_packet(build_description(credits))
