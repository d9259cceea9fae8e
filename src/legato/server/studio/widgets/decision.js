// Deciding on something that waits: an approval, or a question. Nothing here ever takes the focus by itself.
import { button, el, fill, form, labelled } from '../lib/dom.js';
import { asText, parseTypedObject } from '../lib/json.js';
import { keepDraft } from './form-draft.js';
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
 * @param {{ args: unknown, draftKey: string, isByStaff?: boolean }} call Without `args`, there is nothing to edit.
 * @param {(approval: Approval) => Promise<void>} decide Rejects if the decision is refused.
 */
export function approvalControls({ args, draftKey, isByStaff = false }, decide) {
  const original = asText(args);
  const editor = el('textarea', { name: 'args', class: 'json', spellcheck: 'false', onchange: showEditor }, original);
  const editorField = labelled('Edited arguments', editor);
  const reason = el('input', {
    name: 'reason',
    'aria-label': 'Reason for denying',
    placeholder: 'Reason, if you deny',
  });
  const complaint = el('div');
  editorField.hidden = true;

  function showEditor() {
    editorField.hidden = false;
    editButton.remove();
  }

  function approve() {
    const edited = editor.value === original ? undefined : parseTypedObject('Edited arguments', editor.value);
    return decide({ approved: true, args: edited });
  }

  function deny() {
    return decide({ approved: false, reason: reason.value.trim() || undefined });
  }

  const editButton = button('Edit arguments', () => {
    showEditor();
    editor.focus();
  });
  const controls = [
    button('Approve', () => attempt(approve), { class: 'primary' }),
    button('Deny', () => attempt(deny)),
    (mayEdit || isByStaff) && args !== undefined && editButton,
    reason,
  ];
  const element = el('div', { class: 'stack' }, editorField, complaint, el('div', { class: 'row' }, controls));
  const attempt = sender(complaint, keepDraft(element, draftKey));
  return element;
}

/**
 * @param {{ name: string, schema: Schema | null | undefined, submitLabel: string, draftKey: string }} question
 * @param {(value: unknown) => Promise<void>} answer Rejects if the answer is refused.
 * @param {() => Promise<void>} [deny] For a question that may go unanswered.
 */
export function answerForm({ name, schema, submitLabel, draftKey }, answer, deny) {
  const field = schemaField(name, schema);
  const complaint = el('div');
  const buttons = [el('button', { class: 'primary' }, submitLabel), deny && button('Deny', () => attempt(deny))];
  const element = form(
    () => attempt(() => answer(field.read())),
    { class: 'stack' },
    field.element,
    complaint,
    el('div', { class: 'row' }, buttons),
  );
  const attempt = sender(complaint, keepDraft(element, draftKey));
  return element;
}

/**
 * Sends one thing at a time. Whether the page or the server refuses it, the reason stands in the form.
 * @param {HTMLElement} complaint
 * @param {() => void} onTaken
 * @returns {(send: () => Promise<void>) => Promise<void>}
 */
function sender(complaint, onTaken) {
  let isSending = false;
  return async (send) => {
    if (isSending) return;
    isSending = true;
    fill(complaint);
    try {
      await send();
      onTaken();
    } catch (error) {
      fill(complaint, problem(error));
      requestAnimationFrame(() => complaint.scrollIntoView({ block: 'nearest' })); // The form may be hidden until then.
    }
    isSending = false;
  };
}
