// Numbers and times as people read them.

const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });
const CENT_FRACTIONS = new Intl.NumberFormat('en-US', {
  style: 'currency',
  currency: 'USD',
  maximumSignificantDigits: 3,
});
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' });

/**
 * Such as "1 run" and "1,200 runs".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(2)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

/** @param {string | number | null} cost In US dollars, or null if a price is unknown. */
export function formatCost(cost) {
  if (cost === null) return 'unknown';
  const dollars = Number(cost);
  return (dollars > 0 && dollars < 0.1 ? CENT_FRACTIONS : DOLLARS).format(dollars);
}

/** @param {number} score */
export function formatScore(score) {
  return score.toLocaleString('en-US', { maximumFractionDigits: 3 });
}

/** @param {string | number} moment */
export function formatMoment(moment) {
  return MOMENT.format(new Date(moment));
}

/**
 * @param {string} start
 * @param {string} end
 */
export function secondsBetween(start, end) {
  return (Date.parse(end) - Date.parse(start)) / 1000;
}
