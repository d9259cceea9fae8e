// What has been typed into a form, kept through a reload.
import { hasSecretKey, namesSecret } from '../lib/secrets.js';
import { tabSlot } from '../lib/storage.js';

/**
 * Put the draft back into the controls, and keep each change. A control without a `name` is not kept, nor is a secret.
 * @param {HTMLElement} container
 * @param {string} key Names what the form is for.
 * @returns {() => void} Forgets the draft.
 */
export function keepDraft(container, key) {
  const slot = tabSlot(`form.${key}`, /** @type {Record<string, string | boolean>} */ ({}));
  for (const [name, value] of Object.entries(slot.read())) {
    /** @type {HTMLInputElement | null} */
    const control = container.querySelector(`[name="${CSS.escape(name)}"]`);
    if (typeof value === 'boolean') control?.toggleAttribute('checked', value);
    else if (control) control.value = value;
    control?.dispatchEvent(new Event('change')); // This may bring up the controls that come later in the draft.
  }
  container.addEventListener('input', ({ target }) => {
    const { name, type, value, checked } = /** @type {HTMLInputElement} */ (target);
    const draft = { ...slot.read(), [name]: type === 'checkbox' ? checked : value };
    if (!name || namesSecret(name) || hasSecretKey(value)) delete draft[name];
    slot.write(draft);
  });
  return () => slot.write(null);
}
