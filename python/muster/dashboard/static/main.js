// Follows the feed while the tab is in view, and hands each overview to the three panels.

import { chooseColours } from "./colours.js";
import { byId, element, fill } from "./elements.js";
import { showMap } from "./map.js";
import { showQueues, subtree } from "./queues.js";
import { showWaiting } from "./waiting.js";
import { number, span } from "./words.js";

const SOURCES = {
  scheduler: "Live, from the scheduler",
  local: "Live, computed on this machine",
  snapshot: "From a snapshot",
};
const RETRY_SECONDS = 3;
const PATIENCE_SECONDS = 10;

let overview = null;
let latest = null;
let trouble = "";
let selected = null;

const seconds = () => Date.now() / 1000;
const highlighted = () => subtree(overview.queues.queues, selected);

function showList() {
  if (overview) showWaiting(overview.waiting, highlighted(), latest.time);
}

function showPanels() {
  const { queues } = overview.queues;
  chooseColours(queues.filter((queue) => queue.isLeaf).map((queue) => queue.name));
  showTotals();
  showQueues(queues, selected);
  showMap(overview.nodes, highlighted());
  showList();
}

function showTotals() {
  const { gpus } = overview.nodes;
  const percent = Math.round((100 * gpus.used) / (gpus.capacity || 1));
  const totals = [
    ["GPUs in use", gpus.used, ` of ${number(gpus.capacity)} · ${percent}%`],
    ["Free", gpus.free],
    ["of which held", gpus.held],
    ["and stranded", gpus.stranded],
    ["Jobs waiting", overview.waiting.total],
  ];
  fill(byId("totals"), totals, ([label, amount, rest]) => element(
    "div", "", element("dt", "", label), element("dd", "", number(amount), element("span", "aside", rest)),
  ));
}

function showStatus() {
  const isStale = Boolean(trouble) || seconds() > latest?.due + PATIENCE_SECONDS;
  document.body.classList.toggle("stale", isStale);
  byId("trouble").hidden = !trouble;
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  if (!latest) return;
  const age = seconds() - latest.answered;
  byId("status").textContent = [
    isStale ? "Out of date" : SOURCES[latest.source],
    latest.source === "snapshot" ? latest.time : (isStale || age >= 5) && `${span(age)} old`,
    latest.onlyNamespaces && `only jobs in ${latest.onlyNamespaces.join(", ")}`,
  ].filter(Boolean).join(" · ");
}

async function fetchReply() {
  try {
    const response = await fetch(`overview?have=${latest?.version ?? ""}`);
    if (response.ok) return await response.json();
    trouble = `muster dashboard answered ${response.status}. If it was started anew, open its new address.`;
  } catch {
    trouble = "muster dashboard cannot be reached. If it was started anew, open its new address.";
  }
  return null;
}

byId("filter").addEventListener("input", showList);
byId("queues").addEventListener("click", ({ target }) => {
  const name = target.closest(".queue")?.value;
  selected = name === selected ? null : name;
  if (overview) showPanels();
});
setInterval(showStatus, 1000);

for (;;) {
  const reply = await fetchReply();
  if (reply) {
    latest = { ...reply, answered: seconds() - reply.age, due: seconds() + reply.pause };
    trouble = reply.error ?? "";
    overview = reply.overview ?? overview;
    if (reply.overview) showPanels();
    else showList();
  }
  showStatus();
  await new Promise((resolve) => { setTimeout(resolve, 1000 * (reply?.pause ?? RETRY_SECONDS) + 20); });
  if (document.hidden) {
    await new Promise((resolve) => { document.addEventListener("visibilitychange", resolve, { once: true }); });
  }
}
