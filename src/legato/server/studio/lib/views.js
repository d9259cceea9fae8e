// Elements that follow changing data. What has not changed is not touched, so it keeps its focus and stays open.
import { el, fill } from './dom.js';

/** @import { Child } from './dom.js' */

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
