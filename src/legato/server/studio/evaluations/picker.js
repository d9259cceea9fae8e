// Choosing an evaluation's file. The tab keeps the file, so it is still chosen after a reload.
import { el, labelled } from '../lib/dom.js';
import { tabSlot } from '../lib/storage.js';

/**
 * @param {string} label
 * @param {() => unknown} onChange
 */
export function evaluationPicker(label, onChange) {
  const slot = tabSlot(`evaluation.${label}`, /** @type {{ name: string, text: string } | null} */ (null));
  const input = el('input', { type: 'file', accept: '.json', onchange: keep });
  const kept = slot.read();
  if (kept) {
    const transfer = new DataTransfer();
    transfer.items.add(new File([kept.text], kept.name));
    input.files = transfer.files;
  }

  async function keep() {
    const file = input.files?.[0];
    slot.write(file ? { name: file.name, text: await file.text() } : null);
    onChange();
  }

  return { element: labelled(label, input), read: () => slot.read()?.text };
}
