// DOM helpers. Strings only become text nodes or attribute values, so untrusted text cannot become markup.

const SVG_TAGS = new Set(["svg", "path"]);

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Create an element, as in `h("p.note", {title: "…"}, "text")`. Null or false attributes and children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) assign(element, name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Update the children of `parent` in place. Existing nodes are reused, so focus and selections survive a refresh. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (!keys.has(keyOf(old))) old.remove();

  const unused = [...parent.childNodes];
  const focused = document.activeElement;
  wanted.forEach((fresh, position) => {
    const match = unused.findIndex((old) => keyOf(old) === keyOf(fresh));
    const node = match < 0 ? fresh : update(unused.splice(match, 1)[0], fresh);
    if (parent.childNodes[position] !== node) parent.insertBefore(node, parent.childNodes[position] ?? null);
  });
  for (const old of unused) old.remove();
  // Moving a node takes the focus from it.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  // Keep a <details> open or closed as the operator left it.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) assign(old, name, value);
  show(old, [...fresh.childNodes]);
  return old;
}

function assign(element, name, value) {
  // The page's policy forbids style attributes, and allows the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}
