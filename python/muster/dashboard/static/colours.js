// A queue's name picks its colour, or the next that is less used. It keeps that while the page is
// open. Red and grey are left for what is stranded and what is no queue's.

import { element, styled } from "./elements.js";

const PALETTE = [
  "#3b7ddd", "#ee9336", "#1fa98c", "#d9609f", "#8b68e0", "#86b53c",
  "#4cc3e6", "#e2c231", "#a8704a", "#4a4fa8", "#34804a", "#cf9be8",
];
const MOST_DISTINCT = 8;
const uses = PALETTE.map((_, slot) => (slot < MOST_DISTINCT ? 0 : 0.5));
const chosen = new Map();

export function chooseColours(names) {
  for (const name of names.filter((each) => !chosen.has(each)).sort()) {
    let slot = [...name].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 65521, 0) % uses.length;
    const least = Math.min(...uses);
    while (uses[slot] > least) slot = (slot + 1) % uses.length;
    uses[slot] += 1;
    chosen.set(name, PALETTE[slot]);
  }
}

export const colourOf = (queue, otherwise = "var(--foreign)") => chosen.get(queue) ?? otherwise;

export const dot = (queue) => styled(element("i", "dot"), { "--colour": colourOf(queue) });
