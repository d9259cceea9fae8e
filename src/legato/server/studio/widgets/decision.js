// Deciding on something that waits: an approval, or a question. Nothing here ever takes the focus by itself.
import { button, el, fill, form, labelled } from '../lib/dom.js';
import { asText, parseTypedObject } from '../lib/json.js';
import { schemaField } from './schema-form.js';
import { problem } from './status.js';

/** @import { Schema } from '../lib/schema.js' */
/** @typedef {{ approved: boolean, reason?: string, args?: unknown }} Approval */

let mayEdit = true;
let isEndUser = false;

/** @param {{ allowsEditedArguments: boolean, signedIn: string | null }} server */
export function setRights({ allowsEditedArguments, signedIn }) {
  mayEdit = allowsEditedArguments;
  isEndUser = signedIn !== null;
}

/**
 * Whether a wait in the user's own run is somebody else's to answer.
 * @param {{ approver?: string | null }} wait
 */
export function isForStaff({ approver }) {
  return isEndUser && Boolean(approver);
}

/**
 * @param {unknown} args The call's arguments, or undefined if there are none to edit.
 * @param {(approval: Approval) => void} decide
 */
export function approvalControls(args, decide, { isByStaff = false } = {}) {
  const original = asText(args);
  const editor = el('textarea', { class: 'json', spellcheck: 'false' }, original);
  const editorField = labelled('Edited arguments', editor);
  const reason = el('input', { 'aria-label': 'Reason for denying', placeholder: 'Reason, if you deny' });
  const complaint = el('div');
  editorField.hidden = true;

  function approve() {
    try {
      const edited = editor.value === original ? undefined : parseTypedObject('Edited arguments', editor.value);
      fill(complaint);
      decide({ approved: true, args: edited });
    } catch (error) {
      fill(complaint, problem(error));
    }
  }

  const editButton = button('Edit arguments', () => {
    editorField.hidden = false;
    editor.focus();
    editButton.remove();
  });
  const controls = [
    button('Approve', approve, { class: 'primary' }),
    button('Deny', () => decide({ approved: false, reason: reason.value.trim() || undefined })),
    (mayEdit || isByStaff) && args !== undefined && editButton,
    reason,
  ];
  return el('div', { class: 'stack' }, editorField, complaint, el('div', { class: 'row' }, controls));
}

/**
 * @param {{ name: string, schema: Schema | null | undefined, submitLabel: string }} question
 * @param {(value: unknown) => void} answer
 */
export function answerForm({ name, schema, submitLabel }, answer) {
  const field = schemaField(name, schema);
  const complaint = el('div');
  function submit() {
    try {
      const value = field.read();
      fill(complaint);
      answer(value);
    } catch (error) {
      fill(complaint, problem(error));
    }
  }
  const submitButton = el('button', { class: 'primary' }, submitLabel);
  return form(submit, { class: 'stack' }, field.element, complaint, el('div', { class: 'row' }, submitButton));
}
