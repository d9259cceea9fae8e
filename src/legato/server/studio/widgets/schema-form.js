// Form fields from a JSON Schema. What has no simple field is typed as JSON, and the server validates all of it.
import { el, labelled, select, uniqueId } from '../lib/dom.js';
import { parseTypedJson } from '../lib/json.js';
import { exampleOf, resolveSchema } from '../lib/schema.js';

/** @import { Schema } from '../lib/schema.js' */

/**
 * `read` gives undefined for an optional field that is left empty, and throws if the field cannot be read.
 * @typedef {{ element: HTMLElement, read: () => unknown }} Field
 */
/** @typedef {{ name: string, schema: Schema, root: Schema, isRequired: boolean, depth: number }} Place */

const DEEPEST_FIELDSET = 3;

/**
 * @param {string} name
 * @param {Schema | null | undefined} schema
 */
export function schemaField(name, schema) {
  const root = schema ?? {};
  return fieldFor({ name, schema: root, root, isRequired: true, depth: 0 });
}

/**
 * @param {Place} given
 * @returns {Field}
 */
function fieldFor(given) {
  const { schema, isNullable } = resolveSchema(given.schema, given.root);
  const place = { ...given, schema, isRequired: given.isRequired && !isNullable };
  const field = chooseField(place);
  if (!given.isRequired || !isNullable) return field;
  return { element: field.element, read: () => field.read() ?? null };
}

/** @param {Place} place */
function chooseField(place) {
  const { schema } = place;
  if (schema.enum) return choiceField(place, schema.enum);
  if (schema.type === 'boolean') return choiceField(place, [true, false]);
  if (schema.type === 'string') return textField(place);
  if (schema.type === 'integer' || schema.type === 'number') return numberField(place);
  if (schema.properties && place.isRequired && place.depth < DEEPEST_FIELDSET) return objectField(place);
  return jsonField(place);
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function objectField({ name, schema, root, depth }) {
  const fields = Object.entries(schema.properties ?? {}).map(([key, property]) => {
    const isRequired = schema.required?.includes(key) ?? false;
    return { key, ...fieldFor({ name: key, schema: property, root, isRequired, depth: depth + 1 }) };
  });
  const elements = fields.map((field) => field.element);
  return {
    element:
      depth === 0
        ? el('div', { class: 'stack' }, elements)
        : el('fieldset', { class: 'stack' }, el('legend', {}, name), elements),
    read: () => Object.fromEntries(fields.map((field) => [field.key, field.read()])),
  };
}

/**
 * @param {Place} place
 * @param {unknown[]} choices
 * @returns {Field}
 */
function choiceField(place, choices) {
  /** @type {[string, string][]} */
  const options = choices.map((choice, index) => [String(index), choiceLabel(choice)]);
  const control = select([['', 'Choose…'], ...options], String(choices.indexOf(place.schema.default)));
  control.required = place.isRequired;
  return {
    element: described(place, control),
    read: () => (control.value ? choices[Number(control.value)] : undefined),
  };
}

/** @param {unknown} choice */
function choiceLabel(choice) {
  if (typeof choice === 'boolean') return choice ? 'Yes' : 'No';
  return String(choice);
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function textField(place) {
  const control = el('textarea', { rows: 1, placeholder: place.schema.format }, String(place.schema.default ?? ''));
  return {
    element: described(place, control),
    read: () => (control.value || place.isRequired ? control.value : undefined),
  };
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function numberField(place) {
  const value = JSON.stringify(place.schema.default ?? undefined);
  const control = el('input', { value, required: place.isRequired, placeholder: String(place.schema.type) });
  function read() {
    const text = control.value.trim();
    if (!text) return undefined;
    if (/^-?[1-9]\d*$/.test(text)) return parseTypedJson(place.name, text); // This keeps every digit of a long id.
    if (!Number.isFinite(Number(text))) throw new Error(`${place.name}: write a number, such as 12 or 0.5.`);
    return Number(text);
  }
  return { element: described(place, control), read };
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function jsonField(place) {
  const start = place.isRequired ? exampleOf(place.schema, place.root) : place.schema.default;
  const text = JSON.stringify(start ?? undefined, null, 2);
  const control = el('textarea', { class: 'json', rows: 2, spellcheck: 'false', placeholder: 'JSON' }, text);
  function read() {
    if (control.value.trim()) return parseTypedJson(place.name, control.value);
    return place.isRequired ? null : undefined;
  }
  return { element: described(place, control), read };
}

/**
 * @param {Place} place
 * @param {HTMLElement} control
 */
function described({ name, schema, isRequired }, control) {
  const field = labelled(isRequired ? name : `${name} (optional)`, control);
  if (schema.description) {
    const hint = el('p', { class: 'quiet', id: uniqueId() }, schema.description);
    control.setAttribute('aria-describedby', hint.id);
    field.append(hint);
  }
  return field;
}
