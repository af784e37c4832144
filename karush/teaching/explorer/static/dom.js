// Element creation. Strings always become text nodes, so a label is never parsed as HTML.

export function createElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fillElement(element, attributes, children) {
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

export function createButton(text, onClick, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, text);
  button.addEventListener("click", onClick);
  return button;
}

/** Buttons of which one is pressed. `choices` maps each value to its text. */
export function createChoiceGroup(label, choices, onChoose) {
  const buttons = new Map(
    Object.entries(choices).map(([value, text]) => [value, createButton(text, () => onChoose(value))]),
  );
  return {
    element: createElement(
      "div",
      { class: "ks-choices", role: "group", "aria-label": label },
      ...buttons.values(),
    ),
    buttons,
    select: (chosen) =>
      buttons.forEach((button, value) => setAttributes(button, { "aria-pressed": value === chosen })),
  };
}

// The setters skip unchanged values, which would still make the browser lay out the page again.

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
}

export function setText(element, text) {
  if (!element.firstChild) element.append(text);
  else if (element.firstChild.data !== text) element.firstChild.data = text;
}

export function setVisible(element, isVisible) {
  element.toggleAttribute("hidden", !isVisible);
}
