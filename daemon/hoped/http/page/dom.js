// Text enters the page only as text nodes and attributes, never as markup: an id can hold anything.

export const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A click on any such button selects its node. */
export const nodeButton = (id) => html("button", { class: "id", type: "button", title: id, "data-node": id }, id);

/** Changes only what differs, so that focus, hover and a click under way survive an update. */
export function update(parent, children) {
  const wanted = children.filter(Boolean);
  wanted.forEach((child, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(child);
    else if (present.isEqualNode(child)) return;
    else if (present.cloneNode().isEqualNode(child.cloneNode())) update(present, [...child.childNodes]);
    else present.replaceWith(child);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
