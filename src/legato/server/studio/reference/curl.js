// A route as a command for the shell.
import { exampleOf, resolveSchema } from '../lib/schema.js';

/** @import { Schema } from '../lib/schema.js' */
/** @import { Document, Names, Parameter, Route } from './types.js' */

/**
 * @param {Route} route
 * @param {Document} api
 * @param {Names} names
 */
export function curlCommand({ method, path, operation }, api, names) {
  const url = new URL(
    `.${path.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(valueFor(name, names)))}`,
    location.href,
  );
  for (const { name } of (operation.parameters ?? []).filter(isNeededInQuery))
    url.searchParams.set(name, valueFor(name, names));
  const schema = operation.requestBody?.content['application/json']?.schema;

  const lines = [method === 'GET' ? `curl ${quoted(url.href)}` : `curl -X ${method} ${quoted(url.href)}`];
  if (operation.security) lines.push('-H "Authorization: Bearer $LEGATO_TOKEN"');
  if (schema) {
    lines.push("-H 'Content-Type: application/json'", `-d ${quoted(JSON.stringify(bodyFor(schema, api, names)))}`);
  }
  return lines.join(' \\\n  ');
}

/**
 * @param {Schema} schema
 * @param {Document} api
 * @param {Names} names
 */
function bodyFor(schema, api, { workflowInput }) {
  const takesInput = resolveSchema(schema, api).schema.properties?.inputData !== undefined;
  return takesInput && workflowInput ? { inputData: exampleOf(workflowInput, workflowInput) } : exampleOf(schema, api);
}

/**
 * The resource is optional only for a caller who is signed in, or who names a thread.
 * @param {Parameter} parameter
 */
function isNeededInQuery(parameter) {
  return parameter.in === 'query' && (parameter.required || parameter.name === 'resourceId');
}

/**
 * A real name where one is known, and otherwise a placeholder such as THREAD_ID.
 * @param {string} parameter
 * @param {Names} names
 */
function valueFor(parameter, names) {
  /** @type {Record<string, string | undefined>} */
  const known = { AGENT_ID: names.agent, WORKFLOW_ID: names.workflow };
  const placeholder = parameter.replace(/[A-Z]/g, '_$&').toUpperCase();
  return known[placeholder] ?? placeholder;
}

/**
 * One word for a POSIX shell, whatever the text holds.
 * @param {string} text
 */
function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
