// The queue tree. Siblings share a scale, as it is they who divide a fair share.

import { colourOf, dot } from "./colours.js";
import { byId, element, fill, styled } from "./elements.js";
import { number } from "./words.js";

export function showQueues(queues, selected) {
  const list = byId("queues");
  const scales = scalesByParent(queues);
  const focused = list.contains(document.activeElement) && document.activeElement.value;
  fill(list, queues.map((queue) => ({ queue, scale: scales.get(queue.parent) })), row);
  for (const button of list.children) {
    button.setAttribute("aria-pressed", button.value === selected);
    if (button.value === focused) button.focus({ preventScroll: true });
  }
}

/** The names of a queue and all below it, or null if there is no such queue. */
export function subtree(queues, name) {
  const names = new Set();
  for (const queue of queues) if (queue.name === name || names.has(queue.parent)) names.add(queue.name);
  return names.size ? names : null;
}

// A huge backlog is cut, or nothing else could be seen.
function scalesByParent(queues) {
  const reach = new Map();
  for (const { parent, gpus } of queues) {
    const [has, wants] = reach.get(parent) ?? [0, 0];
    const own = Math.max(gpus.guarantee, gpus.fairShare, gpus.used);
    reach.set(parent, [Math.max(has, own), Math.max(wants, own, gpus.used + gpus.backlog)]);
  }
  return new Map(
    [...reach].map(([parent, [has, wants]]) => [parent, Math.min(1.3 * has, wants) || wants || 1]),
  );
}

function row({ queue, scale }) {
  const { gpus, problem, conflict, state } = queue;
  const figures = [
    `${number(gpus.used)} used`,
    `${number(gpus.fairShare)} fair`,
    gpus.backlog > 0 && `${number(gpus.backlog)} backlog`,
  ];
  const button = element(
    "button", "queue",
    element(
      "span", "line", dot(queue.name), element("b", "", queue.name),
      state !== "Open" && element("span", "tag held", state),
      element("span", "aside", figures.filter(Boolean).join(" · ")),
    ),
    gpus.guarantee + gpus.used + gpus.backlog > 0 && bar(gpus, scale),
    problem && element("span", "note bad", `${problem.reason}: ${problem.message}`),
    conflict && element("span", "note held", conflict),
  );
  button.value = queue.name;
  button.title = `${queue.name}: guarantee ${number(gpus.guarantee)}, borrowed ${number(gpus.borrowed)}, `
    + `limit ${gpus.limit === null ? "none" : number(gpus.limit)}, weight ${queue.weight}`;
  return styled(button, { "--depth": queue.depth, "--colour": colourOf(queue.name) });
}

function bar({ guarantee, used, borrowed, backlog, fairShare }, scale) {
  const percent = (amount) => 100 * Math.min(amount / scale, 1);
  const part = (kind, from, to) => to > from
    && styled(element("i", kind), { left: `${percent(from)}%`, right: `${100 - percent(to)}%` });
  return element(
    "span", "bar",
    part(used + backlog > scale ? "backlog cut" : "backlog", used, used + backlog),
    part("guarantee", 0, guarantee),
    part("used", 0, used - borrowed),
    part("borrowed", used - borrowed, used),
    fairShare > 0 && styled(element("i", "fair"), { left: `calc(${percent(fairShare)}% - 1px)` }),
  );
}
