// The request context that the studio sends. It may hold secrets, so it stays in the tab and out of the address.
import { messageOf } from '../lib/api.js';
import { el, fill, labelled } from '../lib/dom.js';
import { parseTypedObject } from '../lib/json.js';
import { tabSlot } from '../lib/storage.js';

const NAME = 'Request context';

/**
 * The context that was typed for an agent or a workflow, if any. Throws if it is not a JSON object.
 * @param {string} owner
 */
export function readRequestContext(owner) {
  return parseContext(slotOf(owner).read());
}

/** @param {string} owner */
export function requestContextField(owner) {
  const slot = slotOf(owner);
  const attributes = { class: 'json', rows: 2, spellcheck: 'false', placeholder: '{"plan": "pro"}' };
  /** @type {HTMLTextAreaElement} */
  const control = el(
    'textarea',
    { ...attributes, oninput: () => slot.write(control.value), onchange: check },
    slot.read(),
  );
  const complaint = el('p', { class: 'complaint', role: 'status' });
  function check() {
    try {
      parseContext(control.value);
      fill(complaint);
    } catch (error) {
      fill(complaint, messageOf(error));
    }
  }
  check();
  return el('div', {}, labelled(NAME, control), complaint);
}

/** @param {string} owner */
function slotOf(owner) {
  return tabSlot(`context.${owner}`, '');
}

/** @param {string} text */
function parseContext(text) {
  return text.trim() ? parseTypedObject(NAME, text) : undefined;
}
