// Builds and updates elements. Every string becomes a text node or an attribute's value, never markup.

const UNPRINTABLE = /(?![\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Spells out control and direction-changing characters, so that they can hide or reorder nothing. */
export function printable(text) {
  return String(text).replace(UNPRINTABLE, (character) => {
    const hex = character.codePointAt(0).toString(16);
    if (hex.length <= 2) return `\\x${hex.padStart(2, "0")}`;
    return hex.length <= 4 ? `\\u${hex.padStart(4, "0")}` : `\\U${hex.padStart(8, "0")}`;
  });
}

const isGiven = (value) => value !== null && value !== undefined && value !== false && value !== "";

function builder(create) {
  return (name, ...children) => {
    const [tag, ...classes] = name.split(".");
    const element = create(tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [key, value] of Object.entries(attributes)) {
      if (isGiven(value)) element.setAttribute(key, printable(value));
    }
    element.classList.add(...classes.filter(Boolean));
    for (const child of children.flat(Infinity).filter(isGiven)) {
      element.append(child instanceof Node ? child : printable(child));
    }
    return element;
  };
}

/** `html("a.quiet", {href}, "text", [more])`. Null, false and empty children are left out. */
export const html = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

/** Changes only what differs, so that scrolling, a selection and the keyboard's place survive an update. */
export function update(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.closest("a");
  const href = focused && focused.getAttribute("href");
  const section = focused && focused.closest("section")?.getAttribute("aria-label");
  patchChildren(parent, html("div", children));
  if (href && document.activeElement.getAttribute("href") !== href) {
    const same = [...parent.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);
    const near = same.find((link) => link.closest("section")?.getAttribute("aria-label") === section);
    (near ?? same[0] ?? parent).focus({ preventScroll: true });
  }
}

function patchChildren(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, at) => {
    const old = shown.childNodes[at];
    if (!old) shown.append(child);
    else if (old.nodeName !== child.nodeName || old.namespaceURI !== child.namespaceURI) {
      old.replaceWith(child);
    } else if (!old.isEqualNode(child)) patch(old, child);
  });
  while (shown.childNodes.length > children.length) shown.lastChild.remove();
}

function patch(shown, wanted) {
  if (shown instanceof Text) {
    shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, wanted);
}
