// Elements that follow changing data. What has not changed is not touched, so it keeps its focus and stays open.
import { button, el, fill } from './dom.js';

/** @import { Child } from './dom.js' */

const ITEMS_AT_A_TIME = 25;

/**
 * @template T
 * @typedef {{ element: HTMLElement, update: (item: T) => void }} View
 */

/**
 * Keep one view in `container` for each item. Gives the function that takes the current items.
 * @template T
 * @param {HTMLElement} container
 * @param {(item: T, index: number) => string} keyOf
 * @param {(item: T) => View<T>} createView
 * @returns {(items: T[]) => void}
 */
export function keyedList(container, keyOf, createView) {
  /** @type {Map<string, View<T>>} */
  let views = new Map();
  return (items) => {
    const previous = views;
    views = new Map();
    items.forEach((item, index) => {
      const key = keyOf(item, index);
      const view = previous.get(key) ?? createView(item);
      view.update(item);
      views.set(key, view);
    });
    for (const [key, view] of previous) {
      if (!views.has(key)) view.element.remove();
    }
    let next = container.firstElementChild;
    for (const { element } of views.values()) {
      if (element === next) next = element.nextElementSibling;
      else container.insertBefore(element, next);
    }
  };
}

/**
 * A `keyedList` that shows its first items, and more on request. A thousand forms at once would take seconds.
 * @template T
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => View<T>} createView
 * @returns {View<T[]>}
 */
export function foldedList(keyOf, createView) {
  const list = el('div', { class: 'stack' });
  const moreButton = button('', showMore, { class: 'small' });
  const more = el('div', {}, moreButton);
  const element = el('div', { class: 'stack', hidden: true }, list, more);
  const show = keyedList(list, keyOf, createView);
  /** @type {T[]} */
  let all = [];
  let count = ITEMS_AT_A_TIME;

  /** @param {T[]} items */
  function update(items) {
    all = items;
    show(items.slice(0, count));
    element.hidden = items.length === 0;
    more.hidden = items.length <= count;
    moreButton.textContent = `Show more (${(items.length - count).toLocaleString('en-US')} left)`;
  }

  function showMore() {
    const firstNew = count;
    count += ITEMS_AT_A_TIME;
    update(all);
    const added = /** @type {HTMLElement} */ (list.children[firstNew]);
    added.tabIndex = -1;
    added.focus();
  }

  return { element, update };
}

/**
 * A view that is drawn anew whenever one of the values that it depends on is another value.
 * @template T
 * @param {(item: T) => unknown[]} dependsOn
 * @param {(item: T) => Child} draw
 * @param {HTMLElement} [element]
 * @returns {View<T>}
 */
export function redrawn(dependsOn, draw, element = el('div')) {
  /** @type {unknown[] | null} */
  let drawnFrom = null;
  return {
    element,
    update(item) {
      const values = dependsOn(item);
      if (drawnFrom?.length === values.length && drawnFrom.every((value, index) => value === values[index])) return;
      drawnFrom = values;
      fill(element, draw(item));
    },
  };
}

/**
 * A function that asks for `draw` to run before the next frame, once however often it is called.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}
