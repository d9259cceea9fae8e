// What the page keeps in the browser. A browser may refuse to store, and the page then goes on without.
import { parseJson } from './json.js';

const TAB_PREFIX = 'legato.studio.';
/** @type {Map<string, string>} What the browser refused to store lasts as long as the page. */
const unstored = new Map();

/**
 * A JSON value that lasts as long as the tab, reloads included.
 * @template T
 * @param {string} name
 * @param {T} fallback
 */
export function tabSlot(name, fallback) {
  const key = TAB_PREFIX + name;
  return {
    /** @returns {T} */
    read: () => orNull(() => parseJson(unstored.get(key) ?? sessionStorage.getItem(key) ?? 'null')) ?? fallback,
    /** @param {T | null} value */
    write(value) {
      unstored.delete(key);
      orNull(() => sessionStorage.removeItem(key)); // If the new value does not fit, the old must not stand in for it.
      if (value === null) return;
      const text = JSON.stringify(value);
      if (orNull(() => sessionStorage.setItem(key, text)) === null) unstored.set(key, text);
    },
  };
}

/**
 * Empty every `tabSlot`. An app that mounts the studio may have keys of its own, which stay.
 * @param {...string} spared The names of slots that stay too.
 */
export function clearTabSlots(...spared) {
  const keys = orNull(() => Object.keys(sessionStorage)) ?? [];
  for (const key of keys) {
    if (key.startsWith(TAB_PREFIX) && !spared.includes(key.slice(TAB_PREFIX.length))) sessionStorage.removeItem(key);
  }
}

/**
 * A string that all tabs share, and that outlasts them.
 * @param {string} name
 * @param {string} fallback
 */
export function lastingSlot(name, fallback) {
  const key = `legato.${name}`;
  return {
    read: () => orNull(() => localStorage.getItem(key)) || fallback,
    /** @param {string} value */
    write(value) {
      orNull(() => localStorage.setItem(key, value));
    },
  };
}

/**
 * @template T
 * @param {() => T} useStorage
 */
function orNull(useStorage) {
  try {
    return useStorage();
  } catch (error) {
    console.warn("The browser's storage cannot be used.", error);
    return null;
  }
}
