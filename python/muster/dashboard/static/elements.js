// The only way in which data gets into the page. A string always becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

export function styled(made, properties) {
  for (const [name, value] of Object.entries(properties)) made.style.setProperty(name, value);
  return made;
}

const sources = new WeakMap();

/** One child for each item. An unchanged item keeps its child, and so its selected text. */
export function fill(parent, items, build) {
  const keys = items.map((item) => JSON.stringify(item));
  const wanted = new Set(keys);
  const kept = new Map();
  for (const child of [...parent.children]) {
    const key = sources.get(child);
    if (wanted.has(key) && !kept.has(key)) kept.set(key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  keys.forEach((key, index) => {
    const child = kept.get(key) ?? build(items[index]);
    kept.delete(key);
    sources.set(child, key);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  });
}
