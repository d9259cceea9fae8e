// Badges and notices.
import { messageOf } from '../lib/api.js';
import { button, el } from '../lib/dom.js';

/** @import { Child } from '../lib/dom.js' */
/** @typedef {'good' | 'bad' | 'warning' | 'busy' | 'plain'} Tone */

/** @type {Record<Tone, string[]>} */
const STATUSES_BY_TONE = {
  good: ['done', 'ok', 'stop', 'stop-condition', 'success', 'approved', 'answered'],
  bad: ['error', 'failed'], // These two are what the plots count as failures.
  warning: [
    'tripwire',
    'content-filter',
    'interrupted',
    'fallback',
    'bad reply',
    'waits for staff',
    'needs approval',
    'needs an answer',
    'needs a result',
    'unknown',
    'unfinished',
    'length',
    'max-steps',
    'paused',
    'suspended',
    'tool-calls',
  ],
  busy: ['running', 'waiting', 'queued'],
  plain: [],
};

/**
 * The colour of a call's, a span's, a run's or a step's status.
 * @param {string} status
 */
export function toneOf(status) {
  const found = Object.entries(STATUSES_BY_TONE).find(([, statuses]) => statuses.includes(status));
  return found?.[0] ?? 'plain';
}

/** @param {string} status */
export function badge(status) {
  return el('span', { class: `badge ${toneOf(status)}` }, status);
}

/**
 * @param {Tone} tone
 * @param {...Child} children
 */
export function notice(tone, ...children) {
  return el('p', { class: `notice ${tone}` }, ...children);
}

/**
 * What went wrong, which a screen reader says at once.
 * @param {unknown} error
 * @param {() => unknown} [retry]
 */
export function problem(error, retry) {
  const retryButton = retry && button('Try again', retry, { class: 'small' });
  return el('p', { class: 'notice bad', role: 'alert' }, el('span', {}, messageOf(error)), retryButton);
}

/**
 * What a view shows in place of a list that has nothing in it.
 * @param {string} heading
 * @param {...Child} children
 */
export function emptyState(heading, ...children) {
  return el('div', { class: 'empty' }, el('h2', {}, heading), ...children);
}
