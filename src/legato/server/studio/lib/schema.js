// Reading JSON Schemas.

/**
 * @typedef {object} Schema
 * @property {string | string[]} [type]
 * @property {string} [$ref]
 * @property {string} [format]
 * @property {string} [pattern]
 * @property {string} [description]
 * @property {boolean} [writeOnly]
 * @property {unknown} [default]
 * @property {unknown} [const]
 * @property {unknown[]} [enum]
 * @property {unknown[]} [examples]
 * @property {Schema[]} [anyOf]
 * @property {Schema[]} [oneOf]
 * @property {Schema} [items]
 * @property {Schema[]} [prefixItems]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema | boolean} [additionalProperties]
 * @property {string[]} [required]
 */

const DEEPEST_EXAMPLE = 5;
/** @type {Record<string, unknown>} */
const EXAMPLE_BY_TYPE = { string: 'text', integer: 1, number: 1, boolean: true };

/**
 * A schema with its reference followed and, if it is one type or null, without the null.
 * @param {Schema} given
 * @param {object} root The document that references point into.
 * @returns {{ schema: Schema, isNullable: boolean }}
 */
export function resolveSchema(given, root) {
  const schema = followReference(given, root);
  const { anyOf = [], ...rest } = schema;
  const members = anyOf.filter((member) => member.type !== 'null');
  const isNullable = members.length < anyOf.length;
  if (members.length !== 1) return { schema, isNullable };
  return { schema: { ...followReference(members[0], root), ...rest }, isNullable };
}

/**
 * @param {Schema} schema
 * @param {object} root
 * @returns {Schema}
 */
function followReference({ $ref, ...rest }, root) {
  if (!$ref) return rest;
  /** @type {any} */
  let target = root;
  for (const key of $ref.split('/').slice(1)) target = target?.[key];
  return { ...target, ...rest };
}

/**
 * A small value of the schema's shape, with only the required properties.
 * @param {Schema} given
 * @param {object} root
 * @returns {unknown}
 */
export function exampleOf(given, root, depth = 0) {
  const { schema } = resolveSchema(given, root);
  const stated = schema.examples?.[0] ?? schema.default ?? schema.const ?? schema.enum?.[0];
  if (stated !== undefined) return stated;
  if (depth > DEEPEST_EXAMPLE) return null;
  const members = schema.anyOf ?? schema.oneOf;
  if (members) return exampleOf(members[0], root, depth + 1);
  if (schema.type === 'array') return schema.items ? [exampleOf(schema.items, root, depth + 1)] : [];
  if (schema.type !== 'object') return EXAMPLE_BY_TYPE[String(schema.type)] ?? null;
  const names = schema.required ?? [];
  return Object.fromEntries(names.map((name) => [name, exampleOf(schema.properties?.[name] ?? {}, root, depth + 1)]));
}
