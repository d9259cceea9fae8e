// What one route takes and gives.
import { disclosure, el } from '../lib/dom.js';
import { resolveSchema } from '../lib/schema.js';
import { namedValue } from '../widgets/values.js';
import { curlCommand } from './curl.js';

/** @import { Schema } from '../lib/schema.js' */
/** @import { Document, Names, Operation, Route } from './types.js' */
/** @typedef {{ name: string, schema: Schema, isRequired: boolean }} Field */

/**
 * @param {Route} route
 * @param {Document} api
 * @param {Names} names
 */
export function routeDetails(route, api, names) {
  const { description, parameters = [], requestBody, responses } = route.operation;
  const query = parameters
    .filter((parameter) => parameter.in === 'query')
    .map(({ name, schema, required }) => ({ name, schema, isRequired: required ?? false }));
  const body = fieldsOf(requestBody?.content['application/json']?.schema ?? {}, api);
  const failures = Object.entries(responses).filter(([status]) => !status.startsWith('2'));
  const failureRows = failures.map(([status, failure]) =>
    el('tr', {}, el('td', {}, status), el('td', {}, withCode(failure.description ?? ''))),
  );
  return el(
    'div',
    { class: 'stack' },
    description && el('p', {}, withCode(description)),
    namedValue('Request', curlCommand(route, api, names)),
    replyView(route.operation, api),
    query.length > 0 && disclosure('Query', () => fieldTable(query, api)),
    body.length > 0 && disclosure('Body', () => fieldTable(body, api)),
    failures.length > 0 &&
      disclosure('Failures', () => el('table', { class: 'listing' }, el('tbody', {}, failureRows))),
  );
}

/**
 * @param {Operation} operation
 * @param {Document} api
 */
function replyView(operation, api) {
  const [mediaType, { schema = {} } = {}] = Object.entries(operation.responses['200']?.content ?? {})[0] ?? [];
  const isJson = mediaType === 'application/json';
  const fields = isJson ? fieldsOf(schema, api) : [];
  const shape = isJson ? `JSON: ${typeName(schema)}` : (mediaType ?? 'No content');
  return el(
    'div',
    { class: 'reply' },
    el('p', { class: 'caption' }, 'Reply'),
    fields.length > 0 ? fieldTable(fields, api) : el('p', {}, shape),
  );
}

/**
 * The fields of an object. Any other schema has none.
 * @param {Schema} given
 * @param {Document} api
 * @returns {Field[]}
 */
function fieldsOf(given, api) {
  const { schema } = resolveSchema(given, api);
  const { properties = {}, required = [] } = schema;
  const fields = Object.entries(properties).map(([name, property]) => ({
    name,
    schema: property,
    isRequired: required.includes(name),
  }));
  return fields.toSorted((first, second) => Number(second.isRequired) - Number(first.isRequired));
}

/**
 * @param {Field[]} fields
 * @param {Document} api
 * @returns {HTMLElement}
 */
function fieldTable(fields, api) {
  const rows = fields.map(({ name, schema, isRequired }) => {
    const resolved = resolveSchema(schema, api).schema;
    const inner = fieldsOf(resolved.items ?? resolved, api);
    const type = typeName(schema);
    return el(
      'tr',
      {},
      el('td', {}, el('code', {}, isRequired ? name : `${name}?`)),
      el(
        'td',
        {},
        inner.length > 0 ? disclosure(type, () => fieldTable(inner, api)) : type,
        schema.description && el('p', { class: 'quiet' }, withCode(schema.description)),
      ),
    );
  });
  return el('table', { class: 'listing' }, el('tbody', {}, rows));
}

/**
 * A description, with what stands between backticks as code.
 * @param {string} text
 */
function withCode(text) {
  return text.split('`').map((piece, index) => (index % 2 === 1 ? el('code', {}, piece) : piece));
}

/**
 * @param {Schema} schema
 * @returns {string}
 */
function typeName(schema) {
  const members = schema.anyOf ?? schema.oneOf;
  const values = schema.additionalProperties;
  if (schema.$ref) return schema.$ref.split('/').at(-1) ?? '';
  if (members) return [...new Set(members.map((member) => typeName(member)))].join(' or ');
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(' or ');
  if ('const' in schema) return JSON.stringify(schema.const);
  if (schema.items) return `list of ${typeName(schema.items)}`;
  if (typeof values === 'object') return `${typeName(values)} by name`;
  return String(schema.type ?? 'any value');
}
