// The API page: each route of openapi.json, with a request to copy and the shape of its reply.
import { credentials } from '../lib/api.js';
import { disclosure, el, fill } from '../lib/dom.js';
import { accountView } from '../shell/account.js';
import { header } from '../shell/header.js';
import { signInDialog } from '../shell/sign-in.js';
import { describeServer, showOffered, tabLinks } from '../shell/tabs.js';
import { problem } from '../widgets/status.js';
import { routeDetails } from './route.js';

/** @import { Document, Route } from './types.js' */

const page = el('main', { class: 'page' });
const links = tabLinks('./');
const ownLink = el('a', { href: 'docs', 'aria-current': 'page' }, 'API');
const account = el('span', { class: 'account' });
const dialog = signInDialog(() => location.reload());
document.body.append(header([...links.values(), ownLink], account), el('div', { class: 'outlet' }, page), dialog);
credentials.addEventListener('refused', () => dialog.open || dialog.showModal());

/** @param {Document} api */
function routesByTag(api) {
  /** @type {Route[]} */
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ method: method.toUpperCase(), path, operation })),
  );
  return Map.groupBy(routes, ({ operation }) => operation.tags?.[0] ?? 'other');
}

async function show() {
  /** @type {Document} */
  const api = await (await fetch('openapi.json')).json();
  const server = await describeServer().catch(() => null); // This page is public, so the server may refuse to say.
  if (server) {
    showOffered(links, server);
    fill(account, accountView(server));
  }
  const [agent] = Object.keys(server?.agents ?? {});
  const [workflow, described] = Object.entries(server?.workflows ?? {})[0] ?? [];
  const names = { agent, workflow, workflowInput: described?.graph.input_schema };

  /** @param {Route} route */
  function routeView(route) {
    const tone = route.method === 'GET' ? 'good' : 'busy';
    const summary = [
      el('span', { class: `badge ${tone}` }, route.method),
      ' ',
      el('code', {}, route.path),
      el('span', { class: 'quiet' }, route.operation.summary),
    ];
    return disclosure(summary, () => routeDetails(route, api, names), { class: 'route' });
  }

  fill(
    page,
    el('h1', {}, 'API'),
    el(
      'p',
      {},
      'Open a route for a request to copy, and for the shape of its reply. Tools can read the same facts in ',
      el('a', { href: 'openapi.json' }, 'openapi.json'),
      '.',
    ),
    [...routesByTag(api)].map(([tag, routes]) => el('section', {}, el('h2', {}, tag), routes.map(routeView))),
  );
}

await show().catch((error) =>
  fill(
    page,
    el('h1', {}, 'API'),
    problem(error, () => location.reload()),
  ),
);
