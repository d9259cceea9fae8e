// The studio: it asks the server what there is, and shows the view that the address names.
import { chatPage } from './chat/page.js';
import { currentAddress, hrefOf } from './lib/address.js';
import { credentials, hasToken, requestJson } from './lib/api.js';
import { button, el, fill } from './lib/dom.js';
import { runsPage } from './runs/page.js';
import { header } from './shell/header.js';
import { signInDialog, signOut } from './shell/sign-in.js';
import { problem } from './widgets/status.js';
import { workflowsPage } from './workflows/page.js';

/** @import { Page, Server } from './types.js' */

/** @type {{ name: string, label: string, create: (server: Server) => Page }[]} */
const VIEWS = [
  { name: 'chat', label: 'Chat', create: chatPage },
  { name: 'runs', label: 'Runs', create: runsPage },
  { name: 'workflows', label: 'Workflows', create: workflowsPage },
];

const links = new Map(VIEWS.map(({ name, label }) => [name, el('a', { href: hrefOf({ view: name }) }, label)]));
const account = el('span', { class: 'account' });
const outlet = el('div', { class: 'outlet' });
const dialog = signInDialog(connect);
/** @type {Map<string, Page>} Pages are kept, so that a run goes on while another view is shown. */
const pages = new Map();
/** @type {Server | null} */
let server = null;

async function connect() {
  const previousUser = server?.signedIn;
  try {
    const [about, agents] = await Promise.all([requestJson('studio'), requestJson('agents')]);
    server = /** @type {Server} */ ({ ...about, agents });
  } catch (error) {
    fill(outlet, el('main', { class: 'page' }, el('h1', {}, 'Not connected'), problem(error, connect)));
    return;
  }
  if (server.signedIn !== previousUser) pages.clear();
  fill(
    account,
    server.signedIn && el('span', { class: 'quiet' }, server.signedIn),
    hasToken() && button('Sign out', signOut, { class: 'bare' }),
  );
  show();
}

function show() {
  if (!server) return;
  const address = currentAddress();
  const home = Object.keys(server.agents).length > 0 ? 'chat' : 'workflows';
  const view = VIEWS.find(({ name }) => name === (address.view ?? home)) ?? VIEWS[0];
  const page = pages.get(view.name) ?? view.create(server);
  pages.set(view.name, page);
  if (!page.element.isConnected) fill(outlet, page.element);
  page.show(address);
  document.title = `${view.label} · Legato studio`;
  for (const [name, link] of links) link.ariaCurrent = name === view.name ? 'page' : null;
  if (view.name === 'chat') links.get('chat')?.setAttribute('href', location.hash); // This leads back to the open thread.
}

document.body.append(header([...links.values(), el('a', { href: 'docs' }, 'API')], account), outlet, dialog);
credentials.addEventListener('refused', () => {
  if (!dialog.open) dialog.showModal();
});
addEventListener('hashchange', show);
await connect();
