// Requests to the server. Paths are relative, so that the studio works wherever the app is mounted.
import { parseJson } from './json.js';
import { tabSlot } from './storage.js';

/** @typedef {Record<string, string | number | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Query} [query]
 * @property {unknown} [body]
 * @property {AbortSignal} [signal]
 * @property {string} [token]
 * @property {boolean} [isQuiet] For a request that the user did not ask for: a 401 does not open the sign-in dialog.
 */

export const TOKEN_SLOT = 'token';
const storedToken = tabSlot(TOKEN_SLOT, '');
let token = storedToken.read();

/** Dispatches `refused` whenever the server asks for credentials. */
export const credentials = new EventTarget();

/** A request that the server refused, or with the status 0 a request that got no whole answer. */
export class RequestError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return token !== '';
}

/** @param {string} value */
export function setToken(value) {
  token = value;
  storedToken.write(value);
}

/**
 * A template tag for paths, which escapes what is put into them.
 * @param {TemplateStringsArray} literals
 * @param {...string} values
 */
export function path(literals, ...values) {
  return String.raw(literals, ...values.map(encodeURIComponent));
}

/**
 * A query string without the entries that have no value.
 * @param {Query} query
 */
export function queryString(query) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value || value === 0) parameters.set(name, String(value));
  }
  return parameters.toString();
}

/**
 * Make a request under `api/`. It is a POST if it has a body.
 * @param {string} route
 * @param {Options} [options]
 */
export async function request(route, { method, query = {}, body, signal, isQuiet, token: bearer = token } = {}) {
  const headers = new Headers({ 'content-type': 'application/json' });
  if (bearer) headers.set('authorization', `Bearer ${bearer}`);
  const url = [`api/${route}`, queryString(query)].filter(Boolean).join('?');
  const init = { method: method ?? (body ? 'POST' : 'GET'), headers, body: JSON.stringify(body), signal };
  const response = await overNetwork(fetch(url, init), 'The server cannot be reached.');
  if (response.ok) return response;
  const isTokenCurrent = bearer === token; // The user may have signed in again while the request was on its way.
  if (response.status === 401 && isTokenCurrent && !isQuiet) credentials.dispatchEvent(new Event('refused'));
  const refusal = await response.json().catch(() => null);
  throw new RequestError(
    reasonOf(refusal?.error) ?? `The server answered with status ${response.status}.`,
    response.status,
  );
}

/**
 * The page's user has written none of the request's own fields, such as `messages`, so their names are left out.
 * @param {string | undefined} error
 */
export function reasonOf(error) {
  return error?.replace(/^(body|messages|inputData|resumeData): /, '');
}

/**
 * Make a request, and give the JSON of its reply.
 * @param {string} route
 * @param {Options} [options]
 */
export async function requestJson(route, options) {
  const response = await request(route, options);
  return parseJson(await overNetwork(response.text(), 'The connection was lost.'));
}

/**
 * The JSON of a reply's server-sent events.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* readRecords(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  while (true) {
    const { done, value } = await overNetwork(reader.read(), 'The connection was lost.');
    if (done) return;
    const records = (unfinished + value).split('\n\n');
    unfinished = records.pop() ?? '';
    for (const record of records) {
      const data = record.replace(/^data: /, '');
      if (data.startsWith('{')) yield parseJson(data); // Anything else is a comment or the end mark.
    }
  }
}

/**
 * Browsers report every failure of the network as a `TypeError`, each in its own words.
 * @template T
 * @param {Promise<T>} work
 * @param {string} message
 */
async function overNetwork(work, message) {
  try {
    return await work;
  } catch (error) {
    throw error instanceof TypeError ? new RequestError(message, 0) : error;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
