// What the page keeps in the browser. A browser may refuse to store, and the page then goes on without.
import { parseJson } from './json.js';

/**
 * @template T
 * @typedef {{ read(): T, write(value: T | null): void }} Slot
 */

/**
 * A value that lasts as long as the tab, reloads included.
 * @template T
 * @param {string} name
 * @param {T} fallback
 * @returns {Slot<T>}
 */
export function tabSlot(name, fallback) {
  return slot(() => sessionStorage, name, fallback);
}

/**
 * A value that all tabs share, and that outlasts them.
 * @template T
 * @param {string} name
 * @param {T} fallback
 * @returns {Slot<T>}
 */
export function lastingSlot(name, fallback) {
  return slot(() => localStorage, name, fallback);
}

/**
 * @template T
 * @param {() => Storage} storage
 * @param {string} name
 * @param {T} fallback
 * @returns {Slot<T>}
 */
function slot(storage, name, fallback) {
  const key = `legato.studio.${name}`;
  return {
    read() {
      try {
        return parseJson(storage().getItem(key) ?? 'null') ?? fallback;
      } catch {
        return fallback;
      }
    },
    write(value) {
      try {
        storage().removeItem(key); // If the new value does not fit, the old value must not stand in for it.
        if (value !== null) storage().setItem(key, JSON.stringify(value));
      } catch (error) {
        console.warn(`The browser did not store ${name}.`, error);
      }
    },
  };
}
