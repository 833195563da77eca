// Lists links to the page's sections, so that a reader on a phone need not scroll through them all.

import { addElement, byId } from "./values.js";

/** A page with fewer sections than this needs no links. */
const FEWEST_SECTIONS = 3;

export function linkSections() {
  const headings = [...document.querySelectorAll("h2")];
  if (headings.length < FEWEST_SECTIONS) return;
  for (const [index, heading] of headings.entries()) {
    const section = heading.closest("section, figure");
    section.id ||= `section-${index}`;
    const link = addElement(byId("contents"), "a", "", heading.textContent);
    link.href = `#${section.id}`;
  }
  byId("contents").hidden = false;
  byId("to-contents").hidden = false;
}
