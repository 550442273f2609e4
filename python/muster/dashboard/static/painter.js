// Draws the part of the map that is in view.

import { colourOf } from "./colours.js";
import { cornerOf, slotsOf } from "./layout.js";

/** The page's colours, and the textures that tell states apart without colour. */
export function readTheme(pen, size) {
  const style = getComputedStyle(document.documentElement);
  const names = ["panel", "rack", "line", "ink", "faint", "free", "foreign", "held", "bad"];
  const theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  const texture = (colour, isInked) => {
    const side = size >= 8 ? 4 : 2;
    const tile = new OffscreenCanvas(side, side).getContext("2d");
    for (let at = 0; at < side * side; at += 1) {
      const [x, y] = [at % side, Math.floor(at / side)];
      tile.fillStyle = (side === 2 ? x === y : isInked(x, y)) ? colour : theme.rack;
      tile.fillRect(x, y, 1, 1);
    }
    return pen.createPattern(tile.canvas, "repeat");
  };
  theme.fills = {
    held: texture(theme.held, (x, y) => x + y === 3),
    stranded: texture(theme.bad, (x, y) => x === y || x + y === 4),
  };
  return theme;
}

/**
 * A node's cards as runs along a line, in cards: whole ones, shared ones, and then the free.
 * The answer says how much is held or stranded, not where. Holds are drawn on whole cards first,
 * and what is stranded on the rest of shared cards first.
 */
function runsOf({ whole, shared, gpus }) {
  const runs = [];
  const gaps = [];
  let at = 0;
  const lay = ({ queue, gpus: amount }) => runs.push({ queue, from: at, to: (at += amount) });
  whole.forEach(lay);
  at = Math.ceil(at - 1e-6);
  for (const card of shared) {
    const to = at + 1;
    card.shares.forEach(lay);
    gaps.push({ from: at, to });
    at = to;
  }
  gaps.push({ from: at, to: gpus.capacity });
  for (const [state, order] of [["held", [...gaps].reverse()], ["stranded", gaps]]) {
    let left = gpus[state];
    for (const gap of order) {
      const amount = Math.min(left, gap.to - gap.from);
      if (amount > 1e-6) runs.push({ state, from: gap.from, to: (gap.from += amount) });
      left -= Math.max(amount, 0);
    }
  }
  return runs;
}

export function paintNode(pen, theme, { size, gap }, node, x, y, highlighted) {
  const slots = slotsOf(node);
  const length = slots * (size + gap) - gap;
  if (!node.gpus.capacity) {
    const thickness = Math.ceil(size / 3);
    for (const [colour, part] of [[theme.free, 1], [theme.foreign, node.cpu.used / node.cpu.capacity]]) {
      pen.fillStyle = colour;
      pen.fillRect(x, y + Math.floor(size / 3), length * Math.min(part, 1), thickness);
    }
  } else {
    const scale = (slots / Math.ceil(node.gpus.capacity)) * (size + gap);
    const place = (cards) => Math.min(Math.round(cards * scale), length);
    pen.fillStyle = theme.free;
    pen.fillRect(x, y, length, size);
    for (const { queue, state, from, to } of runsOf(node)) {
      // A hairline parts the shares of one card.
      const seam = size >= 14 && !state && Math.abs(to - Math.round(to)) > 1e-6 ? 1 : 0;
      pen.globalAlpha = highlighted && !highlighted.has(queue) ? 0.14 : 1;
      pen.fillStyle = state ? theme.fills[state] : colourOf(queue, theme.foreign);
      pen.fillRect(x + place(from), y, Math.max(place(to) - place(from) - seam, 1), size);
    }
    pen.globalAlpha = 1;
    pen.fillStyle = theme.rack;
    for (let slot = 1; gap && slot < slots; slot += 1) {
      pen.fillRect(x + slot * (size + gap) - gap, y, gap, size);
    }
  }
  if (node.state !== "Ready") {
    const thickness = size >= 14 ? 2 : 1;
    pen.globalAlpha = 0.6;
    pen.fillStyle = theme.rack;
    pen.fillRect(x, y, length, size);
    pen.globalAlpha = 1;
    pen.fillStyle = node.state === "Cordoned" ? theme.ink : theme.bad;
    pen.fillRect(x - 1, y + Math.floor((size - thickness) / 2), length + 2, thickness);
  }
}

export function paint(pen, theme, plan, top, bottom, highlighted, pinned) {
  const write = (text, x, y, room, colour, font) => {
    Object.assign(pen, { fillStyle: colour, font: `${font} system-ui, sans-serif` });
    // Names differ most at their ends.
    let shown = text;
    for (let cut = 2; cut < text.length && pen.measureText(shown).width > room; cut += 1) {
      shown = `…${text.slice(cut)}`;
    }
    pen.fillText(shown, x, y, room);
  };
  pen.textBaseline = "middle";
  for (const { text, x, y, width } of plan.headings) {
    if (y < bottom && y + 20 > top) write(text, x, y + 9, width, theme.ink, "600 12px");
  }
  for (const box of plan.boxes) {
    if (box.y > bottom || box.y + box.height < top) continue;
    Object.assign(pen, { fillStyle: theme.rack, strokeStyle: theme.line, lineWidth: 1 });
    pen.beginPath();
    pen.roundRect(box.x + 0.5, box.y + 0.5, box.width - 1, box.height - 1, plan.pad * 0.7);
    pen.fill();
    pen.stroke();
    if (plan.title) {
      write(box.name, box.x + plan.pad, box.y + plan.pad + 6, box.width - 2 * plan.pad, theme.faint, "600 11px");
    }
    box.nodes.forEach((node, index) => {
      const [x, y] = cornerOf(plan, box, index);
      if (y > bottom || y + plan.size < top) return;
      if (box.label) write(node.name, x, y + plan.size / 2, box.label - 6, theme.faint, "11px");
      paintNode(pen, theme, plan, node, x + box.label, y, highlighted);
      if (node.name === pinned) {
        Object.assign(pen, { strokeStyle: theme.ink, lineWidth: 2 });
        pen.strokeRect(x - 2, y - 1, box.stride - plan.pad + 4, plan.size + 2);
      }
    });
  }
}
