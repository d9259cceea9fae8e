// Telling which fields may hold a secret, so that the page does not store them.
import { resolveSchema } from './schema.js';

/** @import { Schema } from './schema.js' */

const SECRET_WORD =
  /(password|passwd|passphrase|passcode|secret|credential)|\b(token|pwd|pin|otp|cvv|cvc|authorization|(api|access|private) ?key)\b/i;
const JSON_KEY = /"[^"\n]*"(?=\s*:)/g;

/** @param {string} name Such as `api_key` or `accessToken`. */
export function namesSecret(name) {
  return SECRET_WORD.test(name.replace(/([a-z])([A-Z])/g, '$1 $2').replace(/[^a-z]+/gi, ' '));
}

/** @param {string} text JSON, which may be unfinished. */
export function hasSecretKey(text) {
  return text.match(JSON_KEY)?.some(namesSecret) ?? false;
}

/**
 * Whether a schema marks its value, or any part of it, as a secret. pydantic does that for a `SecretStr`.
 * @param {Schema} given
 * @param {object} root
 * @param {Set<Schema>} seen A type may contain itself.
 * @returns {boolean}
 */
export function declaresSecret(given, root, seen = new Set()) {
  if (seen.has(given)) return false;
  seen.add(given);
  const { schema } = resolveSchema(given, root);
  if (schema.format === 'password' || schema.writeOnly) return true;
  const { properties = {}, items, prefixItems, additionalProperties, anyOf, oneOf } = schema;
  const parts = [Object.values(properties), items, prefixItems, additionalProperties, anyOf, oneOf].flat();
  return parts.some((part) => typeof part === 'object' && declaresSecret(part, root, seen));
}
