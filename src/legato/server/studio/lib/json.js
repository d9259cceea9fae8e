// JSON that keeps every digit. A plain `JSON.parse` would round a 64-bit id.

const LONG_NUMBER = /[\d.]{16}/;
const rawJson = /** @type {{ rawJSON(text: string): unknown }} */ (/** @type {unknown} */ (JSON));

/**
 * A number with more digits than JavaScript keeps becomes an object that `JSON.stringify` writes as it was read.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  return LONG_NUMBER.test(text) ? JSON.parse(text, keepDigits) : JSON.parse(text); // The first is far slower.
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} [context]
 */
function keepDigits(_key, value, context) {
  if (typeof value !== 'number' || Number.isSafeInteger(value)) return value;
  const source = context?.source ?? '';
  return LONG_NUMBER.test(source) && String(value) !== source ? rawJson.rawJSON(source) : value;
}

/**
 * Parse what a person typed. The error names the field.
 * @param {string} name
 * @param {string} text
 */
export function parseTypedJson(name, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${name}: this is not JSON. ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}

/**
 * Parse a JSON object that a person typed.
 * @param {string} name
 * @param {string} text
 * @returns {Record<string, unknown>}
 */
export function parseTypedObject(name, text) {
  const value = parseTypedJson(name, text);
  if (!text.trimStart().startsWith('{')) throw new Error(`${name}: write a JSON object, such as {"name": "value"}.`);
  return value;
}

/**
 * A string as it is, and any other value as indented JSON.
 * @param {unknown} value
 */
export function asText(value) {
  return typeof value === 'string' ? value : JSON.stringify(value ?? null, null, 2);
}
