// Who uses this tab. What the tab keeps belongs to that user alone.
import { hasToken, TOKEN_SLOT } from '../lib/api.js';
import { button, el } from '../lib/dom.js';
import { clearTabSlots, tabSlot } from '../lib/storage.js';

/** @import { Server } from '../types.js' */

const owner = tabSlot('owner', '');

/**
 * Forget what another user has left in this tab. Call it before any view reads a draft.
 * @param {Server} server
 */
export function claimTab({ signedIn }) {
  if (owner.read() !== (signedIn ?? '')) clearTabSlots(TOKEN_SLOT);
  owner.write(signedIn);
}

/** @param {Server} server */
export function accountView({ signedIn }) {
  return [
    signedIn && el('span', { class: 'quiet clipped' }, signedIn),
    hasToken() && button('Sign out', signOut, { class: 'bare' }),
  ];
}

/** Forget the token and every draft. */
function signOut() {
  clearTabSlots();
  location.reload();
}
