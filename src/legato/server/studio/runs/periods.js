// The stretch of time that the runs view shows, in the browser's own time zone.

/** @import { Address } from '../lib/address.js' */
/** @typedef {{ since?: Date, until?: Date, by: 'hour' | 'day', edges: Date[] }} Period */

export const DEFAULT_PERIOD = '24h';
export const PERIODS = { '24h': 'Last 24 hours', '7d': 'Last 7 days', '30d': 'Last 30 days', all: 'All time' };
const MOST_DAYS = 120;
const HOUR = 3_600_000;

/**
 * `from` and `until` are local times such as `2031-04-01T00:00`. Either takes the place of `since`.
 * @param {Address} address
 * @returns {Period}
 */
export function periodOf({ since = DEFAULT_PERIOD, from, until }) {
  const [start, end] = [from, until].map(parseMoment);
  const now = new Date();
  if (start || end) {
    const last = end ?? now;
    const isShort = start && last.getTime() - start.getTime() <= 48 * HOUR;
    const edges = isShort ? hourEdges(start, last) : dayEdges(start ?? daysBefore(last, 30), last);
    return { since: start, until: end, by: isShort ? 'hour' : 'day', edges };
  }
  if (since === 'all') return { by: 'day', edges: dayEdges(daysBefore(now, 29), now) };
  const days = { '7d': 7, '30d': 30 }[since];
  const first = days ? daysBefore(now, days - 1) : new Date(new Date(now).setMinutes(0, 0, 0) - 23 * HOUR);
  const edges = days ? dayEdges(first, daysBefore(now, -1)) : hourEdges(first, new Date(first.getTime() + 24 * HOUR));
  return { since: first, by: days ? 'day' : 'hour', edges };
}

/** @param {string | undefined} text */
function parseMoment(text) {
  return text && !Number.isNaN(Date.parse(text)) ? new Date(text) : undefined;
}

/**
 * The midnight that begins an earlier day.
 * @param {Date} moment
 * @param {number} days
 */
function daysBefore(moment, days) {
  return new Date(moment.getFullYear(), moment.getMonth(), moment.getDate() - days);
}

/**
 * @param {Date} start
 * @param {Date} end
 */
function hourEdges(start, end) {
  const edges = [start];
  for (let time = start.getTime() + HOUR; time < end.getTime(); time += HOUR) edges.push(new Date(time));
  return [...edges, end];
}

/**
 * @param {Date} start
 * @param {Date} end
 */
function dayEdges(start, end) {
  const edges = [end];
  let midnight = daysBefore(new Date(end.getTime() - 1), 0);
  for (; midnight > start && edges.length < MOST_DAYS; midnight = daysBefore(midnight, 1)) edges.unshift(midnight);
  return [new Date(Math.max(midnight.getTime(), start.getTime())), ...edges];
}

/**
 * As an input of the type `datetime-local` takes it.
 * @param {Date} moment
 */
export function asLocalText(moment) {
  return new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
