// What is said of a node under the pointer, or of one that was clicked.

import { dot } from "./colours.js";
import { element } from "./elements.js";
import { counted, number } from "./words.js";

export function describe(node, mostUses = Infinity) {
  const { gpus, cpu, memory } = node;
  const gibibytes = (bytes) => number(Math.round(bytes / 2 ** 30));
  const uses = [...node.whole, ...node.shared.flatMap((card) => card.shares)];
  const cards = ["free", "held", "stranded"].filter((key) => gpus[key] > 0);
  return element(
    "div", "",
    element("h3", "", node.name, " ", node.state !== "Ready" && element("span", "tag bad", node.state)),
    element("p", "aside", [...node.domains, node.flavor, counted(node.pods, "pod")].filter(Boolean).join(" · ")),
    element(
      "p", "", `${number(gpus.used)} of ${number(gpus.capacity)} GPUs used`,
      ...cards.map((key) => `, ${number(gpus[key])} ${key}`),
    ),
    element(
      "p", "aside",
      `${number(cpu.used)} of ${number(cpu.capacity)} cores, `,
      `${gibibytes(memory.used)} of ${gibibytes(memory.capacity)} GiB`,
    ),
    ...uses.slice(0, mostUses).map(({ queue, namespace, pod, gpus: amount }) => element(
      "p", "use", dot(queue),
      element("span", "", pod ? `${namespace}/${pod}` : "another namespace's pod"),
      element("span", "aside", `${queue ?? "another scheduler"} · ${number(amount)}`),
    )),
    uses.length > mostUses && element("p", "aside", `Click for ${uses.length - mostUses} more`),
  );
}
