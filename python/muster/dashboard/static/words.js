const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const number = (amount) => numbers.format(amount);

export const counted = (amount, noun) =>
  `${number(amount)} ${noun}${amount > 0 && amount <= 1 ? "" : "s"}`;

export function span(seconds) {
  for (const [length, unit] of [[86400, "d"], [3600, "h"], [60, "m"]]) {
    if (seconds >= 2 * length) return Math.floor(seconds / length) + unit;
  }
  return `${Math.max(Math.floor(seconds), 0)}s`;
}
