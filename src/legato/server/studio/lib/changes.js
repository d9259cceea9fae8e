// Waiting for news from the server, so that a view follows what other tabs, clients and processes do.
import { requestJson } from './api.js';
import { sleep } from './time.js';

/** @import { Query } from './api.js' */

const PAUSE_MILLISECONDS = 100;
const RETRY_MILLISECONDS = 1000;

/**
 * A watch holds one of the six connections that a browser's tabs may have to one server. So it rests in a hidden tab.
 * @param {string} route
 * @param {() => unknown} onChange Also called when the server is lost, and when it is back.
 */
export function changeWatcher(route, onChange) {
  /** @type {Query | null} */
  let wanted = null;
  let controller = new AbortController();

  /**
   * @param {Query} query
   * @param {AbortSignal} signal
   */
  async function follow(query, signal) {
    let seen = '';
    while (!signal.aborted) {
      const { version } = await requestJson(route, { query: { ...query, seen }, signal, isQuiet: true }).catch(() => ({
        version: 'lost',
      }));
      if (signal.aborted) return;
      if (version !== seen) await onChange();
      seen = version;
      await sleep(version === 'lost' ? RETRY_MILLISECONDS : PAUSE_MILLISECONDS);
    }
  }

  function restart() {
    controller.abort();
    controller = new AbortController();
    if (wanted && !document.hidden) void follow(wanted, controller.signal);
  }

  document.addEventListener('visibilitychange', restart);
  return {
    /** @param {Query} [query] */
    watch(query = {}) {
      if (JSON.stringify(query) === JSON.stringify(wanted)) return;
      wanted = query;
      restart();
    },
    stop() {
      wanted = null;
      restart();
    },
  };
}
