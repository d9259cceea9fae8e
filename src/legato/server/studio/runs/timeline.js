// A run's spans on one time axis. The times are the server's.
import { amendAddress } from '../lib/address.js';
import { el } from '../lib/dom.js';
import { formatDuration, secondsBetween } from '../lib/format.js';
import { badge, toneOf } from '../widgets/status.js';
import { statusOf, tokenCount } from './describe.js';
import { spanDetails } from './span.js';

/** @import { Address } from '../lib/address.js' */
/** @import { Run, Span } from './types.js' */

/**
 * The address names the open spans by their numbers, as in `spans=2,5`.
 * @param {Run} run
 * @param {Address} address
 */
export function timeline(run, address) {
  const openNumbers = new Set(address.spans?.split(','));
  const rows = flatten(run.spans, 0).map((place, index) => {
    const number = String(index + 1);
    /** @param {boolean} isOpen */
    function remember(isOpen) {
      if (isOpen) openNumbers.add(number);
      else openNumbers.delete(number);
      amendAddress({ ...address, spans: [...openNumbers].join(',') });
    }
    return spanRow({ run, ...place, number: index + 1 }, openNumbers.has(number), remember);
  });
  if (rows.length === 0) return el('p', { class: 'quiet' }, 'The run ended before it had done anything.');
  return el('ol', { class: 'timeline', onkeydown: moveFocus }, rows);
}

/**
 * @param {Span[]} spans
 * @param {number} depth
 * @returns {{ span: Span, depth: number, isFallback: boolean }[]}
 */
function flatten(spans, depth) {
  /** @type {string | null} The model whose failure began the attempts that have yet to get a reply. */
  let firstFailed = null;
  return spans.flatMap((span) => {
    const isRequest = span.kind === 'model';
    const isFallback = isRequest && firstFailed !== null && span.name !== firstFailed;
    if (isRequest) firstFailed = span.status === 'error' ? (firstFailed ?? span.name) : null;
    return [{ span, depth, isFallback }, ...flatten(span.spans, depth + 1)];
  });
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const { target, key } = event;
  if (!(target instanceof Element) || !target.matches('.span') || !['ArrowDown', 'ArrowUp'].includes(key)) return;
  const row = target.parentElement;
  const neighbour = key === 'ArrowDown' ? row?.nextElementSibling : row?.previousElementSibling;
  neighbour?.querySelector('button')?.focus();
  event.preventDefault();
}

/**
 * @param {{ run: Run, span: Span, depth: number, isFallback: boolean, number: number }} place
 * @param {boolean} startsOpen
 * @param {(isOpen: boolean) => void} onToggle
 */
function spanRow({ run, span, depth, isFallback, number }, startsOpen, onToggle) {
  const tokens = tokenCount(span.usage);
  const seconds = span.started_at && span.ended_at ? secondsBetween(span.started_at, span.ended_at) : null;
  const name = el(
    'span',
    { class: 'span-name' },
    el('span', { class: 'span-kind' }, span.kind.replace('workflow-', '')),
    el('span', { class: 'clipped', title: span.name }, span.name),
    toneOf(statusOf(span)) !== 'good' && badge(statusOf(span)),
    isFallback && badge('fallback'),
  );
  name.style.paddingLeft = `${depth}rem`;
  /** @type {HTMLButtonElement} */
  const heading = el(
    'button',
    { type: 'button', class: 'span', 'aria-expanded': 'false', onclick: () => onToggle(toggle()) },
    name,
    el('span', { class: 'track' }, seconds !== null && bar(run, span, seconds)),
    el(
      'span',
      { class: 'span-figure span-tokens wide-only' },
      tokens > 0 && `${tokens.toLocaleString('en-US')} tokens`,
    ),
    el('span', { class: 'span-figure' }, seconds === null ? 'no time' : formatDuration(seconds)),
  );
  const row = el('li', { 'data-depth': depth }, heading);

  function toggle() {
    const opens = heading.ariaExpanded === 'false';
    heading.ariaExpanded = String(opens);
    if (opens) row.append(spanDetails(run.key, number));
    else heading.nextElementSibling?.remove();
    return opens;
  }

  if (startsOpen) toggle();
  return row;
}

/**
 * @param {Run} run
 * @param {Span} span
 * @param {number} seconds
 */
function bar(run, span, seconds) {
  const runSeconds = Math.max(secondsBetween(run.started_at, run.ended_at), 0.001);
  const offset = secondsBetween(run.started_at, span.started_at ?? run.started_at);
  const tone = toneOf(statusOf(span));
  const element = el('span', { class: `bar ${tone === 'good' ? `kind-${span.kind}` : tone}` });
  element.style.left = `${(100 * offset) / runSeconds}%`;
  element.style.width = `${(100 * seconds) / runSeconds}%`;
  return element;
}
