// The map's zoom, scrolling and pointer. The canvas is only as large as what is in view.

import { describe } from "./details.js";
import { byId, element, fill, styled } from "./elements.js";
import { ZOOMS, cornerOf, group, layOut, nodeAt } from "./layout.js";
import { paint, paintNode, readTheme } from "./painter.js";
import { counted } from "./words.js";

const view = byId("map");
const canvas = view.querySelector("canvas");
const tip = byId("tip");
let nodes = [];
let sections = new Map();
let highlighted = null;
let chosenZoom = null;
let pinned = null;
let plan;

/** `queues` is the set of highlighted queues, or null. */
export function showMap(answer, queues) {
  [nodes, sections, highlighted] = [answer.nodes, group(answer), queues];
  byId("map-count").textContent = counted(nodes.length, "node");
  arrange();
  showPinned();
}

function arrange() {
  for (const zoom of chosenZoom === null ? [...ZOOMS.keys()].reverse() : [chosenZoom]) {
    plan = layOut(sections, zoom, view.clientWidth);
    const isNarrow = plan.boxes.every((box) => box.x + box.width <= view.clientWidth);
    if (plan.height <= view.clientHeight && isNarrow) break;
  }
  styled(byId("extent"), { height: `${Math.max(plan.height, view.clientHeight)}px` });
  draw();
}

function penOf(surface, width, height) {
  Object.assign(surface, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = styled(surface, { width: `${width}px`, height: `${height}px` }).getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function draw() {
  const pen = penOf(canvas, view.clientWidth, view.clientHeight);
  const top = Math.round(view.scrollTop);
  pen.translate(0, -top);
  paint(pen, readTheme(pen, plan.size), plan, top, top + view.clientHeight, highlighted, pinned);
}

function showLegend() {
  const card = (gpus, rest) => ({
    state: "Ready", whole: [], shared: [], gpus: { capacity: 1, held: 0, stranded: 0, ...gpus }, ...rest,
  });
  const samples = {
    "in use, in its queue's colour": card({}, { whole: [{ gpus: 1 }] }),
    "shared": card({}, { shared: [{ shares: [{ gpus: 0.3 }, { gpus: 0.3 }] }] }),
    "free": card(),
    "held": card({ held: 1 }),
    "stranded": card({ stranded: 1 }),
    "cordoned": card({}, { state: "Cordoned" }),
    "not ready": card({}, { state: "NotReady" }),
  };
  byId("map-legend").replaceChildren(...Object.entries(samples).map(([meaning, node]) => {
    const pen = penOf(element("canvas"), 14, 14);
    paintNode(pen, readTheme(pen, 14), { size: 14, gap: 0 }, node, 0, 0, null);
    return element("li", "", pen.canvas, meaning);
  }));
}

function showPinned() {
  const node = nodes.find((each) => each.name === pinned);
  byId("details").hidden = !node;
  fill(byId("pinned"), node ? [node] : [], describe);
}

function pin(node) {
  pinned = node?.name;
  tip.hidden = true;
  showPinned();
  draw();
}

function zoomBy(steps) {
  const middle = (view.scrollTop + view.clientHeight / 2) / Math.max(plan.height, view.clientHeight);
  chosenZoom = steps ? Math.min(Math.max(plan.zoom + steps, 0), ZOOMS.length - 1) : null;
  arrange();
  view.scrollTop = middle * plan.height - view.clientHeight / 2;
}

function find({ target }) {
  const text = target.value.trim().toLowerCase();
  const match = (test) => nodes.find((node) => text && test(node.name));
  const node = match((name) => name === text) ?? match((name) => name.includes(text));
  target.classList.toggle("bad", !node);
  const box = plan.boxes.find((each) => each.nodes.includes(node));
  if (box) view.scrollTop = cornerOf(plan, box, box.nodes.indexOf(node))[1] - view.clientHeight / 2;
  pin(node);
}

const under = (event) => nodeAt(plan, event.offsetX, event.offsetY + view.scrollTop);

function hover(event) {
  const node = under(event);
  tip.hidden = !node;
  styled(canvas, { cursor: node ? "pointer" : "" });
  if (!node) return;
  fill(tip, [node], () => describe(node, 10));
  const beside = (at, length, room) => `${Math.max(at + 14 + length < room ? at + 14 : at - 14 - length, 0)}px`;
  styled(tip, {
    left: beside(event.clientX, tip.offsetWidth, innerWidth),
    top: beside(event.clientY, tip.offsetHeight, innerHeight),
  });
}

canvas.addEventListener("mousemove", hover);
canvas.addEventListener("mouseleave", () => { tip.hidden = true; });
canvas.addEventListener("click", (event) => pin(under(event)));
view.addEventListener("scroll", draw);
byId("unpin").addEventListener("click", () => pin());
byId("find").addEventListener("input", find);
for (const [id, steps] of [["smaller", -1], ["fit", 0], ["larger", 1]]) {
  byId(id).addEventListener("click", () => zoomBy(steps));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => { showLegend(); draw(); });
new ResizeObserver(arrange).observe(view);
showLegend();
arrange();
