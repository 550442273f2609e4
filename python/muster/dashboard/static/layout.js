// Where each node goes on the map. The narrowest level makes boxes, and the wider ones headings.

/** A card's size in pixels, and whether nodes are named. */
export const ZOOMS = [
  ...[2, 3, 4, 5, 6, 8, 10, 12, 14, 16].map((size) => ({ size, hasNames: false })),
  ...[16, 18, 20, 24, 28, 34].map((size) => ({ size, hasNames: true })),
];
const MOST_SLOTS = 16;
const MARGIN = 14;
const HEADING = 20;

/** Maps each heading to its boxes, and each box's name to its nodes. */
export function group({ levels, nodes }) {
  const sections = new Map();
  for (const node of nodes) {
    const place = levels.map((key, index) => node.domains[index] ?? `no ${key.split("/").at(-1)}`);
    const name = place.pop() ?? node.flavor ?? "nodes";
    const heading = place.join(" / ");
    if (!sections.has(heading)) sections.set(heading, new Map());
    const boxes = sections.get(heading);
    if (!boxes.has(name)) boxes.set(name, []);
    boxes.get(name).push(node);
  }
  return sections;
}

/** A node with no card has a bar of its CPU, and one with very many is drawn smaller. */
export const slotsOf = (node) => Math.min(Math.ceil(node.gpus.capacity) || 2, MOST_SLOTS);

export function layOut(sections, zoom, width) {
  const { size, hasNames } = ZOOMS[zoom];
  const gap = size >= 8 ? Math.round(size / 8) : size >= 4 ? 1 : 0;
  const pad = Math.min(Math.ceil(size / 2), 8);
  const title = size >= 8 ? 17 : 0;
  const plan = { zoom, size, hasNames, gap, pad, title, pitch: size + gap, headings: [], boxes: [], height: 0 };
  let [x, y] = [MARGIN, 0];
  for (const [text, racks] of sections) {
    // A heading spans its boxes, and is repeated on each line of them.
    let heading = null;
    for (const [name, nodes] of racks) {
      const box = measure(name, nodes, plan, width - 2 * MARGIN);
      if (x > MARGIN && x + box.width > width - MARGIN) [x, y, heading] = [MARGIN, plan.height + pad, null];
      if (text && !heading) plan.headings.push(heading = { text, x, y });
      if (heading) heading.width = x + box.width - heading.x;
      plan.boxes.push(Object.assign(box, { x, y: text ? y + HEADING : y }));
      plan.height = Math.max(plan.height, box.y + box.height);
      x += box.width + pad;
    }
    x += 8;
  }
  plan.height += pad;
  return plan;
}

function measure(name, nodes, { size, hasNames, gap, pad, title, pitch }, room) {
  const most = (of) => nodes.reduce((sum, node) => Math.max(sum, of(node)), 0);
  const label = hasNames ? Math.min(most((node) => node.name.length), 18) * 7 + 8 : 0;
  const stride = label + most(slotsOf) * (size + gap) - gap + pad;
  const tall = Math.max(16, Math.min(Math.floor(130 / pitch), 40));
  const columns = Math.max(Math.min(Math.ceil(nodes.length / tall), Math.floor((room - pad) / stride)), 1);
  const rows = Math.ceil(nodes.length / columns);
  const [width, height] = [columns * stride + pad, title + rows * pitch - gap + 2 * pad];
  return { name, nodes, label, stride, rows, width, height };
}

/** The corner of a box's nth node, at its label. */
export const cornerOf = (plan, box, index) => [
  box.x + plan.pad + Math.floor(index / box.rows) * box.stride,
  box.y + plan.pad + plan.title + (index % box.rows) * plan.pitch,
];

export function nodeAt(plan, x, y) {
  const within = (from, at, length) => at >= from && at < from + length;
  const box = plan.boxes.find((each) => within(each.x, x, each.width) && within(each.y, y, each.height));
  if (!box) return undefined;
  const [left, top] = cornerOf(plan, box, 0);
  const row = Math.floor((y - top) / plan.pitch);
  if (x < left || !within(0, row, box.rows)) return undefined;
  return box.nodes[Math.floor((x - left) / box.stride) * box.rows + row];
}
