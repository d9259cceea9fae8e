// Form fields from a JSON Schema. What has no simple field is typed as JSON, and the server validates all of it.
import { el, labelled, select, uniqueId } from '../lib/dom.js';
import { asText, parseTypedJson } from '../lib/json.js';
import { exampleOf, resolveSchema } from '../lib/schema.js';
import { declaresSecret } from '../lib/secrets.js';

/** @import { Schema } from '../lib/schema.js' */

/**
 * `read` gives undefined for an optional field that is left empty, and throws if the field cannot be read.
 * @typedef {{ element: HTMLElement, read: () => unknown }} Field
 */
/** @typedef {{ name: string, path: string, schema: Schema, root: Schema, isRequired: boolean, depth: number }} Place */

const DEEPEST_FIELDSET = 3;
const NUMBER = /^([-+]?)0*(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
/** @type {Record<string, string | undefined>} */
const PICKERS = { date: 'date', time: 'time', 'date-time': 'datetime-local' };

/**
 * @param {string} name
 * @param {Schema | null | undefined} schema
 */
export function schemaField(name, schema) {
  const root = schema ?? {};
  return fieldFor({ name, path: name, schema: root, root, isRequired: true, depth: 0 });
}

/**
 * @param {Place} given
 * @returns {Field}
 */
function fieldFor(given) {
  const { schema, isNullable } = resolveSchema(given.schema, given.root);
  const place = { ...given, schema, isRequired: given.isRequired && !isNullable };
  const field = chooseField(place, isNullable);
  if (!given.isRequired || !isNullable) return field;
  return { element: field.element, read: () => field.read() ?? null };
}

/**
 * @param {Place} place
 * @param {boolean} isNullable
 */
function chooseField(place, isNullable) {
  const { schema } = place;
  if (schema.enum) return choiceField(place, schema.enum);
  if ('const' in schema) return choiceField(place, [schema.const]);
  if (schema.type === 'boolean') return choiceField(place, [true, false]);
  if (PICKERS[schema.format ?? '']) return timeField(place);
  if (schema.format === 'password') return passwordField(place);
  if (schema.type === 'string') return textField(place);
  if (isNumber(schema) || isDecimal(schema)) return numberField(place);
  const item = resolveSchema(schema.items ?? {}, place.root).schema;
  if (item.type === 'string' || isNumber(item) || isDecimal(item)) return listField(place, item);
  if (!schema.properties || place.depth >= DEEPEST_FIELDSET) return jsonField(place);
  return place.isRequired || (schema.default && !isNullable) ? objectField(place) : optionalObjectField(place);
}

/** @param {Schema | undefined} schema */
function isNumber(schema) {
  return schema?.type === 'integer' || schema?.type === 'number';
}

/**
 * pydantic describes a `Decimal` as a number or a string.
 * @param {Schema} schema
 */
function isDecimal({ anyOf = [] }) {
  const types = anyOf.map(({ type }) => type).filter((type) => type !== 'null');
  return types.join() === 'number,string';
}

/**
 * The fields are made when they are first wanted, since a type may contain itself.
 * @param {Place} place
 * @returns {Field}
 */
function optionalObjectField(place) {
  /** @type {Field | undefined} */
  let inner;
  const slot = el('div');
  const tick = el('input', {
    type: 'checkbox',
    name: `${place.path}?`,
    checked: Boolean(place.schema.default),
    onchange: toggle,
  });
  function toggle() {
    inner ??= objectField({ ...place, depth: Math.max(place.depth, 1) });
    slot.replaceChildren(...(tick.checked ? [inner.element] : []));
  }
  if (tick.checked) toggle();
  return {
    element: el('div', { class: 'stack' }, el('label', {}, tick, ` Give ${place.name}`), slot),
    read: () => (tick.checked ? inner?.read() : emptied(place)),
  };
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function timeField(place) {
  const type = PICKERS[place.schema.format ?? ''];
  const given = String(place.schema.default ?? '');
  const value = type === 'datetime-local' && given ? asLocalTime(given) : given;
  const control = el('input', { type, required: place.isRequired, step: 'any', value });
  const start = control.value;
  function read() {
    if (given && control.value === start) return given; // The picker shows neither a time zone nor microseconds.
    if (!control.value) return emptied(place);
    return type === 'datetime-local' ? new Date(control.value).toISOString() : control.value;
  }
  return { element: described(place, control), read };
}

/** @param {string} moment */
function asLocalTime(moment) {
  const date = new Date(moment);
  date.setUTCMinutes(date.getUTCMinutes() - date.getTimezoneOffset());
  return date.toJSON()?.replace(/\.\d+Z$/, '');
}

/**
 * @param {Place} place
 * @param {Schema} item
 * @returns {Field}
 */
function listField(place, item) {
  const start = Array.isArray(place.schema.default) ? place.schema.default.map(asText).join('\n') : '';
  const control = el('textarea', { rows: 2, placeholder: 'One item on each line' }, start);
  const jsonStart = item.type === 'string' ? /^\[\s*["\]]/ : /^\[/; // A text may begin like "[urgent]".
  function read() {
    const text = control.value.trim();
    if (!text) return place.isRequired || start ? [] : undefined;
    if (jsonStart.test(text)) return parseTypedJson(place.name, text);
    const items = text.split(/\s*\n\s*/);
    return isNumber(item) ? items.map((each) => parseNumber(place.name, each)) : items;
  }
  return { element: described(place, control, item.enum && `Any of: ${item.enum.join(', ')}.`), read };
}

/**
 * What an empty field stands for. If the user has removed a default, that default must not be what is sent.
 * @param {Place} place
 */
function emptied({ schema }) {
  return schema.default === undefined || schema.default === null ? undefined : null;
}

/**
 * This keeps every digit.
 * @param {string} name
 * @param {string} text
 */
function parseNumber(name, text) {
  const [, sign, digits, exponent = ''] = NUMBER.exec(text) ?? [];
  if (!digits) throw new Error(`${name}: write a number, such as 12 or 0.5.`);
  return parseTypedJson(
    name,
    `${sign === '-' ? sign : ''}${digits.replace(/^\./, '0.').replace(/\.$/, '')}${exponent}`,
  );
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function objectField({ name, path, schema, root, depth }) {
  const defaults = Object(schema.default);
  const fields = Object.entries(schema.properties ?? {}).map(([key, property]) => {
    const isRequired = schema.required?.includes(key) ?? false;
    const own = Object.hasOwn(defaults, key) ? { ...property, default: defaults[key] } : property;
    return { key, ...fieldFor({ name: key, path: `${path}.${key}`, schema: own, root, isRequired, depth: depth + 1 }) };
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
  const options = choices.map((choice) => [JSON.stringify(choice), choiceLabel(choice)]);
  const control = select([['', 'Choose…'], ...options], JSON.stringify(place.schema.default));
  control.required = place.isRequired;
  return {
    element: described(place, control),
    read: () => (control.value ? choices[control.selectedIndex - 1] : emptied(place)),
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
  const start = String(place.schema.default ?? '');
  const control = el('textarea', { rows: 1, placeholder: place.schema.format, required: place.isRequired }, start);
  return {
    element: described(place, control),
    read: () => (control.value || start ? control.value : undefined),
  };
}

/**
 * A schema has only asterisks for a secret's default, so the field starts empty.
 * @param {Place} place
 * @returns {Field}
 */
function passwordField(place) {
  const control = el('input', { type: 'password', autocomplete: 'off', required: place.isRequired });
  return { element: described(place, control), read: () => control.value || undefined };
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function numberField(place) {
  const { schema } = place;
  const value = schema.default === undefined || schema.default === null ? '' : asText(schema.default);
  const control = el('input', { value, required: place.isRequired, placeholder: String(schema.type ?? 'number') });
  function read() {
    const text = control.value.trim();
    if (!text) return emptied(place);
    const number = parseNumber(place.name, text);
    return isDecimal(schema) ? text : number;
  }
  return { element: described(place, control), read };
}

/**
 * @param {Place} place
 * @returns {Field}
 */
function jsonField(place) {
  const text = JSON.stringify(place.schema.default ?? undefined, null, 2);
  const example = exampleOf({ ...place.schema, default: undefined }, place.root);
  const control = el('textarea', { class: 'json', rows: 2, spellcheck: 'false', placeholder: 'JSON' }, text);
  function read() {
    if (control.value.trim()) return parseTypedJson(place.name, control.value);
    return place.isRequired ? null : emptied(place);
  }
  const hint = example === null ? undefined : `JSON, such as ${JSON.stringify(example)}`;
  return { element: described(place, control, hint), read };
}

/**
 * The control with its label and its hint. It also gets the name under which a draft keeps it, unless it is a secret.
 * @param {Place} place
 * @param {HTMLElement} control
 * @param {string} [howToFill]
 */
function described({ name, path, schema, root, isRequired }, control, howToFill) {
  if (!declaresSecret(schema, root)) control.setAttribute('name', path);
  const field = labelled(isRequired ? name : `${name} (optional)`, control);
  const text = [schema.description, howToFill].filter(Boolean).join(' ');
  if (text) {
    const hint = el('p', { class: 'quiet', id: uniqueId() }, text);
    control.setAttribute('aria-describedby', hint.id);
    field.append(hint);
  }
  return field;
}
