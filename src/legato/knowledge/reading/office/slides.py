"""PowerPoint presentations."""

from __future__ import annotations

from lxml.etree import _Element

from legato.knowledge.content import Content, Section, join
from legato.knowledge.reading.job import Job
from legato.knowledge.reading.office.drawings import Drawings, text_of_shape
from legato.knowledge.reading.office.package import LINK, Package, choose_alternatives, remove
from legato.knowledge.reading.pictures import read_inner_pictures


def read_slides(data: bytes, job: Job) -> Content:
    """Each slide that is shown: its title, its shapes, the speaker's notes and the comments."""
    package = Package(data, job)
    [presentation] = package.linked("", "officeDocument")
    links = package.links(presentation)
    slides = []
    for number, entry in enumerate(package.xml(presentation).iterfind("{*}sldIdLst/{*}sldId"), 1):
        link = links.get(entry.get(f"{LINK}id", ""))
        if link is None:
            job.warn(f"lacks its slide number {number}.")
            continue
        slide = package.xml(link.target)
        if slide.get("show") in ("0", "false"):
            job.warn(f"has a hidden slide, number {number}, which was left out.")
        else:
            slides.append(_read_slide(package, link.target, slide, number, job))
    return join(slides)


def _read_slide(package: Package, part: str, slide: _Element, number: int, job: Job) -> Content:
    choose_alternatives(slide)
    title = " ".join(_take_placeholders(slide, "title", "ctrTitle").split())
    _take_placeholders(slide, "sldNum")
    drawings = Drawings(package, part, job)
    blocks = [f"# {title}"] if title else []
    for shapes in slide.iterfind("{*}cSld/{*}spTree"):
        blocks += drawings.read(shapes)
    blocks.append(read_inner_pictures(drawings.pictures, "".join(blocks), job))
    for notes in package.linked(part, "notesSlide"):
        if text := _take_placeholders(package.xml(notes), "body"):
            blocks.append(f"Notes: {text}")
    for comments in map(package.xml, package.linked(part, "comments")):
        blocks += [f"Comment: {each.text}" for each in comments.iterfind("{*}cm/{*}text") if each.text]
        blocks += [f"Comment: {text_of_shape(each)}" for each in comments.iter("{*}txBody")]
    section = Section(0, slide=number, headings=(title,) if title else ())
    return Content("\n\n".join(filter(None, blocks)), (section,))


def _take_placeholders(slide: _Element, *kinds: str) -> str:
    """Remove the shapes that fill these places of the layout, and give their text."""
    texts: list[str] = []
    for shape in list(slide.iter("{*}sp")):
        placeholder = shape.find("*/{*}nvPr/{*}ph")
        if placeholder is not None and placeholder.get("type") in kinds:
            texts += map(text_of_shape, shape.iterfind("{*}txBody"))
            remove(shape)
    return "\n".join(texts)
