// The address holds the whole view, so that a reload, the Back button and a copied link all show the same thing.
import { queryString } from './api.js';

/** @typedef {Record<string, string | undefined>} Address */

/** @returns {Address} */
export function currentAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Address} address */
export function hrefOf(address) {
  return `#${queryString(address)}`;
}

/** @param {Address} address */
export function goTo(address) {
  location.hash = hrefOf(address);
}

/**
 * Write down what is already shown, without a new entry in the history.
 * @param {Address} address
 */
export function amendAddress(address) {
  history.replaceState(null, '', hrefOf(address));
}

/** A random id for a thread, a message or a run. `crypto.randomUUID` is missing on plain HTTP. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
