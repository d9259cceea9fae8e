// The studio: it asks the server what there is, and shows the view that the address names.
import { chatPage } from './chat/page.js';
import { evaluationsPage } from './evaluations/page.js';
import { inboxPage } from './inbox/page.js';
import { knowledgePage } from './knowledge/page.js';
import { currentAddress } from './lib/address.js';
import { credentials } from './lib/api.js';
import { button, el, fill } from './lib/dom.js';
import { runsPage } from './runs/page.js';
import { accountView, claimTab } from './shell/account.js';
import { header } from './shell/header.js';
import { signInDialog } from './shell/sign-in.js';
import { describeServer, showOffered, TABS, tabLinks } from './shell/tabs.js';
import { setRights } from './widgets/decision.js';
import { notice, problem } from './widgets/status.js';
import { workflowsPage } from './workflows/page.js';

/** @import { Page, Server } from './types.js' */

/** @type {Record<string, (server: Server) => Page>} By the name of the tab. */
const MAKE_PAGE = {
  chat: chatPage,
  inbox: inboxPage,
  runs: runsPage,
  workflows: workflowsPage,
  knowledge: knowledgePage,
  evaluations: evaluationsPage,
};

const links = tabLinks('');
const account = el('span', { class: 'account' });
const outlet = el('div', { class: 'outlet' });
const staleNotice = notice(
  'warning',
  "The server's agents or workflows have changed since this page was loaded.",
  button('Reload', () => location.reload(), { class: 'small' }),
);
const banner = el('div', { class: 'banner', role: 'status' });
const dialog = signInDialog(connect);
/** @type {Map<string, Page>} Pages are kept, so that a run goes on while another view is shown. */
const pages = new Map();
/** @type {Page | null} */
let shownPage = null;
/** @type {Server | null} As it was when the page was loaded. The views are built from this. */
let server = null;

async function connect() {
  try {
    const described = await describeServer();
    if (server && server.signedIn !== described.signedIn) {
      location.reload(); // The views hold another user's conversations.
      return;
    }
    server ??= described;
    claimTab(server);
    setRights(server);
    showOffered(links, server);
  } catch (error) {
    fill(outlet, el('main', { class: 'page' }, el('h1', {}, 'Not connected'), problem(error, connect)));
    return;
  }
  fill(account, accountView(server));
  show();
}

/** `legato dev` starts again whenever a file changes. A reload may lose what was typed, so the user decides. */
async function lookForChanges() {
  if (!server) return;
  const described = await describeServer().catch(() => null); // Each view reports its own failures.
  if (described) fill(banner, JSON.stringify(described) !== JSON.stringify(server) && staleNotice);
}

function show() {
  if (!server) return;
  const address = currentAddress();
  const home = Object.keys(server.agents).length > 0 ? 'chat' : 'workflows';
  const view = TABS.find(({ name }) => name === (address.view ?? home)) ?? TABS[0];
  const page = pages.get(view.name) ?? MAKE_PAGE[view.name](server);
  pages.set(view.name, page);
  if (page !== shownPage) shownPage?.hide?.();
  shownPage = page;
  if (!page.element.isConnected) fill(outlet, page.element);
  page.show(address);
  document.title = `${view.label} · Legato studio`;
  for (const [name, link] of links) link.ariaCurrent = name === view.name ? 'page' : null;
  if (view.name === 'chat') links.get('chat')?.setAttribute('href', location.hash); // This leads back to the open thread.
}

document.body.append(header([...links.values(), el('a', { href: 'docs' }, 'API')], account), banner, outlet, dialog);
credentials.addEventListener('refused', () => {
  if (!dialog.open) dialog.showModal();
});
addEventListener('hashchange', show);
addEventListener('focus', lookForChanges);
await connect();
