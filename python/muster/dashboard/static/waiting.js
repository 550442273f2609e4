import { dot } from "./colours.js";
import { byId, element, fill } from "./elements.js";
import { counted, number, span } from "./words.js";

/** `queues` is the set of highlighted queues, or null. */
export function showWaiting({ jobs, total }, queues, time) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const shown = jobs.filter((job) => {
    const { namespace, kind, name, queue, user, reason, message } = job;
    const never = job.outlook === "never" ? "never" : "not yet";
    const text = [namespace, `${kind}/${name}`, queue, user, reason, message, never].join(" ").toLowerCase();
    return (!queues || queues.has(queue)) && words.every((word) => text.includes(word));
  });
  fill(byId("waiting"), shown, row);
  // Times move by themselves, so they are set in place and make no new row.
  const until = (moment) => (Date.parse(moment) - Date.parse(time)) / 1000;
  [...byId("waiting").children].forEach(({ cells }, index) => {
    const { created, estimatedStart } = shown[index];
    say(cells[4], created ? span(-until(created)) : "");
    if (estimatedStart) say(cells[5].firstChild, `in ${span(until(estimatedStart))}`);
  });
  let count = total ? counted(total, "job") : "Nothing waits";
  if (jobs.length < total) count = `the first ${number(jobs.length)} of ${count}`;
  if (shown.length < jobs.length) count = `${number(shown.length)} shown, of ${count}`;
  byId("waiting-count").textContent = count;
}

function say(where, text) {
  if (where.textContent !== text) where.textContent = text;
}

function row(job) {
  const cell = (...children) => element("td", "", ...children);
  const name = cell(element("b", "", job.name), element("span", "aside", ` ${job.kind} in ${job.namespace}`));
  name.title = `muster explain ${job.kind}/${job.name} -n ${job.namespace}`;
  const why = element("div", "why", element("b", "", job.reason), " ", element("span", "aside", job.message));
  why.tabIndex = 0;
  return element(
    "tr", "", name,
    cell(dot(job.queue), job.queue),
    cell(job.position && number(job.position)),
    cell(number(job.wantedGpus)),
    cell(),
    cell(job.outlook === "never" ? element("span", "tag bad", "never") : element("span", "tag held", "not yet")),
    cell(why),
  );
}
