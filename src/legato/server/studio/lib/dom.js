// Making elements. A string that is given as a child always becomes a text node.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | readonly (Leaf | readonly unknown[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An element. A function under `onclick` listens for `click`. False, null and undefined are left out everywhere.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value);
    else if (value === true) element.setAttribute(name, '');
    else if (isPresent(value)) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * Replace an element's children.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const leaves = /** @type {unknown[]} */ (children).flat(Infinity).filter((leaf) => isPresent(leaf) && leaf !== '');
  element.replaceChildren(...leaves.map((leaf) => (leaf instanceof Node ? leaf : String(leaf))));
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

/**
 * A button. The second click of a double click does nothing, since the first may have put another button there.
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Attributes} [attributes]
 */
export function button(label, action, attributes = {}) {
  /** @param {MouseEvent} event */
  function onclick(event) {
    if (event.detail <= 1) action();
  }
  return el('button', { type: 'button', onclick, ...attributes }, label);
}

/**
 * A form that is handled in the page.
 * @param {() => unknown} submit
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function form(submit, attributes, ...children) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    submit();
  }
  /** @param {MouseEvent} event */
  function onclick(event) {
    if (event.detail > 1 && event.target instanceof HTMLButtonElement) event.preventDefault(); // As in `button`.
  }
  return el('form', { onsubmit, onclick, ...attributes }, ...children);
}

/**
 * A control with its label above it.
 * @param {Child} label
 * @param {HTMLElement} control
 */
export function labelled(label, control) {
  control.id ||= uniqueId();
  return el('div', { class: 'field' }, el('label', { for: control.id }, label), control);
}

/**
 * A list to choose from.
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 * @param {Attributes} [attributes]
 */
export function select(options, chosen, attributes = {}) {
  const items = options.map(([value, label]) => el('option', { value, selected: value === chosen }, label));
  return el('select', attributes, items);
}

/**
 * A `details` element whose content is made when it is first opened.
 * @param {Child} summary
 * @param {() => Child} makeContent
 * @param {Attributes} [attributes]
 */
export function disclosure(summary, makeContent, attributes = {}) {
  const content = el('div');
  const details = el('details', attributes, el('summary', {}, summary), content);
  details.addEventListener('toggle', () => fill(content, makeContent()), { once: true });
  return details;
}

let idCount = 0;

/** An id that no other element has. */
export function uniqueId() {
  idCount += 1;
  return `element-${idCount}`;
}
